"""Judging a large chunk on every core. The compiled loops let go of Python's lock."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.tracker import Tracker

# With fewer rows, handing them to a thread costs about as much as it saves.
LEAST_ROWS = 4096
# A tracker's own cost for a call is a twentieth of that for so many records.
SLICE_RECORDS = 20_000
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(max(CORES - 1, 1))  # one core is the tracker's


class Judged(NamedTuple):
    """`features` are those of the flagged records alone."""

    verdicts: Verdicts
    features: np.ndarray
    findings: list[Finding]


def judge_on_all_cores(
    detector: Detector,
    tracker: Tracker,
    records: pl.DataFrame,
    victims: np.ndarray | None,
    judged: np.ndarray | None = None,
) -> Judged:
    """A tracker takes its records in turn, so one slice is scored while it works on the next.

    If only some records are to be `judged`, the others are normal.
    """

    def score(features: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hit = None if victims is None else victims[start : start + len(features)]
        if judged is None:
            codes, scores = detector.judge(features, hit)
        else:
            codes, scores = np.zeros(len(features), np.uint16), np.zeros(len(features))
            if len(rows := np.flatnonzero(judged[start : start + len(features)])):
                own = None if hit is None else hit[rows]
                codes[rows], scores[rows] = detector.judge(features[rows], own)
        return codes, scores, features[codes.nonzero()]

    if len(records) < 2 * LEAST_ROWS:
        codes, scores, flagged = score(tracker.update(records), 0)
        return Judged(Verdicts(codes, scores), flagged, tracker.findings())
    # A tracker may sort what it is given, so records that are out of order stay together.
    slices = max(len(records) // SLICE_RECORDS, 1) if records["time"].is_sorted() else 1
    start, scoring, findings = 0, [], list[Finding]()
    for piece in records.iter_slices(-(-len(records) // slices)):
        features = tracker.update(piece)
        findings += (found._replace(row=found.row + start) for found in tracker.findings())
        for share in np.array_split(features, min(CORES, max(len(piece) // LEAST_ROWS, 1))):
            task = partial(score, share, start)
            scoring.append((task, _threads.submit(task)))
            start += len(share)
    # This thread has no more to track, and takes from the end what the others have not begun.
    taken = {future: task() for task, future in reversed(scoring) if future.cancel()}
    results = [taken.get(future) or future.result() for _, future in scoring]
    codes, scores, flagged = map(np.concatenate, zip(*results, strict=True))
    return Judged(Verdicts(codes, scores), flagged, findings)
