"""The domains, and how a file finds its own."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from roadsentry.domains.contract import Domain
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source, find_sources

# Flows come last, since any table is a table of flows.
DOMAINS = {
    "can": "roadsentry.domains.can:Can",
    "v2x": "roadsentry.domains.v2x:V2x",
    "flow": "roadsentry.domains.flow:Flow",
}

# Files that users bring and no format reads, by their first bytes.
_UNREAD = {
    rb"\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": (
        "is packed, but not as zip, tar or gzip. Unpack it first."
    ),
    rb"[\xd4\x4d][\xc3\x3c]\xb2\xa1|\xa1\xb2[\xc3\x3c][\xd4\x4d]|\n\r\r\n": (
        "is a capture of packets, and not of SocketCAN. Make flows of it with Zeek or CICFlowMeter."
    ),
    rb"(?s)PK\x03\x04.*\[Content_Types\]|PK\x03\x04.{26}(xl|docProps)/": (
        "is an Office file. Save its sheet as CSV."
    ),
    rb'\s*\[\s*\{\s*"': "is a JSON array. Save it as CSV, or with one object on each line.",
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
    for start_bytes, cause in _UNREAD.items():
        if re.match(start_bytes, source.head):
            raise DataError(f"{source.name} {cause}")
    if b"\0" in source.head:
        line = source.head.partition(b"\0")[0].count(b"\n") + 1
        raise DataError(
            f"{source.name} is UTF-16 text, or a binary format that Roadsentry does not read: "
            f"line {line} has a NUL byte. Save it as UTF-8 text, such as CSV or a candump log."
        )
    start = next(line for line in source.head_lines if line.strip())[:60]
    raise DataError(
        f"{source.name} is in no known format: it starts with {start!r}. "
        "Give a CAN log, VeReMi messages, Parquet, or CSV with a header and two columns or more."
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
            passed_over.append(source)
            continue
        name = format.group(source) if format.group else source.name
        recording = recordings.setdefault(
            name, Recording(name, domain, format, [], ReadOptions(label))
        )
        recording.sources.append(source)
    if not recordings:
        raise DataError(
            f"{', '.join(map(str, paths))} holds no recording in a known format. "
            "Run `roadsentry inspect` on one of its files to see why."
        )
    found = list(recordings.values())
    if names := [source.name for source in passed_over if not source.consulted]:
        found[0].warn(f"Passed over, as in no known format: {', '.join(names[:10])}")
    return found


def companions() -> set[str]:
    """The names of files that are no recordings, and belong with those beside them."""
    return {format.companion for _, format in _formats() if format.companion}


def _formats() -> Iterator[tuple[str, Format]]:
    for name in DOMAINS:
        for format in get_domain(name).formats:
            yield name, format
