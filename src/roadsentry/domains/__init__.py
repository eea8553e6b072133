"""The domains, and how a file finds its own."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from roadsentry.domains.contract import Domain
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source, find_sources

# Flows come last, since any table is a table of flows.
DOMAINS = {
    "can": "roadsentry.domains.can:Can",
    "v2x": "roadsentry.domains.v2x:V2x",
    "flow": "roadsentry.domains.flow:Flow",
}


@cache
def get_domain(name: str) -> Domain:
    return resolve_name(DOMAINS[name])()


def recognise(source: Source) -> tuple[str, Format]:
    """The domain and the format of a source, by its content."""
    if not source.head.strip():
        raise DataError(f"{source.name} is empty. Give a recording that holds records.")
    for name, format in _formats():
        if format.recognises(source):
            return name, format
    if b"\0" in source.head:
        raise DataError(
            f"{source.name} is UTF-16 text, or a binary format that Roadsentry does not read. "
            "Save it as UTF-8 text, such as CSV or a candump log."
        )
    start = next(line for line in source.head_lines if line.strip())[:60]
    raise DataError(
        f"{source.name} is in no known format: it starts with {start!r}. "
        "Give a CAN log, VeReMi messages, or a CSV or Parquet table with a header."
    )


def open_recordings(paths: Iterable[Path | str], label: str | None = None) -> list[Recording]:
    """The recordings at `paths`. Other files in a folder or an archive are named in a warning."""
    paths = list(paths)
    recordings: dict[str, Recording] = {}
    passed_over = []
    for source in find_sources(paths):
        try:
            domain, format = recognise(source)
        except DataError as error:
            if source.named or error.__cause__:
                raise
            passed_over.append(source.name)
            continue
        name = format.group(source) if format.group else source.name
        recording = recordings.setdefault(name, Recording(name, domain, format, [], label))
        recording.sources.append(source)
    if not recordings:
        raise DataError(
            f"{', '.join(map(str, paths))} holds no recording in a known format. "
            "Run `roadsentry inspect` on one of its files to see why."
        )
    found = list(recordings.values())
    if passed_over:
        found[0].warn(f"Passed over, as in no known format: {', '.join(passed_over[:10])}")
    return found


def _formats() -> Iterator[tuple[str, Format]]:
    for name in DOMAINS:
        for format in get_domain(name).formats:
            yield name, format
