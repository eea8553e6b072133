"""Blocks of a recording, cut where its content says so.

A block starts at a frame whose hash is the lowest around it, and takes that hash as its id. So a
stretch is cut and named alike in every file that holds it, whatever its timestamps, whichever
attacks were added to it, and whatever other files there are.
"""

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import groups, keys_of, stretch_edges
from roadsentry.domains.can.options import Unit
from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.hashing import split_mix
from roadsentry.reading.recordings import NORMAL

# A block's first frame has the lowest hash within this many frames either side, which makes
# blocks about twice as long: a second or two. The shorter reaches cut a scarce class finer.
REACHES = (1024, 512, 256, 128, 64, 32, 16)
LEAST_BLOCKS = 12  # for a class, so that each side can have some
ENOUGH_DRIVES = 10  # so that the smallest sides, a tenth each, get a drive
GUARD_SHARE = 0.05  # of a block that follows another side's

SHINGLE_FRAMES = 4  # frames in a row that identify a place in a drive
WAKE_FRAMES = 6  # frames after an attack's, on its bus, whose context it has changed


def units(records: pl.DataFrame, unit: Unit) -> np.ndarray:
    recordings = [recording for _, recording in recordings_of(records)]
    blocks = [_blocks(recording) for recording in recordings]
    drives = [ids.min() for ids in blocks]
    if unit == "drives" or (unit == "auto" and _has_enough_drives(recordings, drives)):
        return np.repeat(drives, list(map(len, blocks)))
    return np.concatenate(blocks)


def context_only(records: pl.DataFrame) -> np.ndarray:
    """Guard gaps, and genuine frames that an earlier recording holds too.

    A repeat is kept where it follows an attack and is on the same side as its original: there it
    shows what a genuine frame looks like in bad company.
    """
    recordings = [recording for _, recording in recordings_of(records)]
    parts = records["part"].cast(pl.String).rank("dense").to_numpy()
    guards = np.concatenate([_guards(recording) for recording in recordings])
    if len(recordings) == 1:
        return guards
    originals = _originals(recordings)
    follows_attack = np.concatenate([near_attacks(recording) for recording in recordings])
    is_kept_repeat = follows_attack & (parts[originals] == parts)
    return guards | ((originals >= 0) & ~is_kept_repeat)


def near_attacks(recording: pl.DataFrame) -> np.ndarray:
    """Frames that closely follow an attack's, on the bus or among those of the same id."""
    attack = pl.col("label").ne(NORMAL).fill_null(False).cast(pl.UInt8)
    on_bus = attack.rolling_max(WAKE_FRAMES + 1, min_samples=1)
    of_id = pl.max_horizontal(attack.shift(lag, fill_value=0) for lag in (1, 2, 3)).over("id")
    return recording.select((on_bus | of_id) > 0).to_series().to_numpy()


def _has_enough_drives(recordings: list[pl.DataFrame], drives: list[np.uint64]) -> bool:
    holders: dict[str | None, set[np.uint64]] = {}
    for recording, drive in zip(recordings, drives, strict=True):
        for label in recording["label"].unique():
            holders.setdefault(label, set()).add(drive)
    return len(set(drives)) >= ENOUGH_DRIVES and min(map(len, holders.values())) >= 4


def _blocks(recording: pl.DataFrame) -> np.ndarray:
    """The id of each frame's block. Those that hold a scarce class are cut ever finer."""
    rows = _genuine_rows(recording)
    hashes = _hashes(recording)[rows]
    landmarks = pl.Series(np.where(_stands_out(hashes), hashes, np.iinfo(np.uint64).max))
    latest = np.maximum(np.searchsorted(rows, np.arange(len(recording)), "right") - 1, 0)
    labels = recording["label"].fill_null(NORMAL).rank("dense").to_numpy()
    classes = [members for _, members in groups(labels)]
    blocks = np.zeros(len(recording), np.uint64)
    for reach in REACHES:
        held = [np.unique(blocks[members]) for members in classes]
        scarce = [ids for ids in held if len(ids) < LEAST_BLOCKS]
        if not scarce:
            break
        finer = _cut(hashes, landmarks, reach)[latest]
        blocks = np.where(np.isin(blocks, np.concatenate(scarce)), finer, blocks)
    return blocks


