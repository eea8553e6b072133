"""Wording what differs between two profiles."""

from collections.abc import Iterable, Iterator

# Two drives of one vehicle give periods and speeds that differ by less than this share.
TOLERANCE = 0.15
NAMES_SHOWN = 12


def added_and_removed(what: str, old: Iterable[str], new: Iterable[str]) -> Iterator[str]:
    before, after = set(old), set(new)
    if added := sorted(after - before):
        yield f"New {what}: {first_names(added)}"
    if removed := sorted(before - after):
        yield f"No longer among the {what}: {first_names(removed)}"


def first_names(names: list[str]) -> str:
    shown = ", ".join(names[:NAMES_SHOWN])
    more = len(names) - NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown


def differ(first: float, second: float) -> bool:
    return abs(first - second) > TOLERANCE * max(first, second)
