"""Compiled loops load on their first call, which a live source should not have to wait for."""

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain


def warm_up(detector: Detector) -> None:
    """Score two made-up records, through the whole model and as far as a reason."""
    inputs = detector.profile.inputs
    table = {name: [1.0, 2.0] if kind == "number" else ["01"] * 2 for name, kind in inputs.items()}
    records = get_domain(detector.domain).from_table(pl.DataFrame(table))
    Watch(detector, "", lambda incident: None).feed(records)
    tracker = detector.profile.tracker()
    features = tracker.update(records)
    detector.probabilities(features)
    tracker.explain(records, features)
