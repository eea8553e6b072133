"""VeReMi's flat edition: one beacon in each row, with or without the noise and z columns.

sendTime,sender,senderPseudo,messageID,class,posx,posy,spdx,spdy,aclx,acly,hedx,hedy
25211.6,9,1092,30036,0,258.7,134.8,-2.28,14.3,0.09,-0.59,-0.13,0.99
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from roadsentry.domains.labels import ATTACK
from roadsentry.domains.v2x.beacons import CLAIMS, absent_claims, checked, stand_ins
from roadsentry.domains.v2x.classes import CLASSES, CLASSES_2018, class_named
from roadsentry.domains.v2x.profiles.shift import NEARLY_ALL
from roadsentry.domains.v2x.reader import order
from roadsentry.domains.v2x.reader.clock import Clock, named_unit
from roadsentry.errors import DataError
from roadsentry.reading.delimited import (
    Layout,
    Schema,
    find_layout,
    find_place,
    head_rows,
    plain_name,
    read_rows,
)
from roadsentry.reading.labels import class_name, join_labels, kind_and_flag
from roadsentry.reading.numbers import PER_SECOND, read_numbers
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source
from roadsentry.reading.writing import write_table

_VECTORS = {
    "pos": "pos|position|",
    "spd": "spd|speed|vel|velocity|v",
    "acl": "acl|acc|accel|acceleration|a",
    "hed": "hed|heading",
}
# For each field, the names of its column as `_bare` gives them, in order of preference.
SPELLINGS = {
    "time": ("sendtime", "rcvtime", "time(stamp)?([mun]?s)?"),
    "sender": ("sender(id)?", "(vehicle|station)id"),
    "pseudonym": ("senderpseudo(nym)?|pseudonym|pseudo",),
    "message": ("messageid",),
    "type": ("type",),
    # pandas writes a whole vector into one cell: "[1.5, 2.5, 0.0]".
    **{
        vector + axis: (vector + axis, f"({words}){axis}|{vector}{number}", vector)
        for vector, words in _VECTORS.items()
        for number, axis in enumerate("xy")
    },
}
LABELS = r"class|label|(is)?attack(er)?(type|name|class)?|misbehaviou?r(type)?"
NUMBERS = ("time", *CLAIMS)
NEEDED = ("time", "pseudonym", *CLAIMS[:4])
Columns = dict[str, int]


def _bare(name: str) -> str:
    return plain_name(name).replace("_", "")


def _known_columns(names: Sequence[str]) -> Columns:
    bare = [_bare(name) for name in names]
    found = {
        field: place
        for field, choices in SPELLINGS.items()
        for choice in reversed(choices)
        for place in reversed(range(len(bare)))
        if re.fullmatch(choice, bare[place])
    }
    labels = [name for name in bare if re.fullmatch(LABELS, name)]
    kind, flag = ("class", None) if "class" in labels else kind_and_flag(labels) or (None, None)
    roles = {"label": kind or next(iter(labels), None), "flag": flag}
    return found | {role: bare.index(name) for role, name in roles.items() if name}


def _find_columns(names: Sequence[str], file: str, options: ReadOptions) -> Columns:
    found = _known_columns(names)
    chosen = options.columns | ({"label": options.label} if options.label else {})
    for field, column in chosen.items():
        if field not in SPELLINGS and field != "label":
            raise DataError(
                f"A beacon of {file} has no field {field!r}. "
                f"Give --column FIELD=COLUMN with one of: {', '.join(SPELLINGS)}, label."
            )
        if (place := find_place(names, column, _bare)) is None:
            raise DataError(f"{file} has no column {column}. Give one of: {', '.join(names)}.")
        found[field] = place
    if "label" in chosen:
        found.pop("flag", None)
    if "sender" in found:
        found.setdefault("pseudonym", found["sender"])
    # An acceleration or a heading may be absent, but not half of one.
    halves = [n for n in CLAIMS[4:] if f"{n[:3]}x" in found or f"{n[:3]}y" in found]
    missing = [field for field in (*NEEDED, *halves) if field not in found]
    if missing == ["pseudonym"]:
        raise DataError(
            f"{file} holds beacons without a sender, and a beacon is judged by its sender's track. "
            "Give a copy with the column sender or senderPseudo, such as VeReMi's own logs, or "
            "name that column with --column pseudonym=COLUMN."
        )
    if missing:
        raise DataError(
            f"{file} seems to hold beacons, and has no column {', '.join(missing)}. Give "
            f"--domain v2x {' '.join(f'--column {field}=COLUMN' for field in missing)}, with "
            "positions in metres and velocities in m/s. For any other table, give --domain flow."
        )
    return found


def _fields(table: pl.DataFrame, columns: Columns, numbering: dict[str, str]) -> pl.DataFrame:
    """The table's columns under the names of their fields, each of its own type."""
    fields, problem, nulls = {}, table["problem"], table["problem"].clear(len(table))
    for name in (*SPELLINGS, "label", "flag"):
        cells = table.to_series(columns[name]) if name in columns else nulls
        if (
            name in CLAIMS
            and name in columns
            and columns[f"{name[:3]}x"] == columns[f"{name[:3]}y"]
        ):
            if not cells.dtype.is_nested():
                cells = cells.cast(pl.String).str.extract_all(r"[^\s,\[\]()]+")
            cells = cells.list.get(int(name[3] == "y"), null_on_oob=True)
        if name in NUMBERS:
            fields[name], words = read_numbers(cells, pl.Float64)
            if words.count():
                problem = problem.fill_null(f"{name} is not a number: " + words.str.head(40))
        elif name in columns:
            text = cells.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
            fields[name] = text.replace("", None)
        else:
            fields[name] = nulls
    for name, meaning in (("label", class_named), ("flag", class_name)):
        texts = fields[name].drop_nulls().unique()
        if classes := {text: numbering.get(text) or meaning(text) for text in texts}:
            fields[name] = fields[name].replace(classes)
    if "flag" in columns:
        fields["label"] = join_labels(fields["label"], fields["flag"].replace("1", ATTACK))
    absent = stand_ins([name for name in CLAIMS if name not in columns])
    return pl.DataFrame(fields).with_columns(table["line"], problem=problem, **absent)


