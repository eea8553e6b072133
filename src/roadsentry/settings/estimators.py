"""The classes that recipes name by their import paths."""

from collections.abc import Iterator, Mapping
from typing import Any


def import_path(settings: Any) -> str | None:
    """The class that a step or a model names, unless it is one of ours."""
    if not isinstance(settings, Mapping):
        return None
    name = settings.get("name", "estimator")
    path = settings.get("path") if name == "estimator" else name
    return path if isinstance(path, str) and "." in path else None


def import_paths(settings: Any) -> Iterator[str]:
    """Those at any depth."""
    if path := import_path(settings):
        yield path
    if isinstance(settings, Mapping | list):
        for item in settings.values() if isinstance(settings, Mapping) else settings:
            yield from import_paths(item)
