"""From a request's body to records."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from pydantic_core import from_json

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import check_domain, for_detection
from roadsentry.domains import get_domain, open_source
from roadsentry.domains.contracts.domain import Domain
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

NAME = "the request"
MOST_RECORDS = 10_000
MOST_BYTES = 16 << 20
MOST_CELLS = 4_000_000  # objects with keys of their own would make a huge table of a small body
# By a column's first value. Ids stay integers, since a float would round a long one.
DTYPES = {int: (pl.Int64, pl.Float64), float: (pl.Float64,), str: (pl.String,)}


class TooLargeError(DataError):
    """A request is over one of the stated limits."""


class Body(Source):
    live = True  # so that readers keep the records in the caller's order


class BodyReader:
    """Reads the bodies of one source, which usually all start with the same header."""

    def __init__(self) -> None:
        self._first_line = b""
        self._format: Format | None = None

    def read(self, body: bytes, media_type: str, detector: Detector) -> pl.DataFrame:
        domain = get_domain(detector.domain)
        if media_type.partition(";")[0].strip().lower() == "application/json":
            return domain.reader.from_table(_table(body, domain))
        _check_size(body.count(b"\n") // 2)  # before the work of reading it
        recording = self._open_text(body, domain, detector)
        chunks = list(recording.chunks()) if recording else []
        if not any(map(len, chunks)):
            raise DataError(
                f"The body holds no {domain.noun}s in a known text format. Send lines of a log, "
                "under their header if they have one, or a table with Content-Type: "
                "application/json."
            )
        _check_size(sum(map(len, chunks)))
        return pl.concat(chunks, how="vertical_relaxed")

    def _open_text(self, body: bytes, domain: Domain, detector: Detector) -> Recording | None:
        """The body is a piece of a text log, with its header if the format has one."""
        if not body.strip() or b"\0" in body:
            return None
        source = Body(NAME, lambda: io.BytesIO(body if body.endswith(b"\n") else body + b"\n"))
        if detector.about.get("reading"):
            recording = open_source(source, for_detection(detector))
            check_domain(detector, recording)
            return recording
        formats = list(domain.reader.formats)
        first_line = body.partition(b"\n")[0]
        # Trying every format costs as much as reading a thousand records.
        if self._format and first_line == self._first_line:
            formats.insert(0, self._format)
        self._first_line = first_line
        self._format = next((format for format in formats if format.recognises(source)), None)
        return Recording(NAME, domain.name, self._format, [source]) if self._format else None


def _table(body: bytes, domain: Domain) -> pl.DataFrame:
    try:
        document = from_json(body)
    except ValueError as error:
        raise DataError(f"The body is not JSON ({error}). Send one JSON object.") from error
    match document:
        case {"records": list(rows)} if _kinds(rows) == {dict} and any(rows):
            names = list(rows[0] | dict.fromkeys(set().union(*rows)))
            _check_size(len(rows), len(names))
            columns: Any = ([row.get(name) for row in rows] for name in names)
        case {"columns": list(names), "data": list(rows)} if _is_regular(names, rows):
            _check_size(len(rows), len(names))
            columns = zip(*rows, strict=True)
        case _:
            raise DataError(
                'The body holds no table. Send {"records": [{column: value}]}, or {"columns": '
                '[name], "data": [[value]]} with distinct names and a value for each in every row.'
            )
    return pl.DataFrame(
        {name: _column(name, values, domain) for name, values in zip(names, columns, strict=True)}
    )


def _kinds(values: Iterable[Any]) -> set[type]:
    return set(map(type, values))


def _is_regular(names: list[Any], rows: list[Any]) -> bool:
    if (_kinds(names), _kinds(rows)) != ({str}, {list}):
        return False
    return set(map(len, rows)) == {len(names)} == {len(set(names))}


def _column(name: str, values: Sequence[Any], domain: Domain) -> pl.Series:
    """A column of mixed kinds becomes text, so that a bad cell spoils only its own row."""
    first = next((value for value in values if value is not None), 0.0)
    for dtype in DTYPES.get(type(first), ()):
        try:
            return pl.Series(name, values, dtype)
        except (TypeError, OverflowError):
            continue
    return pl.Series(
        name,
        [None if value is None else domain.reader.cell_as_text(name, value) for value in values],
        pl.String,
    )


def _check_size(records: int, columns: int = 1) -> None:
    if records > MOST_RECORDS or records * columns > MOST_CELLS:
        raise TooLargeError(
            f"A request may hold {MOST_RECORDS:,} records and {MOST_CELLS:,} cells. "
            "Send them in several requests."
        )
