"""Checking what a user has written, with errors that name the setting and the fix."""

import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import (
    TypeAdapter,
    ValidationError,
)

from roadsentry.errors import SettingsError

T = TypeVar("T")


def check(kind: type[T], value: Any, place: str = "") -> T:
    """`value` as a `kind`, or an error that names the setting."""
    fix = "Correct it in params.yaml or on the command line; docs/settings.md lists them all."
    with naming_faults(place, fix):
        return TypeAdapter(kind).validate_python(value)


@contextmanager
def naming_faults(place: str, fix: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = ".".join(str(name) for name in (place, *fault["loc"]) if name != "")
            unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
            cause = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
            if not unknown and fault["type"] != "missing":
                cause += f" (not {fault['input']!r:.60})"
            faults.append(f"{key or 'params.yaml'}: {cause}.")
        raise SettingsError("\n".join([*faults, fix])) from error


def choose(choices: Mapping[str, T], name: Any, place: str) -> T:
    if not isinstance(name, str) or name not in choices:
        near = difflib.get_close_matches(str(name), choices, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(choices)}."
        raise SettingsError(f"{place}: there is no {name!r}. {hint}")
    return choices[name]
