"""VeReMi's flat edition: one beacon in each row, with or without the noise and z columns.

sendTime,sender,senderPseudo,messageID,class,posx,posy,spdx,spdy,aclx,acly,hedx,hedy
25211.6,9,1092,30036,0,258.7,134.8,-2.28,14.3,0.09,-0.59,-0.13,0.99
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from roadsentry.domains.labels import ATTACK
from roadsentry.domains.v2x import order
from roadsentry.domains.v2x.beacons import CLAIMS, checked
from roadsentry.domains.v2x.census import NEARLY_ALL
from roadsentry.domains.v2x.classes import CLASSES, class_named
from roadsentry.errors import DataError
from roadsentry.reading.delimited import Layout, Schema, find_layout, plain_name, read_rows
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source
from roadsentry.reading.writing import write_table

# For each field, the names of its column as `_bare` gives them, in order of preference.
SPELLINGS = {
    "time": ("sendtime", "rcvtime", "time"),
    "sender": ("sender",),
    "pseudonym": ("senderpseudo", "pseudonym", "sender"),
    "message": ("messageid",),
    "label": ("class", "label"),
    **{name: (name,) for name in CLAIMS},
}
NUMBERS = ("time", *CLAIMS)
REQUIRED = {"time": "sendTime", "pseudonym": "senderPseudo", **{name: name for name in CLAIMS}}


def _bare(name: str) -> str:
    return plain_name(name).replace("_", "")


def _find_columns(names: Sequence[str], place: str, label: str | None = None) -> dict[str, int]:
    bare = [_bare(name) for name in names]
    spellings = SPELLINGS | ({"label": (_bare(label),)} if label else {})
    found = {
        field: bare.index(name)
        for field, choices in spellings.items()
        for name in reversed(choices)
        if name in bare
    }
    required = REQUIRED | ({"label": label} if label else {})
    if missing := [name for field, name in required.items() if field not in found]:
        raise DataError(
            f"{place} has no column {', '.join(missing)}. "
            f"A table of beacons needs {', '.join(required.values())}."
        )
    return found


def _fields(table: pl.DataFrame, columns: dict[str, int]) -> pl.DataFrame:
    """The table's columns under the names of `SPELLINGS`, each of its own type."""

    def field(name: str) -> pl.Expr:
        column = pl.nth(columns[name]) if name in columns else pl.lit(None)
        if name in NUMBERS:
            return column.cast(pl.Float64, strict=False).alias(name)
        text = column.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
        return pl.when(text != "").then(text).alias(name)

    rows = table.select(field(name) for name in SPELLINGS)
    classes = {text: class_named(text) for text in rows["label"].drop_nulls().unique()}
    return rows.with_columns(pl.col("label").replace(classes)) if classes else rows


def from_table(table: pl.DataFrame) -> pl.DataFrame:
    rows = _fields(table, _find_columns(table.columns, "The table"))
    return checked(rows.with_columns(line=pl.int_range(1, pl.len() + 1), problem=None))


def recognises(source: Source) -> bool:
    layout = find_layout(source)
    names = {_bare(name) for name in layout.cells} if layout else set()
    return len(names.intersection(CLAIMS)) >= 4 or {"sendtime", "senderpseudo"} <= names


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    layout = find_layout(source)
    assert layout
    columns = _find_columns(layout.cells, source.name, recording.options.label)
    if source.live:
        return order.as_they_arrive(_chunks(source, layout, columns), recording)
    clock = _schema(layout, {"time": columns["time"]})
    times = (rows.to_series(columns["time"]) for rows in read_rows(source, layout, clock))
    chunks = order.refuse_in_turn(_chunks(source, layout, columns), recording)
    # Repeats that lie far apart in the file meet only once it is sorted.
    spans = map(order.refuse_repeats, order.in_time_order(chunks, times, recording))
    return (beacons.drop("message") for beacons in spans)


def _schema(layout: Layout, columns: dict[str, int]) -> Schema:
    types = {i: pl.Float64 if field in NUMBERS else pl.String for field, i in columns.items()}
    width = max(index for index, cell in enumerate(layout.cells) if cell) + 1
    return {
        layout.cells[i] if types.get(i) is pl.Float64 else f"text {i}": types.get(i, pl.Null)
        for i in range(width)
    }


def _chunks(source: Source, layout: Layout, columns: dict[str, int]) -> Iterator[pl.DataFrame]:
    schema = _schema(layout, columns)
    width = len(schema)
    torn = pl.format(f"the row has {{}} of its {width} cells", "fields")
    problem = pl.when(pl.col("fields") < width).then(torn).otherwise("flaw")
    one: str | None = None
    for table in read_rows(source, layout, schema):
        rows = _fields(table, columns).hstack(table.select("line", problem=problem))
        if "label" in columns and (one := one or _meaning_of_one(table[:, columns["label"]], rows)):
            rows = rows.with_columns(pl.col("label").replace(CLASSES[1], one))
        yield checked(rows).with_columns(rows["message"])


def _meaning_of_one(cells: pl.Series, rows: pl.DataFrame) -> str | None:
    """The label 1 is VeReMi's ConstPos, or else any attack in a file of 0 and 1.

    In such a file, it is ConstPos only if those vehicles do keep their position.
    """
    if (ones := rows.filter(label=CLASSES[1])).is_empty():
        return None
    if not cells.drop_nulls().str.contains(r"^[01](\.0)?$").all():
        return CLASSES[1]
    frozen = ones.select((pl.col("posx").diff() == 0).over("pseudonym").mean()).item()
    return CLASSES[1] if (frozen or 0) >= NEARLY_ALL else ATTACK


def write(beacons: pl.DataFrame, path: Path, note: str = "") -> None:
    numbers = {name: str(number) for number, name in enumerate(CLASSES)}
    table = beacons.select(
        pl.col("time").alias("sendTime"),
        "sender",
        pl.col("pseudonym").alias("senderPseudo"),
        pl.int_range(1, pl.len() + 1).alias("messageID"),
        pl.col("label").replace(numbers).alias("class"),
        *CLAIMS,
    )
    write_table(table.lazy(), path, note)


FLAT = Format("veremi-csv", recognises, read)
