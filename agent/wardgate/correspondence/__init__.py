"""Whom to write to, and by when a reply is due. None of it is part of what a site accepts."""
