"""The one exception that users see."""


class Refusal(Exception):
    """A plain message that names the cause and the remedy. Whatever raised it has changed nothing."""
