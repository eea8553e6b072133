"""From a request's body to records."""

import io
from typing import Any

import polars as pl
from pydantic_core import from_json

from roadsentry.domains.contract import Domain
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Source

NAME = "the request"
MOST_RECORDS = 10_000
MOST_BYTES = 16 << 20
MOST_CELLS = 4_000_000  # objects with keys of their own would make a huge table of a small body


class TooLargeError(DataError):
    """A request is over one of the stated limits."""


class Body(Source):
    live = True  # so that readers keep the records in the caller's order


def read_records(body: bytes, media_type: str, domain: Domain) -> pl.DataFrame:
    is_json = media_type.partition(";")[0].strip().lower() == "application/json"
    return domain.from_table(_table(body)) if is_json else _recording(body, domain)


def _table(body: bytes) -> pl.DataFrame:
    try:
        document = from_json(body)
    except ValueError as error:
        raise DataError(f"The body is not JSON ({error}). Send one JSON object.") from error
    match document:
        case {"records": [*rows]} if rows and all(type(row) is dict for row in rows):
            names = list(rows[0] | dict.fromkeys(set().union(*rows)))
            _check_size(len(rows), len(names))
            columns: Any = ([row.get(name) for row in rows] for name in names)
        case {"columns": [*names], "data": [*rows]} if rows and _is_regular(names, rows):
            _check_size(len(rows), len(names))
            columns = zip(*rows, strict=True)
        case _:
            raise DataError(
                'The body holds no table. Send {"records": [{column: value}]}, or {"columns": '
                '[name], "data": [[value]]} with distinct names and a value for each in every row.'
            )
    return pl.DataFrame(list(map(_column, names, columns)))


def _is_regular(names: list[Any], rows: list[Any]) -> bool:
    distinct = all(type(name) is str and name for name in names) and len(set(names)) == len(names)
    return distinct and all(type(row) is list and len(row) == len(names) for row in rows)


def _column(name: str, values: Any) -> pl.Series:
    """A column of mixed kinds becomes text, so that a bad cell spoils only its own row."""
    if type(values[0]) in (int, float, str):
        for dtype in {int: (pl.Int64, pl.Float64), float: (pl.Float64,)}.get(
            type(values[0]), (pl.String,)
        ):
            try:
                return pl.Series(name, values, dtype)
            except (TypeError, OverflowError):
                continue
    elif {type(value) for value in values} <= {int, float, type(None)}:
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _recording(body: bytes, domain: Domain) -> pl.DataFrame:
    """A piece of a text log, with its header if the format has one."""
    _check_size(body.count(b"\n") // 2, 1)  # before the work of reading it
    source = Body(NAME, lambda: io.BytesIO(body if body.endswith(b"\n") else body + b"\n"))
    is_text = body.strip() and b"\0" not in body
    format = next((f for f in domain.formats if is_text and f.recognises(source)), None)
    chunks = list(Recording(NAME, domain.name, format, [source]).chunks()) if format else []
    if not any(map(len, chunks)):
        raise DataError(
            f"The body holds no {domain.noun}s in a known text format. Send lines of a log, under "
            "their header if they have one, or a table with Content-Type: application/json."
        )
    _check_size(sum(map(len, chunks)), 1)
    return pl.concat(chunks)


def _check_size(records: int, columns: int) -> None:
    if records > MOST_RECORDS or records * columns > MOST_CELLS:
        raise TooLargeError(
            f"A request may hold {MOST_RECORDS:,} records and {MOST_CELLS:,} cells. "
            "Send them in several requests."
        )
