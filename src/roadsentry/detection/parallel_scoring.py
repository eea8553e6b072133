"""Scoring a large chunk on every core. The compiled loops let go of Python's lock."""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.tracker import Tracker

# With fewer rows, handing them to a thread costs about as much as it saves.
LEAST_ROWS = 4096
# At this many records, a tracker's fixed cost for a call is a twentieth of its work.
SLICE_RECORDS = 20_000
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(max(CORES - 1, 1))  # one core is the tracker's


# The codes and scores of some rows, and the features of those that are flagged.
Share = tuple[np.ndarray, np.ndarray, np.ndarray]


class Scored(NamedTuple):
    verdicts: Verdicts
    flagged_features: np.ndarray
    findings: list[Finding]


def score_on_all_cores(
    detector: Detector,
    tracker: Tracker,
    records: pl.DataFrame,
    victims: np.ndarray | None,
    wanted: np.ndarray | None = None,
) -> Scored:
    """A tracker takes its records in turn, so one slice is scored while it works on the next.

    If verdicts are `wanted` for only some records, the others are normal.
    """

    def score(features: np.ndarray, start: int) -> Share:
        rows = slice(start, start + len(features))
        their_victims = None if victims is None else victims[rows]
        if wanted is None:
            codes, scores = detector.judge(features, their_victims)
        else:
            codes, scores = _judge_some(detector, features, their_victims, wanted[rows])
        return codes, scores, features[codes.nonzero()]

    if len(records) < 2 * LEAST_ROWS:
        codes, scores, flagged_features = score(tracker.update(records), start=0)
        return Scored(Verdicts(codes, scores), flagged_features, tracker.findings())
    start = 0
    tasks: dict[Future[Share], Callable[[], Share]] = {}
    findings: list[Finding] = []
    for piece in records.iter_slices(_slice_length(records)):
        features = tracker.update(piece)
        findings += (finding._replace(row=finding.row + start) for finding in tracker.findings())
        for share in np.array_split(features, min(CORES, max(len(piece) // LEAST_ROWS, 1))):
            task = partial(score, share, start)
            tasks[_threads.submit(task)] = task
            start += len(share)
    codes, scores, flagged_features = map(np.concatenate, zip(*_finish(tasks), strict=True))
    return Scored(Verdicts(codes, scores), flagged_features, findings)


def _judge_some(
    detector: Detector, features: np.ndarray, victims: np.ndarray | None, wanted: np.ndarray
) -> Verdicts:
    codes, scores = np.zeros(len(features), np.uint16), np.zeros(len(features))
    rows = np.flatnonzero(wanted)
    if len(rows):
        their_victims = None if victims is None else victims[rows]
        codes[rows], scores[rows] = detector.judge(features[rows], their_victims)
    return Verdicts(codes, scores)


def _slice_length(records: pl.DataFrame) -> int:
    """A tracker may sort what it is given, so records that are out of order stay together."""
    slices = max(len(records) // SLICE_RECORDS, 1) if records["time"].is_sorted() else 1
    return math.ceil(len(records) / slices)


def _finish(tasks: dict[Future[Share], Callable[[], Share]]) -> list[Share]:
    """This thread has no more to track, so it takes from the end what the others have not begun."""
    done_here = {future: tasks[future]() for future in reversed(tasks) if future.cancel()}
    return [done_here[future] if future in done_here else future.result() for future in tasks]
