"""From a fitted detector to a tested bundle."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.atomic import replacing
from roadsentry.detection.bundle import bundle_hash, load_bundle, save_bundle
from roadsentry.detection.detector import Detector
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.held_out import FOLDS
from roadsentry.evaluation.scores import Scores
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.pipeline.evaluator import ScoredPart, score_part
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.held_out_scores import Unseen, attacks_found
from roadsentry.pipeline.results import BUNDLE, COSTS, LIBRARIES, RESULT, settings_of
from roadsentry.settings import Plan


def save_result(
    folder: Path,
    plan: Plan,
    recipe: str,
    data: DataSet,
    fitted: Fitted,
    *,
    folds: list[Scores | None],
    unseen: dict[str, Scores | None],
) -> None:
    """Write the bundle, read it back, and score what was read."""
    about = {"dataset": plan.name, "recipe": recipe, **data.origin}
    with replacing(folder) as draft:
        save_bundle(replace(fitted.detector, about=fitted.detector.about | about), draft / BUNDLE)
        detector = load_bundle(draft / BUNDLE)
        selection, test = _score(detector, fitted.detector.profile, data, plan)
        selection.scores["broken_marks"] = data.broken_marks(detector)
        notes = [
            *data.copy_notes,
            *fitted.notes,
            *_sampling_notes(plan, data),
            *_not_held_out(fitted.detector.profile, plan),
        ]
        result = {
            **fitted.facts,
            **detector.about,
            "bundle": bundle_hash(draft / BUNDLE),
            "bytes": sum(file.stat().st_size for file in (draft / BUNDLE).iterdir()),
            "work": detector.work,
            "marks": {mark.id: mark.label for mark in data.marks},
            "settings": settings_of(plan, recipe),
            "versions": {library: version(library) for library in LIBRARIES},
            "notes": list(dict.fromkeys(notes)),
            "folds": [fold for fold in folds if fold],
            "unseen_attacks": {attack: scores for attack, scores in unseen.items() if scores},
            "selection": selection.scores,
            "test": test.scores,
        }
        (draft / RESULT).write_text(json.dumps(result, indent=1))
        np.savez_compressed(draft / COSTS, costs=selection.costs, briers=selection.briers)


def _score(
    detector: Detector, learned: Profile, data: DataSet, plan: Plan
) -> tuple[ScoredPart, ScoredPart]:
    """On the selection part and the test part. The `learned` profile knows what it held out."""
    records = data.records
    is_vehicle = plan.holds_out_stretches(learned)
    unseen = Unseen.of(detector, learned.held_out(), plan) if is_vehicle else None
    selection = score_part(detector, records, "selection", plan, unseen)
    test = score_part(detector, records, "test", plan, None if data.has_test_files else unseen)
    test.scores["from_test_files"] = data.has_test_files
    test.scores["recorded_attacks"] = data.has_test_files and bool(test.scores["episodes"])
    if is_vehicle and data.has_test_files and not test.scores["episodes"]:
        files = [(detector.profile, records.filter(pl.col("part") == "test"))]
        test.scores.update(attacks_found(detector, files, plan.domain, plan.seed))
    return selection, test


def _not_held_out(learned: Profile, plan: Plan) -> list[str]:
    if not plan.holds_out_stretches(learned) or len(learned.held_out()) >= FOLDS:
        return []
    return [
        f"Only {len(learned.held_out())} of {FOLDS} stretches could be held out. The verdicts on "
        "the others come from a profile that learned them. Add ordinary traffic of each bus."
    ]


def _sampling_notes(plan: Plan, data: DataSet) -> list[str]:
    folds, rows = plan.training.folds, plan.training.fold_rows
    available = data.records.select(usable("train").sum()).item()
    if not folds or available * (folds - 1) / folds <= rows:
        return []
    return [f"Each fold learned from {rows:,} rows, so it scores lower than the full model may."]
