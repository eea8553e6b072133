"""VeReMi's flat edition: one beacon in each row, with or without the noise and z columns.

sendTime,sender,senderPseudo,messageID,class,posx,posy,spdx,spdy,aclx,acly,hedx,hedy
25211.6,9,1092,30036,0,258.7,134.8,-2.28,14.3,0.09,-0.59,-0.13,0.99
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from roadsentry.domains.labels import ATTACK
from roadsentry.domains.v2x.beacons import CLAIMS, absent_claims, checked, stand_ins
from roadsentry.domains.v2x.classes import CLASSES, CLASSES_2018, class_named
from roadsentry.domains.v2x.profiles.shift import NEARLY_ALL
from roadsentry.domains.v2x.reader import order
from roadsentry.domains.v2x.reader.time_unit import TimeScale
from roadsentry.errors import DataError
from roadsentry.reading.columns import (
    bare_name,
    check_fields,
    constant,
    find_chosen,
    find_column,
    translate,
)
from roadsentry.reading.delimited import (
    Layout,
    Schema,
    find_fixed_layout,
    find_layout,
    head_rows,
    read_rows,
)
from roadsentry.reading.labels import class_name, join_labels, kind_and_flag
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source
from roadsentry.reading.times import PER_SECOND, named_unit
from roadsentry.reading.writing import write_table

_VECTORS = {
    "pos": "pos|position|",
    "spd": "spd|speed|vel|velocity|v",
    "acl": "acl|acc|accel|acceleration|a",
    "hed": "hed|heading",
}
# For each field, the names of its column as `bare_name` gives them, in order of preference.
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
WORDS = ("sender", "pseudonym", "message", "type", "label", "flag")
NEEDED = ("time", "pseudonym", *CLAIMS[:4])
Columns = dict[str, int]  # the place of each field's column, from 0


def _known_columns(names: Sequence[str]) -> Columns:
    bare = [bare_name(name) for name in names]
    places = {field: find_column(bare, patterns) for field, patterns in SPELLINGS.items()}
    columns = {field: place for field, place in places.items() if place is not None}
    if labels := [name for name in bare if re.fullmatch(LABELS, name)]:
        kind, flag = (
            ("class", None) if "class" in labels else kind_and_flag(labels) or (labels[0], None)
        )
        columns["label"] = bare.index(kind)
        if flag:
            columns["flag"] = bare.index(flag)
    return columns


def _find_columns(names: Sequence[str], file: str, options: ReadOptions) -> Columns:
    columns = _known_columns(names)
    check_fields(options.chosen_columns, [*SPELLINGS, "label"], file)
    columns |= find_chosen(names, options.chosen_columns, bare_name, file)
    if "label" in options.chosen_columns:
        columns.pop("flag", None)
    if "sender" in columns:
        columns.setdefault("pseudonym", columns["sender"])
    # An acceleration or a heading may be absent, but not half of one.
    halves = [name for name in CLAIMS[4:] if {f"{name[:3]}x", f"{name[:3]}y"} & columns.keys()]
    missing = [field for field in (*NEEDED, *halves) if field not in columns]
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
    return columns


def _fields(table: pl.DataFrame, columns: Columns, numbering: dict[str, str]) -> pl.DataFrame:
    """The table's columns under the names of their fields, each of its own type."""
    fields = {"line": table["line"], "problem": table["problem"]}
    for name in [name for name in NUMBERS if name in columns]:
        fields[name], words = read_numbers(_number_cells(table, columns, name), pl.Float64)
        if words.count():
            problems = f"{name} is not a number: " + words.str.head(40)
            fields["problem"] = fields["problem"].fill_null(problems)
    fields |= dict.fromkeys(WORDS, constant(None, pl.String, len(table)))
    cells = pl.DataFrame(
        {name: table.to_series(columns[name]) for name in WORDS if name in columns}
    )
    tidy = pl.all().cast(pl.String).str.strip_chars().str.strip_suffix(".0").replace("", None)
    fields |= cells.select(tidy).to_dict()
    for name, meaning in ("label", class_named), ("flag", class_name):
        if name in columns:
            fields[name] = _classes(fields[name], numbering, meaning)
    if "flag" in columns:
        fields["label"] = join_labels(fields["label"], fields["flag"].replace("1", ATTACK))
    absent = stand_ins([name for name in CLAIMS if name not in columns])
    return pl.DataFrame(fields).with_columns(**absent) if absent else pl.DataFrame(fields)


