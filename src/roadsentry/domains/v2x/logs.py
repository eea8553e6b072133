"""VeReMi as published: a JSON-lines log for each receiver, and a ground-truth file for each hour.

    {"type":3,"rcvTime":9.8,"sendTime":9.8,"sender":21,"senderPseudo":10212,"messageID":16935,
     "pos":[135.3,1127.0,0.0],"spd":[...],"acl":[...],"hed":[...],"pos_noise":[...],...}

No line has a label. `traceJSON-21-19-A4-25208-7.json` is what vehicle 21 heard, and says that
vehicle 21 is of class 4. The first VeReMi, of 2018, has no pseudonyms, accelerations or headings.
It calls that log `JSONlog-2-21-A4.json`, and its ground truth has each sender's `attackerType`.
"""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from roadsentry.domains.v2x import order
from roadsentry.domains.v2x.beacons import BEACON, CLAIMS, absent_claims, checked, stand_ins
from roadsentry.domains.v2x.classes import CLASSES_2018, class_named
from roadsentry.domains.v2x.clock import Clock
from roadsentry.reading.json_lines import as_table, objects
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import BLOCK_BYTES, Block, Source

LOG_NAME = re.compile(r"traceJSON-(\d+)-\d+-(A\d+)-", re.IGNORECASE)
LOG_NAME_2018 = re.compile(r"JSONlog-\d+-(\d+)-A(\d+)\b", re.IGNORECASE)
HOUR_FOLDER = re.compile(r"VeReMi_\d+_\d+", re.IGNORECASE)
OWN_READING, GROUND_TRUTH = ("2", "2.0"), "4"
VECTORS = ("pos", "spd", "acl", "hed")
IDS = {"type": "type", "sender": "sender", "pseudonym": "senderPseudo", "message": "messageID"}
IDS |= {"label": "attackerType"}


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
    pile: list[pl.DataFrame] = []
    for beacons in chunks:
        beacons = order.refuse_steps_back(beacons, recording, "file")
        pile.append(beacons.with_columns(problem=pl.format("{} (in {})", "problem", "file")))
        # Dozens of logs hold each broadcast. Merging when the pile doubles keeps the work linear.
        if sum(map(len, pile)) > 2 * len(pile[0]):
            pile = [order.each_once(pl.concat(pile))]
    if not pile:
        return
    beacons = order.each_once(pl.concat(pile))
    classes = dict(
        beacons.select("sender", "label").drop_nulls().unique(maintain_order=True).rows()
    )
    for source in recording.source.neighbours or recording.sources:
        if (match := LOG_NAME.match(source.path.name)) and scenario(source) == recording.name:
            classes[match[1]] = class_named(match[2])
        elif (match := LOG_NAME_2018.match(source.path.name)) and scenario(
            source
        ) == recording.name:
            classes.setdefault(match[1], CLASSES_2018.get(match[2]))
    beacons = beacons.with_columns(
        label=pl.col("sender").replace_strict(classes, default=None, return_dtype=pl.String)
    )
    if not beacons["label"].count():
        recording.warn(
            "No sender has a known class. Classes come from the names of the "
            "senders' own logs, so give the scenario's whole folder."
        )
    beacons = _heard_or_true(beacons, recording).select(*BEACON)
    yield from order.in_time_order([beacons], [beacons["time"]], recording)


def _chunks(recording: Recording) -> Iterator[pl.DataFrame]:
    clock = Clock(recording)
    for number, batch in enumerate(_batches(recording.sources)):
        rows = _parse(batch, recording)
        if not number:
            clock.settle(rows)
        truth = rows["type"].eq_missing(GROUND_TRUTH)
        yield checked(clock.in_seconds(rows)).with_columns(*rows["file", "message"], truth=truth)


def _batches(sources: list[Source]) -> Iterator[list[tuple[str, Block]]]:
    """Logs are small, so each batch joins many."""
    batch, size = [], 0
    for source in sources:
        for block in source.blocks():
            batch.append((source.path.name, block))
            size += len(block.text)
            if size > 4 * BLOCK_BYTES or source.live:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _values(found: dict[str, Any]) -> list[Any]:
    row = [found.get("sendTime") or found.get("time"), *map(found.get, IDS.values())]
    for vector in map(found.get, VECTORS):
        row += vector[:2] if isinstance(vector, list) and len(vector) > 1 else (None, None)
    return row


def _parse(batch: list[tuple[str, Block]], recording: Recording) -> pl.DataFrame:
    lines, files = [], []
    for file, block in batch:
        for line, found in objects(block):
            if found is None or found.get("type") not in OWN_READING:
                lines.append((line, None if found is None else _values(found)))
                files.append(file)
    rows = as_table(lines, ["time", *IDS, *CLAIMS])
    rows = rows.with_columns(
        *(read_numbers(rows[name], pl.Float64)[0] for name in ("time", *CLAIMS)),
        pl.col(*IDS).str.strip_suffix(".0").replace("", None),
        file=pl.Series(files, dtype=pl.String),
    )
    # Under fixed options, only the files' names give classes.
    classes = CLASSES_2018 if not recording.options.fixed else {"": None}
    rows = rows.with_columns(
        pl.col("label").replace_strict(classes, default=None, return_dtype=pl.String)
    )
    first = pl.all_horizontal(pl.col("pseudonym", "aclx", "hedx").is_null(), pl.col("sender") != "")
    if rows.select(first.any()).item():
        recording.warn(absent_claims(()) or "")
        own = stand_ins(CLAIMS[4:]) | {"pseudonym": pl.col("sender")}
        rows = rows.with_columns(pl.when(first).then(own[n]).otherwise(n).alias(n) for n in own)
    return rows


def _heard_or_true(beacons: pl.DataFrame, recording: Recording) -> pl.DataFrame:
    """What receivers heard, where there is any: some releases keep attacks out of ground truth."""
    truth, heard = (
        beacons.filter("truth", order.SOUND),
        beacons.filter(~pl.col("truth"), order.SOUND),
    )
    if truth.is_empty():
        return beacons
    if heard.is_empty():
        recording.warn(
            "There is ground truth and no received beacons. In some releases that "
            "file holds the true values, in which no attack shows. Give the receivers' logs too."
        )
        return beacons
    pairs = heard.join(truth, on=("sender", "message"))
    differs = pl.any_horizontal((pl.col(c) - pl.col(f"{c}_right")).abs() > 1e-6 for c in CLAIMS)
    falsified = len(pairs.filter(differs, pl.col("label").ne_missing(NORMAL)))
    recording.warn(
        "The beacons come from the receivers' logs. The ground truth lists "
        f"{len(pairs):,} of them, {falsified:,} with other values than were sent, "
        f"and {len(truth) - len(pairs):,} that no log holds."
    )
    return beacons.filter(~pl.col("truth") | ~order.SOUND)


LOGS = Format("veremi-logs", recognises, read, scenario, takes=("time_unit",))
