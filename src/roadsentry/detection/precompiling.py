"""Compiled loops are made or loaded on their first call, which no source should wait for."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import DOMAINS, get_domain, open_recordings
from roadsentry.scoring.trees import BoostedTrees, Tree, VotingTrees, join

SAMPLE_SEED = 0
SAMPLE_SCALE = 0.1


def warm_up(detector: Detector) -> None:
    """Score two made-up records, through the whole model and as far as a reason."""
    inputs = detector.profile.inputs
    table = {name: [1.0, 2.0] if kind == "number" else ["01"] * 2 for name, kind in inputs.items()}
    records = get_domain(detector.domain).reader.from_table(pl.DataFrame(table))
    Watch(detector, "", lambda incident: None).feed(records)
    tracker = detector.profile.tracker()
    features = tracker.update(records)
    detector.probabilities(features)
    tracker.explain(records, features)


def compile_for(detector: Detector) -> None:
    """Compile what it runs, and the readers of its domain."""
    warm_up(detector)
    get_domain(detector.domain).reader.compile_readers()


def compile_all() -> None:
    """Compile what any detector runs, by learning each profile from a simulated sample."""
    for domain in map(get_domain, DOMAINS):
        domain.reader.compile_readers()
        with tempfile.TemporaryDirectory() as folder:
            domain.simulate(Path(folder), SAMPLE_SEED, SAMPLE_SCALE)
            records = open_recordings([folder])[0].whole()
        records = records.with_columns(recording=0, unit=0, injected=False, context_only=False)
        for kind in domain.profiles.values():
            tracker = kind.learn(records, domain.options()).tracker()
            for chunk in records, records.tail(1):
                tracker.explain(chunk, tracker.update(chunk))
    none = np.array([-1])
    leaf = join([Tree(none, none, none, np.zeros(1), np.ones((1, 1)))])
    for trees in VotingTrees(*leaf), BoostedTrees(*leaf, np.zeros(1, np.uint16)):
        trees.probabilities(np.zeros((1, 1)))
