from tests.registry.workshop import workspace  # noqa: F401