def _number_cells(table: pl.DataFrame, columns: Columns, name: str) -> pl.Series:
    """A field's column, or its half of a column that holds whole vectors."""
    cells = table.to_series(columns[name])
    vector, axis = name[:3], name[3]
    if name not in CLAIMS or columns[f"{vector}x"] != columns[f"{vector}y"]:
        return cells
    if not cells.dtype.is_nested():
        cells = cells.cast(pl.String).str.extract_all(r"[^\s,\[\]()]+")
    return cells.list.get("xy".index(axis), null_on_oob=True)


def _classes(
    cells: pl.Series, numbering: dict[str, str], meaning: Callable[[str], str | None]
) -> pl.Series:
    return translate(cells, lambda text: numbering.get(text) or meaning(text), pl.String)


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
    names = set(map(bare_name, layout.cells))
    columns = _known_columns(layout.cells)
    placed = {"posx", "posy"} <= set(columns) or bool(names & {"lat", "latitude"})
    moving = "spdx" in columns or bool(names & {"speed", "velocity"})
    sent = "pseudonym" in columns or "sender" in columns
    return (placed and "spdx" in columns) or (placed and moving and sent) or "senderpseudo" in names


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    source, options = recording.source, recording.options
    layout = find_fixed_layout(source) if options.fixed else find_layout(source)
    if not layout:
        raise DataError(f"{source.name} is not a table. Give CSV with one beacon in each row.")
    if read_numbers(pl.Series(layout.cells))[0].count() > len(layout.cells) / 2:
        numbers = [str(place + 1) for place in range(len(layout.cells))]
        layout = replace(layout, cells=numbers, has_header=False)
    columns = _find_columns(layout.cells[: layout.width], source.name, options)
    schema = _schema(layout, columns)
    sample = pl.DataFrame() if options.fixed else head_rows(source, layout, schema)
    numbering = _numbering(sample, columns, recording)
    scale = TimeScale(recording, layout.cells[columns["time"]])
    if len(sample):
        scale.settle(_fields(sample, columns, numbering))
    for warning in filter(None, [layout.warning, absent_claims(columns)]):
        recording.warn(warning)
    chunks = _chunks(read_rows(source, layout, schema), columns, numbering, scale, recording)
    if source.live:
        return order.as_they_arrive(chunks, recording)
    times = (
        read_numbers(rows.to_series(columns["time"]), pl.Float64)[0] / scale.per_second
        for rows in read_rows(source, layout, _schema(layout, {"time": columns["time"]}))
    )
    if options.fixed:
        spans = order.in_time_order(chunks, times, recording)
    elif any(re.match("receiver|rcvid", bare_name(cell)) for cell in layout.cells):
        recording.warn("A broadcast that several receivers heard counts once, in time order.")
        spans = map(order.each_once, order.in_time_order(chunks, times, recording, numbered=False))
    else:
        # Repeats that lie far apart in the file meet only once it is sorted.
        chunks = order.refuse_in_turn(chunks, recording)
        spans = map(order.refuse_repeats, order.in_time_order(chunks, times, recording))
    return (beacons.drop("message") for beacons in spans)


def _schema(layout: Layout, columns: Columns) -> Schema:
    types = {
        place: pl.Float64 if field in NUMBERS else pl.String for field, place in columns.items()
    }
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
    scale: TimeScale,
    recording: Recording,
) -> Iterator[pl.DataFrame]:
    # Under fixed options, no row may decide what the label of another means.
    class_of_one = CLASSES[1] if recording.options.fixed or "flag" in columns else None
    for table in tables:
        rows = _fields(table, columns, numbering)
        if "label" in columns and not class_of_one:
            class_of_one = _meaning_of_one(table[:, columns["label"]], rows)
        if class_of_one == ATTACK:
            rows = rows.with_columns(pl.col("label").replace(CLASSES[1], ATTACK))
        if "type" in columns:
            rows = _without_own_readings(rows, recording)
        yield checked(scale.in_seconds(rows)).with_columns(rows["message"])


def _without_own_readings(rows: pl.DataFrame, recording: Recording) -> pl.DataFrame:
    is_reading = rows["type"].eq_missing("2") & rows["pseudonym"].fill_null("0").is_in(["0", "-1"])
    if not is_reading.any():
        return rows
    recording.warn("Rows of type 2 are a receiver's own readings, and are passed over.")
    return rows.filter(~is_reading)


def _meaning_of_one(cells: pl.Series, rows: pl.DataFrame) -> str | None:
    """The label 1 is VeReMi's ConstPos, or else any attack in a file of 0 and 1.

    In such a file, it is ConstPos only if those vehicles do keep their position.
    """
    ones = rows.filter(label=CLASSES[1])
    if ones.is_empty():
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
