from tests.agent.rounds.consortium import group, quick  # noqa: F401
