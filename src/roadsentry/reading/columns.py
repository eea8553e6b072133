"""Finds a table's columns by the spellings that a domain knows, or as a user names them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from roadsentry.errors import DataError

NAMES_SHOWN = 40
# Up to this many cells, a query costs more than looking each one up in Python.
FEW_CELLS = 128


def fold(text: str) -> str:
    """One form for texts that differ only in case, or in how Unicode composes them."""
    return unicodedata.normalize("NFKC", text).casefold()


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation: ` Flow Bytes/s` is flow_bytes_s."""
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


def bare_name(name: str) -> str:
    """A column's name with its words joined: `Send Time` and `sendTime` are both sendtime."""
    return plain_name(name).replace("_", "")


def find_column(
    names: Sequence[str], patterns: Iterable[str], taken: Collection[int] = ()
) -> int | None:
    """The index of the first name that fits, by the first of the patterns that any name fits."""
    for pattern in map(re.compile, patterns):
        for place, name in enumerate(names):
            if pattern.fullmatch(name) and place not in taken:
                return place
    return None


def check_fields(
    chosen: Iterable[str], fields: Collection[str], file: str, other_choices: str = ""
) -> None:
    """Refuse a --column for a field that the file's records do not have."""
    if unknown := sorted(set(chosen).difference(fields)):
        raise DataError(
            f"A record of {file} has no field {unknown[0]!r}. "
            f"Give --column FIELD=COLUMN with one of {', '.join(fields)}{other_choices}."
        )


def find_chosen(
    cells: Sequence[str], chosen: Mapping[str, str], key: Callable[[str], str], file: str
) -> dict[str, int]:
    """The index of each field's column, which a user gives by its name or its number from 1."""
    names = [key(cell) for cell in cells]
    places = {}
    for field, column in chosen.items():
        if key(column) in names:
            places[field] = names.index(key(column))
        elif column.isdecimal() and 0 < int(column) <= len(cells):
            places[field] = int(column) - 1
        else:
            raise no_such_column(file, field, column, [cell.strip() for cell in cells])
    return places


def no_such_column(file: str, field: str, column: str, names: Sequence[str]) -> DataError:
    option = "--label" if field == "label" else f"--column {field}=COLUMN"
    # A label is usually among a wide table's last columns.
    shown = names[-NAMES_SHOWN:] if field == "label" else names[:NAMES_SHOWN]
    listed = ", ".join(name[:40] for name in shown if name)
    if len(names) > NAMES_SHOWN:
        listed += f" and {len(names) - NAMES_SHOWN:,} more"
    return DataError(f"{file} has no column {column!r}. Give {option} one of: {listed}.")


def translate(
    column: pl.Series, meaning: Callable[[str], object], dtype: type[pl.DataType]
) -> pl.Series:
    """The meaning of each cell's text, which is "" for null, worked out once for each text."""
    texts = column if column.dtype == pl.String else column.cast(pl.String)
    if len(texts) <= FEW_CELLS:
        cells = [text or "" for text in texts.to_list()]
        meanings = {text: meaning(text) for text in dict.fromkeys(cells)}
        return pl.Series(column.name, [meanings[text] for text in cells], dtype)
    texts = texts.fill_null("") if texts.has_nulls() else texts
    meanings = {text: meaning(text) for text in texts.unique().to_list()}
    if dtype is pl.String and list(meanings) == list(meanings.values()):
        return texts
    return texts.replace_strict(meanings, return_dtype=dtype)


def constant(value: str | None, dtype: type[pl.DataType], rows: int) -> pl.Series:
    """A column of one value. It is a slice of a kept column, which costs next to nothing."""
    return _kept_constant(value, dtype, 1 << rows.bit_length()).slice(0, rows)


@lru_cache(maxsize=32)
def _kept_constant(value: str | None, dtype: type[pl.DataType], rows: int) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, rows)
