"""The same fitted trees in our engine and in its peers, on one thread, on the CICIDS2017 pool."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.inputs import POOL
from benchmarks.measure import WORK, fastest, header, real, row
from benchmarks.peers.runtimes import RUNTIMES, Predict, prepare
from roadsentry.detection.detector import attack_scores
from roadsentry.evaluation.calibration import cheapest
from roadsentry.models import DFSENet
from roadsentry.models.boosted import from_lightgbm, from_xgboost
from roadsentry.models.forest import from_forest
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import load_data
from roadsentry.scoring.composites import Layers, Mean, widen

SINGLE_ROWS = 200


def main() -> None:
    plan, data = load_data([real(POOL)])
    features = extract_features(plan, data, "default")
    train, validation, held_out = (
        np.nan_to_num(part.features)
        for part in (features.train, features.validation, features.held_out)
    )
    labels = features.train.labels
    rows = np.vstack([validation, held_out])
    header("Model", "Verdict by", "Runtime", "Rows a second", "One row", "Labels unlike ours")

    forest = RandomForestClassifier(100, random_state=0).fit(train, labels)
    ours, peers = from_forest(forest), _peers(forest, train, "forest")
    compare("forest", ours.likeliest, peers, rows, by="majority", decide=_likeliest)
    scores = attack_scores(ours.probabilities(validation))
    threshold = cheapest(
        scores, features.validation.labels > 0, 2, plan.domain.defaults.false_alarm_ceiling
    )
    decide = partial(_at_threshold, threshold)
    by = f"threshold {threshold:.2f}"
    compare(
        "forest", lambda x: decide(ours.settle(x, threshold)), peers, rows, by=by, decide=decide
    )

    boosted = LGBMClassifier(n_estimators=150, reg_lambda=1, min_child_weight=1, verbose=-1)
    boosted.fit(train, labels)
    peers = _peers(boosted, train, "boosted")
    trees = from_lightgbm(boosted.booster_)
    compare("LightGBM", trees.likeliest, peers, rows, by="likeliest", decide=_likeliest)

    layers, peers = _dfsenet(train[:10_000], labels[:10_000])
    compare("DFSENet", layers.likeliest, peers, rows, by="likeliest", decide=_likeliest)


def compare(
    model: str,
    ours: Predict,
    peers: dict[str, Predict],
    rows: np.ndarray,
    *,
    by: str,
    decide: Predict,
) -> None:
    """`ours` gives labels. The peers give probabilities, from which `decide` makes labels."""
    runtimes = {"Roadsentry": ours}
    for name, predict in peers.items():
        runtimes[name] = lambda rows, predict=predict: decide(predict(rows))
    singles = np.split(rows[:SINGLE_ROWS], SINGLE_ROWS)
    for name, label in runtimes.items():
        batch = len(rows) / fastest(partial(label, rows))
        single = fastest(lambda label=label: list(map(label, singles)), 2) / SINGLE_ROWS * 1e6
        row(
            model, by, name, f"{batch:,.0f}", f"{single:,.1f} µs", (label(rows) != ours(rows)).sum()
        )


def _peers(model: Any, rows: np.ndarray, name: str) -> dict[str, Predict]:
    return {runtime: prepare(runtime, model, rows, WORK / "engine" / name) for runtime in RUNTIMES}


def _dfsenet(train: np.ndarray, labels: np.ndarray) -> tuple[Layers, dict[str, Predict]]:
    """Two layers of the recipe's sizes. The peers run each member, in the same stacking code."""
    size = DFSENet()
    boosting = {"n_estimators": size.rounds, "learning_rate": 0.3, "reg_lambda": 1}
    learners: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
        (partial(RandomForestClassifier, size.trees, random_state=0), from_forest),
        (partial(ExtraTreesClassifier, size.trees, random_state=0), from_forest),
        (
            partial(XGBClassifier, max_leaves=24, base_score=0.5, **boosting),
            lambda model: from_xgboost(model.get_booster()),
        ),
        (
            partial(LGBMClassifier, num_leaves=24, min_child_weight=1, verbose=-1, **boosting),
            lambda model: from_lightgbm(model.booster_),
        ),
    ]
    stacks: dict[str, list[Any]] = {name: [] for name in ("ours", *RUNTIMES)}
    outputs: list[np.ndarray] = []
    folds = np.argsort(np.argsort(labels, kind="stable")) % size.folds
    for depth in range(2):
        inputs = widen(train, outputs)
        outputs = []
        for stack in stacks.values():
            stack.append([Mean([], [1 / size.folds] * size.folds) for _ in learners])
        for kind, (make, convert) in enumerate(learners):
            outputs.append(np.zeros((len(train), labels.max() + 1)))
            for fold in range(size.folds):
                model = make().fit(inputs[folds != fold], labels[folds != fold])
                outputs[-1][folds == fold] = model.predict_proba(inputs[folds == fold])
                stacks["ours"][-1][kind].members.append(convert(model))
                for name, predict in _peers(model, inputs, f"layer-{depth}-{kind}-{fold}").items():
                    stacks[name][-1][kind].members.append(SimpleNamespace(probabilities=predict))
    ours = Layers(stacks.pop("ours"))
    return ours, {name: Layers(stack).probabilities for name, stack in stacks.items()}


def _likeliest(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(axis=1)


def _at_threshold(threshold: float, probabilities: np.ndarray) -> np.ndarray:
    return (probabilities[:, 1:].argmax(axis=1) + 1) * (probabilities[:, 0] <= 1 - threshold)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
