"""VeReMi as published: a JSON-lines log for each receiver, and a ground-truth file for each hour.

    {"type":3,"rcvTime":9.8,"sendTime":9.8,"sender":21,"senderPseudo":10212,"messageID":16935,
     "pos":[135.3,1127.0,0.0],"spd":[...],"acl":[...],"hed":[...],"pos_noise":[...],...}

No line has a label. `traceJSON-21-19-A4-25208-7.json` is what vehicle 21 heard, and says that
vehicle 21 is of class 4. The first VeReMi, of 2018, has no pseudonyms, accelerations or headings.
It calls that log `JSONlog-2-21-A4.json`, and its ground truth has each sender's `attackerType`.
"""

import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from roadsentry.domains.v2x.beacons import BEACON, CLAIMS, absent_claims, checked, stand_ins
from roadsentry.domains.v2x.classes import CLASSES_2018, class_named
from roadsentry.domains.v2x.reader import order
from roadsentry.domains.v2x.reader.time_unit import TimeScale
from roadsentry.reading.json_lines import read_objects
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sorting import DECIMALS, sort_by_time
from roadsentry.reading.sources import BLOCK_BYTES, Block, Source
from roadsentry.reading.spill_buffer import SpillBuffer

LOG_NAME = re.compile(r"traceJSON-(\d+)-\d+-(A\d+)-", re.IGNORECASE)
LOG_NAME_2018 = re.compile(r"JSONlog-\d+-(\d+)-A(\d+)\b", re.IGNORECASE)
HOUR_FOLDER = re.compile(r"VeReMi_\d+_\d+", re.IGNORECASE)
# Types of line: what a receiver measured of itself, and what a sender truly did.
OWN_READING = ("2", "2.0")
GROUND_TRUTH = "4"
VECTORS = ("pos", "spd", "acl", "hed")
IDS = {
    "type": "type",
    "sender": "sender",
    "pseudonym": "senderPseudo",
    "message": "messageID",
    "label": "attackerType",
}
KEYS = {
    **dict.fromkeys(IDS.values(), pl.String),
    **dict.fromkeys(("sendTime", "time"), pl.Float64),
    **dict.fromkeys(VECTORS, pl.List(pl.Float64)),
}
# A number that all copies of a broadcast share. Ids grow with time, so few rows wait in its sort.
BROADCAST = pl.coalesce(
    pl.col("message").cast(pl.Float64, strict=False),
    pl.when(pl.col("message").is_not_null()).then(pl.col("message").hash()),
    pl.col("time").round(DECIMALS),
)


def recognises(source: Source) -> bool:
    keys = rb'(?m)^\s*\{.*"(rcvTime|sendTime|attackerType)"\s*:'
    return bool(re.search(keys, source.head[:8192]))


def scenario(source: Source) -> str:
    """The folder above the hours, since a vehicle's log lies in the hour in which it set out."""
    folder = source.path.parent
    while HOUR_FOLDER.match(folder.name):
        folder = folder.parent
    return str(folder) if folder.name else "traceJSON"


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    chunks = _chunks(recording)
    if recording.source.live:
        yield from order.as_they_arrive(chunks, recording)
        return
    # Dozens of logs hold each broadcast, and a sort by broadcast brings its copies together.
    with SpillBuffer() as parsed, SpillBuffer() as distinct:
        classes: dict[str, str | None] = {}
        for batch, beacons in enumerate(chunks):
            beacons = order.each_once(order.refuse_steps_back(beacons, recording, "file"))
            classes.update(
                beacons["sender", "label"].drop_nulls().unique(maintain_order=True).rows()
            )
            beacons = beacons.with_columns(
                problem=pl.format("{} (in {})", "problem", "file"), broadcast=BROADCAST, batch=batch
            )
            parsed.add(beacons.drop("file").with_row_index("row"), beacons["batch"].to_numpy())
        _add_named_classes(classes, recording)
        label = pl.col("sender").replace_strict(classes, default=None, return_dtype=pl.String)
        counts = Counter[str]()
        broadcasts = (beacons["broadcast"] for beacons in parsed.look())
        for beacons in sort_by_time(parsed.take(), broadcasts, "broadcast"):
            beacons = order.each_once(beacons).with_columns(label=label)
            counts.update(_counts(beacons))
            distinct.add(beacons.drop("broadcast", "message"), beacons["batch"].to_numpy())
        if not counts["labelled"]:
            recording.warn(
                "No sender has a known class. Classes come from the names of the "
                "senders' own logs, so give the scenario's whole folder."
            )
        wanted = _heard_or_true(counts, recording)
        times = (beacons.filter(wanted).sort("row")["time"] for beacons in distinct.look())
        chunks = (beacons.filter(wanted).sort("row").select(*BEACON) for beacons in distinct.take())
        yield from order.in_time_order(chunks, times, recording)


