"""Attacked copies of clean recordings, from which a detector learns without a real attack."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.random import Generator

from roadsentry.domains.can.frame_arrays import has_times, queued, stretch_edges
from roadsentry.domains.can.injector.attacks import ATTACKS, FRAME_SECONDS, Edit, Window
from roadsentry.domains.can.injector.benign_changes import benign_change
from roadsentry.domains.can.injector.injection import (
    LEAST_FRAMES,
    CleanRecording,
    Episode,
    layouts_of,
)
from roadsentry.domains.can.splitter.blocks import near_attacks
from roadsentry.domains.datasets import recordings_of
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

# The copies hold about this many genuine frames, however long or short the recordings are. With
# 500,000, the verdicts on DAGA's Volvo began to vary with the seed.
COPIED_FRAMES = 700_000
MOST_COPIES = 40
STRETCH_FRAMES = 20_000  # long recordings are sampled in stretches of this length
# Below this, slow ids are heard too seldom and signals have not moved through their range.
TRUSTED_SECONDS = 120

# For each kind: its share of the episodes, and the most seconds that one lasts. The loud kinds are
# easy and yield many frames, so they get few short episodes. Suspensions and masquerades add no
# frame, and are left to the checks.
ATTACK_MIX = {
    "flooding": (0.08, 0.12),
    "id-fuzzing": (0.11, 0.3),
    "payload-fuzzing": (0.17, 0.6),
    "spoofing": (0.22, 0.6),
    "replay": (0.42, 0.6),
}
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly, and fall in step with no period
LONGEST_WINDOW = 60  # seconds; a few frames that span more have a jump of the clock between them
MOST_ADDED = 300  # frames in one episode, so that no single one outweighs the rest
# The frames of one long episode are all alike, so only these shares are learned from and scored.
# Of the normal frames it is those far from any attack, which the original recording shows too.
SHOWN = {NORMAL: 0.08, "flooding": 0.25}
# Attacks are far rarer in service than here, so the threshold is set with fewer of them.
VALIDATED = 0.25


def augment(records: pl.DataFrame, rng: Generator) -> tuple[pl.DataFrame, list[str]]:
    layouts = layouts_of(records.filter(pl.col("part") == "train"))
    originals = [CleanRecording(recording, layouts) for _, recording in recordings_of(records)]
    notes = _too_short(originals)
    if len(records) > COPIED_FRAMES:
        stretches = [
            stretch
            for original in originals
            for stretch in original.records.iter_slices(STRETCH_FRAMES)
        ]
        chosen = rng.permutation(len(stretches))[: COPIED_FRAMES // STRETCH_FRAMES]
        originals = [CleanRecording(stretches[index], layouts) for index in np.sort(chosen)]
    rounds = min(max(round(COPIED_FRAMES / len(records)), 1), MOST_COPIES)
    # A stream of its own for each part, so that what one part holds changes no other's attacks.
    seed = int(rng.integers(2**32))
    copies = [
        _copy(original, number, seed) for number, original in enumerate(originals * rounds, 1)
    ]
    augmented = pl.concat(copies)
    if (augmented["label"] == NORMAL).all():
        raise DataError(
            f"{len(records):,} frames are too few to learn a vehicle from. "
            "Record a few minutes of ordinary driving."
        )
    return augmented, notes


def _too_short(originals: list[CleanRecording]) -> list[str]:
    seconds = sum(original.seconds for original in originals)
    if seconds >= TRUSTED_SECONDS:
        return []
    timed = all(has_times(original.records) for original in originals)
    frames = sum(len(original.records) for original in originals)
    length = f"{int(seconds)} s" if timed else f"{frames:,} frames"
    return [
        f"The clean traffic is too short to trust ({length}): expect false alarms when the vehicle "
        f"does something new. Record {TRUSTED_SECONDS // 60} minutes at the least, and better 20, "
        "with a start, a stop, reversing and some fast driving."
    ]


def _copy(original: CleanRecording, number: int, seed: int) -> pl.DataFrame:
    """One attacked copy. An attacker overhears only the part that is attacked."""
    parts = original.records["part"].cast(pl.String).rank("dense").to_numpy()
    edges = stretch_edges(parts)
    episodes: list[Episode] = []
    for start, stop in pairwise(edges.tolist()):
        rng = np.random.default_rng([seed, number, start])
        same = np.flatnonzero(parts[edges[:-1]] == parts[start])
        sources = [slice(edges[index], edges[index + 1]) for index in same]
        episodes += _episodes(original, slice(start, stop), sources, rng)
    copy = original.with_episodes(episodes)
    rows = [episode.edit.changed["row"] for episode in episodes if episode.label == NORMAL]
    changed = original.records["line"].gather(np.concatenate([np.zeros(0, int), *rows]))
    positions = (pl.col("line") + number * 0.3) * GOLDEN_RATIO % 1
    return copy.with_columns(
        recording=pl.lit(f"{copy['recording'][0]} (injected {number})", copy["recording"].dtype),
        injected=True,
        context_only=pl.col("context_only") | (positions >= _shares_shown(copy, changed)),
    )


def _shares_shown(copy: pl.DataFrame, changed_lines: pl.Series) -> pl.Expr:
    """For each frame of a copy, the share of those like it that are learned from and scored."""
    label = pl.col("label")
    involved = pl.lit(pl.Series(near_attacks(copy)))
    validating = pl.col("part") == "validation"
    share = (
        pl.when((label == NORMAL) & (involved | pl.col("line").is_in(changed_lines.implode())))
        .then(1.0)
        .otherwise(label.replace_strict(SHOWN, default=1.0))
    )
    return share * pl.when(validating & involved).then(VALIDATED).otherwise(1)


def _episodes(
    original: CleanRecording, rows: slice, sources: list[slice], rng: Generator
) -> Iterator[Episode]:
    """Attacks and benign changes, one after another, within one stretch of a part."""
    clock = original.clock
    timed = has_times(original.records)
    shares = [share for share, _ in ATTACK_MIX.values()]
    now = clock[rows.start]
    while True:
        kind = str(rng.choice(list(ATTACK_MIX), p=shares))
        start = int(np.searchsorted(clock, now + rng.uniform(0.05, 0.3)))
        if start + LEAST_FRAMES > rows.stop:
            return
        end = clock[start] + ATTACK_MIX[kind][1] * rng.uniform(0.3, 1)
        stop = int(np.clip(np.searchsorted(clock, end), start + LEAST_FRAMES // 5, rows.stop))
        if clock[stop - 1] - clock[start] > LONGEST_WINDOW:
            now = clock[stop - 1]
            continue
        source = sources[rng.integers(len(sources))]
        first = int(rng.integers(source.start, source.stop))
        overheard = slice(first, min(first + STRETCH_FRAMES, source.stop))
        bus, window = original.window(slice(start, stop), overheard, rng)
        if rng.random() < 0.25:
            kind = NORMAL
            edit = benign_change(window, rng)
        else:
            edit = ATTACKS[kind](window, rng)
        added = np.sort(edit.added, order="time")[:MOST_ADDED]
        edit = replace(edit, added=added[added["time"] < clock[stop - 1]])
        yield Episode(kind, bus, edit)
        if len(edit.added) and timed and rng.random() < 0.5:
            yield Episode(NORMAL, bus, _crowded_out(window, edit.added))
        now = clock[stop - 1]


def _crowded_out(window: Window, added: np.ndarray) -> Edit:
    """On a real bus, genuine frames wait while the attacker's are sent."""
    times = np.append(window.frames["time"], added["time"])
    order = np.argsort(times, kind="stable")
    waits = np.empty(len(times))
    waits[order] = queued(times[order], FRAME_SECONDS) - times[order]
    frames = window.frames.copy()
    usual_waits = queued(frames["time"], FRAME_SECONDS) - frames["time"]
    delays = np.minimum(waits[: len(frames)] - usual_waits, 0.005)
    frames["time"] = np.minimum(np.maximum.accumulate(frames["time"] + delays), frames["time"][-1])
    return Edit(changed=frames[frames["time"] > window.frames["time"] + 1e-6])
