"""A data set's rules and mutes, applied to results that were trained without them.

The models and the scores of their folds stay. The profile is learned under the rules, and then each
detector is calibrated, bundled and scored again.
"""

from pathlib import Path

from roadsentry.detection.bundle import load_bundle
from roadsentry.pipeline.bundling import save_result
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.results import BUNDLE, RESULT, load_result
from roadsentry.pipeline.training import recalibrate, with_validation_scores
from roadsentry.settings import Plan


def rebundle_with_rules(
    plan: Plan, data: DataSet, trained: dict[str, Path], out: dict[str, Path]
) -> None:
    """Write the folders `out` from the `trained` ones. Both are by recipe."""
    features: dict[str, Features] = {}
    for recipe, folder in out.items():
        kind = plan.recipes[recipe].features
        if kind not in features:
            features[kind] = extract_features(plan, data, kind)
        result = load_result(trained[recipe] / RESULT)
        facts = result | {"trained_bundle": result["bundle"]}  # which `prune` keeps in the cache
        fitted = Fitted(load_bundle(trained[recipe] / BUNDLE), facts, notes=result["notes"])
        fitted = recalibrate(plan, features[kind], fitted, recipe)
        save_result(
            folder,
            plan,
            recipe,
            data,
            with_validation_scores(fitted, features[kind]),
            folds=result["folds"],
            unseen=result["unseen_attacks"],
        )
