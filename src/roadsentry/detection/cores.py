"""Scoring a large chunk on every core. The compiled loops let go of Python's lock."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from roadsentry.detection.detector import Detector, Verdicts

# With fewer rows, handing them to a thread costs about as much as it saves.
LEAST_ROWS = 4096
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_threads = ThreadPoolExecutor(CORES)


def judge_on_all_cores(
    detector: Detector, features: np.ndarray, victims: np.ndarray | None
) -> Verdicts:
    shares = min(CORES, len(features) // LEAST_ROWS)
    if shares < 2:
        return detector.judge(features, victims)
    hit = [None] * shares if victims is None else np.array_split(victims, shares)
    judged = _threads.map(detector.judge, np.array_split(features, shares), hit)
    return Verdicts(*map(np.concatenate, zip(*judged, strict=True)))
