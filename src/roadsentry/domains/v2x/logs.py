"""VeReMi as published: a JSON-lines log for each receiver, and a ground-truth file for each hour.

    {"type":3,"rcvTime":9.8,"sendTime":9.8,"sender":21,"senderPseudo":10212,"messageID":16935,
     "pos":[135.3,1127.0,0.0],"spd":[...],"acl":[...],"hed":[...],"pos_noise":[...],...}

No line has a label. `traceJSON-21-19-A4-25208-7.json` is what vehicle 21 heard, and says that
vehicle 21 is of class 4.
"""

import re
from collections.abc import Iterator

import polars as pl

from roadsentry.domains.v2x import order
from roadsentry.domains.v2x.beacons import BEACON, CLAIMS, checked
from roadsentry.domains.v2x.classes import class_named
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import BLOCK_BYTES, Block, Source

LOG_NAME = re.compile(r"traceJSON-(\d+)-\d+-(A\d+)-", re.IGNORECASE)
HOUR_FOLDER = re.compile(r"VeReMi_\d+_\d+", re.IGNORECASE)
OWN_READING, GROUND_TRUTH = "2", "4"
VECTORS = ("pos", "spd", "acl", "hed")


def recognises(source: Source) -> bool:
    return bool(re.search(rb'(?m)^\s*\{.*"(rcvTime|sendTime)"\s*:', source.head[:8192]))


def scenario(source: Source) -> str:
    """The folder above the hours, since a vehicle's log lies in the hour in which it set out."""
    folder = source.path.parent
    while HOUR_FOLDER.match(folder.name):
        folder = folder.parent
    return str(folder) if folder.name else "traceJSON"


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    if recording.source.live:
        chunks = (_parse(_lines(block, recording.source)) for block in recording.source.blocks())
        yield from order.as_they_arrive(chunks, recording)
        return
    pile: list[pl.DataFrame] = []
    for lines in _batches(recording.sources):
        beacons = order.refuse_steps_back(_parse(lines), recording, "file")
        pile.append(beacons.with_columns(problem=pl.format("{} (in {})", "problem", "file")))
        # Dozens of logs hold each broadcast. Merging when the pile doubles keeps the work linear.
        if sum(map(len, pile)) > 2 * len(pile[0]):
            pile = [_each_once(pile)]
    if not pile:
        return
    classes = {
        match[1]: class_named(match[2])
        for source in recording.source.neighbours or recording.sources
        if (match := LOG_NAME.match(source.path.name)) and scenario(source) == recording.name
    }
    beacons = _each_once(pile).with_columns(
        label=pl.col("sender").replace_strict(classes, default=None, return_dtype=pl.String)
    )
    if not beacons["label"].count():
        recording.warn(
            "No sender has a known class. Classes come from the names of the "
            "senders' own logs, so give the scenario's whole folder."
        )
    beacons = _heard_or_true(beacons, recording).select(*BEACON)
    yield from order.in_time_order([beacons], [beacons["time"]], recording)


def _lines(block: Block, source: Source) -> pl.DataFrame:
    lines = pl.Series(block.text.decode(errors="replace").split("\n")).to_frame("text")
    return lines.with_row_index("line", block.first_line).with_columns(
        file=pl.lit(source.path.name)
    )


def _batches(sources: list[Source]) -> Iterator[pl.DataFrame]:
    """Lines with their places. Logs are small, so each batch joins many."""
    batch, size = [], 0
    for source in sources:
        for block in source.blocks():
            batch.append(_lines(block, source))
            size += len(block.text)
        if size > 4 * BLOCK_BYTES:
            yield pl.concat(batch)
            batch, size = [], 0
    if batch:
        yield pl.concat(batch)


def _value(key: str) -> pl.Expr:
    value = pl.col("text").str.extract(rf'"{key}"\s*:\s*"?([^\s",}}]+)"?\s*[,}}]')
    return value.str.strip_suffix(".0").replace("null", None)


def _parse(lines: pl.DataFrame) -> pl.DataFrame:
    """Patterns stand in for a JSON parser, which would refuse a whole batch for one torn line."""
    text = pl.col("text")
    whole = text.str.contains(r"^\s*\{") & text.str.contains(r"\}[\s,]*$")
    whole &= text.str.count_matches("{", literal=True) == 1
    pair = r'"{0}"\s*:\s*\[\s*"?(?<{0}x>[^\s",\]]+)"?\s*,\s*"?(?<{0}y>[^\s",\]]+)'
    rows = (
        lines.filter(text.str.contains(r"\S"))
        .with_columns(
            type=_value("type"),
            problem=pl.when(~whole).then(pl.lit("is not one whole JSON object")),
        )
        .filter(pl.col("type").ne_missing(OWN_READING) | pl.col("problem").is_not_null())
        .with_columns(
            *(text.str.extract_groups(pair.format(name)).alias(name) for name in VECTORS),
            time=_value("sendTime"),
            sender=_value("sender"),
            pseudonym=_value("senderPseudo"),
            message=_value("messageID"),
            label=None,
        )
        .unnest(*VECTORS)
        .with_columns(pl.col("time", *CLAIMS).cast(pl.Float64, strict=False))
    )
    return checked(rows).with_columns(
        rows["file"], rows["message"], truth=rows["type"].eq_missing(GROUND_TRUTH)
    )


def _each_once(pile: list[pl.DataFrame]) -> pl.DataFrame:
    # Not by time where there is an id: each receiver stamps a broadcast microseconds apart.
    broadcast = pl.coalesce("message", pl.col("time").round(2).cast(pl.String))
    first = pl.struct("truth", broadcast, "pseudonym", "problem").is_first_distinct()
    return pl.concat(pile).filter(first | ~order.SOUND)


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


LOGS = Format("veremi-logs", recognises, read, scenario)