def _cut(hashes: np.ndarray, landmarks: pl.Series, reach: int) -> np.ndarray:
    lowest = landmarks.rolling_min(2 * reach + 1, min_samples=1, center=True).to_numpy()
    starts = hashes == lowest
    starts[0] = True
    place = np.arange(len(hashes))
    start = np.maximum.accumulate(place * starts)
    # Where nothing stands out, as on a bus of constant frames, blocks are counted off.
    return split_mix(hashes[start] + ((place - start) // (6 * reach)).astype(np.uint64))


def _stands_out(hashes: np.ndarray) -> np.ndarray:
    """Frames with no equal nearby. Only the low hashes can start a block, so only they count."""
    low = np.flatnonzero(hashes < 2**62)
    order = low[np.argsort(hashes[low], kind="stable")]
    twins = (np.diff(hashes[order]) == 0) & (np.diff(order) <= 2 * REACHES[0])
    alone = np.zeros(len(hashes), bool)
    alone[order] = True
    alone[order[1:][twins]] = alone[order[:-1][twins]] = False
    return alone


def _guards(recording: pl.DataFrame) -> np.ndarray:
    """The first frames of each block that follows one of another part."""
    edges = stretch_edges(recording["unit"].to_numpy())
    starts, lengths = edges[:-1], np.diff(edges)
    sides = recording["part"].gather(starts)
    crossing = (sides != sides.shift()).fill_null(False).to_numpy()
    ends = starts + (lengths * GUARD_SHARE * crossing).astype(int)
    return np.arange(len(recording)) < np.repeat(ends, lengths)


def _originals(recordings: list[pl.DataFrame]) -> np.ndarray:
    """For each genuine frame that repeats an earlier recording, a row there beside it; or -1."""
    offsets = np.cumsum([0, *map(len, recordings)])
    shingles = pl.concat(
        _shingles(recording).with_columns(pl.col("row") + offsets[number], number=number)
        for number, recording in enumerate(recordings)
    )
    earlier = pl.col("number").first().over("shingle") < pl.col("number")
    # How many rows before it the same shingle first stood.
    back = pl.col("row") - pl.col("row").first().over("shingle")
    shingles = shingles.with_columns(back=pl.when(earlier).then(back))
    # Two drives of an idle vehicle share a few shingles by chance; a shared stretch shares most,
    # except where an attack has changed or dropped frames.
    share = (
        pl.col("back").is_not_null().cast(pl.Float32).rolling_mean(33, min_samples=1, center=True)
    )
    bridged = pl.when(share > 0.3).then("back").forward_fill(32).backward_fill(32)
    originals = np.full(offsets[-1], -1)
    for (number,), of_recording in shingles.group_by("number"):
        rows = _genuine_rows(recordings[number]) + offsets[number]
        places = of_recording["row"].to_numpy()
        backs = of_recording.select(bridged.fill_null(0)).to_series().to_numpy()
        nearest = np.searchsorted(places, rows).clip(max=len(places) - 1)
        repeats = (backs[nearest] > 0) & (np.abs(places[nearest] - rows) < 2 * REACHES[0])
        originals[rows] = np.where(repeats, np.maximum(rows - backs[nearest], 0), -1)
    return originals


def _shingles(recording: pl.DataFrame) -> pl.DataFrame:
    """Hashes of a few genuine frames in a row: an eighth of them, chosen by value."""
    rows = _genuine_rows(recording)
    hashes = _hashes(recording)[rows]
    shingles = hashes
    for lag in range(1, SHINGLE_FRAMES):
        shingles = shingles * np.uint64(31) + np.roll(hashes, lag)
    chosen = shingles < 2**61
    table = pl.DataFrame({"shingle": shingles[chosen], "row": rows[chosen]})
    # One that recurs within the recording is the vehicle's habit, and identifies no place.
    return table.filter(pl.col("shingle").is_unique())


def _genuine_rows(recording: pl.DataFrame) -> np.ndarray:
    """The rows that are no attack's; all of them in a file that holds little else."""
    rows = np.flatnonzero(recording["label"].eq(NORMAL).fill_null(True).to_numpy())
    return rows if len(rows) * 20 > len(recording) else np.arange(len(recording))


def _hashes(recording: pl.DataFrame) -> np.ndarray:
    return split_mix(split_mix(keys_of(recording).astype(np.uint64)) ^ recording["data"].to_numpy())