def from_table(table: pl.DataFrame) -> pl.DataFrame:
    columns = _find_columns(table.columns, "The table", ReadOptions())
    rows = table.rename(lambda name: f"_{name}").with_columns(
        line=pl.int_range(1, pl.len() + 1), problem=pl.lit(None, pl.String)
    )
    per_second = PER_SECOND[named_unit(table.columns[columns["time"]]) or "s"]
    return checked(_fields(rows, columns, {}).with_columns(pl.col("time") / per_second))


def recognises(source: Source) -> bool:
    """Also a table of beacons that `read` will refuse, since it would pass for one of flows."""
    if not (layout := find_layout(source)):
        return False
    names, found = set(map(_bare, layout.cells)), _known_columns(layout.cells)
    placed = {"posx", "posy"} <= set(found) or bool(names & {"lat", "latitude"})
    moving = "spdx" in found or bool(names & {"speed", "velocity"})
    sent = "pseudonym" in found or "sender" in found
    return (placed and "spdx" in found) or (placed and moving and sent) or "senderpseudo" in names


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    source, options = recording.source, recording.options
    if not (layout := find_layout(source, options.fixed)):
        raise DataError(f"{source.name} is not a table. Give CSV with one beacon in each row.")
    if read_numbers(pl.Series(layout.cells))[0].count() > len(layout.cells) / 2:
        numbers = [str(place + 1) for place in range(len(layout.cells))]
        layout = replace(layout, cells=numbers, has_header=False)
    columns = _find_columns(layout.cells[: layout.width], source.name, options)
    schema = _schema(layout, columns)
    sample = pl.DataFrame() if options.fixed else head_rows(source, layout, schema)
    numbering = _numbering(sample, columns, recording)
    clock = Clock(recording, layout.cells[columns["time"]])
    if len(sample):
        clock.settle(_fields(sample, columns, numbering))
    for warning in filter(None, [layout.guess, absent_claims(columns)]):
        recording.warn(warning)
    chunks = _chunks(read_rows(source, layout, schema), columns, numbering, clock, recording)
    if source.live:
        return order.as_they_arrive(chunks, recording)
    times = (
        read_numbers(rows.to_series(columns["time"]), pl.Float64)[0] / clock.per_second
        for rows in read_rows(source, layout, _schema(layout, {"time": columns["time"]}))
    )
    if options.fixed:
        spans = order.in_time_order(chunks, times, recording)
    elif any(re.match("receiver|rcvid", _bare(cell)) for cell in layout.cells):
        recording.warn("A broadcast that several receivers heard counts once, in time order.")
        spans = map(order.each_once, order.in_time_order(chunks, times, recording, numbered=False))
    else:
        # Repeats that lie far apart in the file meet only once it is sorted.
        chunks = order.refuse_in_turn(chunks, recording)
        spans = map(order.refuse_repeats, order.in_time_order(chunks, times, recording))
    return (beacons.drop("message") for beacons in spans)


def _schema(layout: Layout, columns: Columns) -> Schema:
    types = {i: pl.Float64 if field in NUMBERS else pl.String for field, i in columns.items()}
    return {str(place): types.get(place, pl.Null) for place in range(layout.width)}


def _numbering(sample: pl.DataFrame, columns: Columns, recording: Recording) -> dict[str, str]:
    """The first VeReMi has no accelerations or headings, and numbers its classes otherwise."""
    if "label" not in columns or "aclx" in columns or "hedx" in columns:
        return {}
    if len(sample) and not sample[:, columns["label"]].str.contains(r"^([01248]|16)(\.0)?$").all():
        return {}
    recording.warn("Classes 4, 8 and 16 are read as the first VeReMi (2018) numbers them.")
    return {number: name for number, name in CLASSES_2018.items() if int(number) > 2}


def _chunks(
    tables: Iterator[pl.DataFrame],
    columns: Columns,
    numbering: dict[str, str],
    clock: Clock,
    recording: Recording,
) -> Iterator[pl.DataFrame]:
    # Under fixed options, no row may decide what the label of another means.
    one = CLASSES[1] if recording.options.fixed or "flag" in columns else None
    for table in tables:
        rows = _fields(table, columns, numbering)
        if "label" in columns and (one := one or _meaning_of_one(table[:, columns["label"]], rows)):
            rows = rows.with_columns(pl.col("label").replace(CLASSES[1], one))
        own = rows["type"].eq_missing("2")
        if own.any() and (own := own & rows["pseudonym"].fill_null("0").is_in(["0", "-1"])).any():
            recording.warn("Rows of type 2 are a receiver's own readings, and are passed over.")
            rows = rows.filter(~own)
        yield checked(clock.in_seconds(rows)).with_columns(rows["message"])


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


FLAT = Format("veremi-csv", recognises, read, takes=("label", "columns", "time_unit"))