def _add_named_classes(classes: dict[str, str | None], recording: Recording) -> None:
    for source in recording.source.neighbours or recording.sources:
        name = source.path.name
        if (match := LOG_NAME.match(name)) and scenario(source) == recording.name:
            classes[match[1]] = class_named(match[2])
        elif (match := LOG_NAME_2018.match(name)) and scenario(source) == recording.name:
            classes.setdefault(match[1], CLASSES_2018.get(match[2]))


def _chunks(recording: Recording) -> Iterator[pl.DataFrame]:
    scale = TimeScale(recording)
    for number, batch in enumerate(_batches(recording.sources)):
        rows = _parse(batch, recording)
        if not number:
            scale.settle(rows)
        truth = rows["type"].eq_missing(GROUND_TRUTH)
        yield checked(scale.in_seconds(rows)).with_columns(*rows["file", "message"], truth=truth)


def _batches(sources: list[Source]) -> Iterator[list[tuple[str, Block]]]:
    """Logs are small, so each batch joins many."""
    batch = []
    size = 0
    for source in sources:
        for block in source.blocks():
            batch.append((source.path.name, block))
            size += len(block.text)
            if size > 4 * BLOCK_BYTES or source.live:
                yield batch
                batch = []
                size = 0
        if source is not sources[0]:
            source.forget_head()
    if batch:
        yield batch


def _parse(batch: list[tuple[str, Block]], recording: Recording) -> pl.DataFrame:
    rows = read_objects([block for _, block in batch], KEYS)
    rows = rows.filter(~pl.col("type").is_in(OWN_READING).fill_null(False))
    claims = (
        pl.when(pl.col(vector).list.len() > 1).then(pl.col(vector).list.get(axis, null_on_oob=True))
        for vector in VECTORS
        for axis in (0, 1)
    )
    numbers = rows.select(pl.coalesce("sendTime", "time"), **dict(zip(CLAIMS, claims, strict=True)))
    rows = rows.select(
        "line",
        "problem",
        *(read_numbers(column, pl.Float64)[0] for column in numbers.rename({"sendTime": "time"})),
        **{name: pl.col(key).str.strip_suffix(".0").replace("", None) for name, key in IDS.items()},
        file=pl.Series([file for file, _ in batch])[rows["block"]],
    )
    # Under fixed options, only the files' names give classes.
    classes = CLASSES_2018 if not recording.options.fixed else {"": None}
    rows = rows.with_columns(
        pl.col("label").replace_strict(classes, default=None, return_dtype=pl.String)
    )
    lacks_fields = pl.col("pseudonym", "aclx", "hedx").is_null()
    is_of_2018 = pl.all_horizontal(lacks_fields, pl.col("sender") != "")
    if rows.select(is_of_2018.any()).item():
        recording.warn(absent_claims(()) or "")
        substitutes = stand_ins(CLAIMS[4:]) | {"pseudonym": pl.col("sender")}
        rows = rows.with_columns(
            pl.when(is_of_2018).then(value).otherwise(name).alias(name)
            for name, value in substitutes.items()
        )
    return rows


def _counts(beacons: pl.DataFrame) -> dict[str, int]:
    truth = beacons.filter("truth", order.SOUND)
    heard = beacons.filter(~pl.col("truth"), order.SOUND)
    pairs = heard.join(truth, on=("sender", "message"))
    differs = pl.any_horizontal(
        (pl.col(claim) - pl.col(f"{claim}_right")).abs() > 1e-6 for claim in CLAIMS
    )
    return {
        "labelled": beacons["label"].count(),
        "truth": len(truth),
        "heard": len(heard),
        "pairs": len(pairs),
        "falsified": len(pairs.filter(differs, pl.col("label").ne_missing(NORMAL))),
    }


def _heard_or_true(counts: Counter[str], recording: Recording) -> pl.Expr:
    """What receivers heard, where there is any: some releases keep attacks out of ground truth."""
    if counts["truth"] and counts["heard"]:
        recording.warn(
            "The beacons come from the receivers' logs. The ground truth lists "
            f"{counts['pairs']:,} of them, {counts['falsified']:,} with other values than were "
            f"sent, and {counts['truth'] - counts['pairs']:,} that no log holds."
        )
        return ~pl.col("truth") | ~order.SOUND
    if counts["truth"]:
        recording.warn(
            "There is ground truth and no received beacons. In some releases that "
            "file holds the true values, in which no attack shows. Give the receivers' logs too."
        )
    return pl.lit(True)


LOGS = Format("veremi-logs", recognises, read, scenario, takes=("time_unit",))
