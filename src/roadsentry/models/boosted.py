"""Gradient-boosted trees, on LightGBM or XGBoost."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import lightgbm
import numpy as np
import xgboost
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from roadsentry.models.contract import Model, checked
from roadsentry.models.forest import Forest
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.composites import Mean
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.trees import BoostedTrees, Tree, join, node_order

FOREST_SHARE = 0.3
USUAL_BINS = 255  # LightGBM's default


@dataclass(kw_only=True, eq=False, repr=False)
class Boosted(Model):
    """Gradient-boosted trees.

    Without `l2`, LightGBM diverges where classes are rare. With `forest_trees`, a random forest
    has a small say: its few dissenting trees rank attacks that nobody labelled above plainly
    normal records, which matters at a low threshold.

    Parameters
    ----------
    library
        The library that fits the trees.
    rounds
        The most rounds of boosting.
    patience
        Training stops after this many rounds without a better validation loss.
    learning_rate
        The weight of each new tree.
    leaves
        The most leaves of a tree.
    leaf_rows
        The fewest rows in a leaf. XGBoost does not use it.
    bins
        The most bins that each feature's values are sorted into. LightGBM gets fewer for a small
        file.
    feature_share
        The share of the features that a tree may use.
    l2
        The L2 penalty on the leaves' values.
    forest_trees
        The size of a random forest that is mixed in. A false-alarm budget adds one unless this is
        set.
    """

    library: Literal["lightgbm", "xgboost"] = "lightgbm"
    rounds: PositiveInt = 400
    patience: PositiveInt = 25
    learning_rate: PositiveFloat = 0.1
    leaves: Annotated[int, Field(ge=2)] = 31
    leaf_rows: PositiveInt = 10
    bins: Annotated[int, Field(ge=2)] = 1023
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.4
    l2: NonNegativeFloat = 0.5
    forest_trees: NonNegativeInt = 0

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        fit = self._fit_lightgbm if self.library == "lightgbm" else self._fit_xgboost
        watched = {"validation loss": validation} if validation else {}
        boosted = fit(train, watched, int(train.labels.max()) + 1)
        if not self.forest_trees:
            return boosted
        forest = Forest(trees=self.forest_trees, random_state=self.random_state, n_jobs=self.n_jobs)
        forest.fit(train.features, train.labels, train.weights)
        return Mean([boosted, forest.scorer_], [1 - FOREST_SHARE, FOREST_SHARE])

    def _bins_for(self, rows: int) -> int:
        """No more than leaves would fit, unless that is under LightGBM's own default.

        On 5,000 flows of three public data sets, more bins were slower and no more accurate.
        """
        return min(self.bins, max(rows // self.leaf_rows, USUAL_BINS))

    def _lightgbm_settings(self, rows: int, classes: int, *, stops_early: bool) -> dict[str, Any]:
        return {
            "objective": "binary" if classes == 2 else "multiclass",
            "num_class": 1 if classes == 2 else classes,
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.leaf_rows,
            "min_sum_hessian_in_leaf": 0.05,
            "max_delta_step": 4.0,
            "max_bin": self._bins_for(rows),
            "feature_fraction": self.feature_share,
            "lambda_l2": self.l2,
            "early_stopping_round": self.patience if stops_early else 0,
            "early_stopping_min_delta": 1e-6,
            "feature_pre_filter": False,
            "use_missing": False,
            "deterministic": True,
            "force_col_wise": True,
            "seed": self.random_state,
            "num_threads": self.n_jobs,
            "verbosity": -1,
        }

    def _fit_lightgbm(
        self, train: Sample, watched: dict[str, Sample], classes: int
    ) -> BoostedTrees:
        rows = lightgbm.Dataset(train.features, train.labels, weight=train.weights)
        curves: dict[str, dict[str, list[Any]]] = {}
        booster = lightgbm.train(
            self._lightgbm_settings(len(train), classes, stops_early=bool(watched)),
            rows,
            self.rounds,
            [rows.create_valid(held.features, held.labels) for held in watched.values()],
            list(watched),
            callbacks=[lightgbm.record_evaluation(curves)],
        )
        self._record(curves)
        self.importances_ = booster.feature_importance("gain")

        def trained(probe: np.ndarray) -> np.ndarray:
            return _both_classes(booster.predict(probe, num_threads=self.n_jobs))

        return checked(from_lightgbm(booster), trained, train.features)

    def _fit_xgboost(self, train: Sample, watched: dict[str, Sample], classes: int) -> BoostedTrees:
        settings = {
            "objective": "binary:logistic" if classes == 2 else "multi:softprob",
            "num_class": 1 if classes == 2 else classes,
            "base_score": 0.5,
            "eta": self.learning_rate,
            "max_leaves": self.leaves,
            "max_bin": self.bins,
            "colsample_bytree": self.feature_share,
            "lambda": self.l2,
            "seed": self.random_state,
            "nthread": self.n_jobs,
        }

        def matrix(sample: Sample) -> Any:
            return xgboost.DMatrix(
                sample.features, sample.labels, weight=sample.weights, nthread=self.n_jobs
            )

        curves: dict[str, Any] = {}
        booster = xgboost.train(
            settings,
            matrix(train),
            self.rounds,
            evals=[(matrix(held), name.replace(" ", "_")) for name, held in watched.items()],
            early_stopping_rounds=self.patience if watched else None,
            evals_result=curves,
            verbose_eval=False,
        )
        self._record(curves)
        best = booster[: booster.best_iteration + 1] if watched else booster

        def trained(probe: np.ndarray) -> np.ndarray:
            return _both_classes(best.inplace_predict(probe))

        return checked(from_xgboost(best), trained, train.features)

    def _record(self, curves: dict[str, dict[str, list[Any]]]) -> None:
        for name, metrics in curves.items():
            losses = next(iter(metrics.values()))
            self.history_[name.replace("_", " ")] = [float(loss) for loss in losses]


def from_lightgbm(booster: Any) -> BoostedTrees:
    """Reads the text form, which is many times quicker to get than `dump_model`."""
    trees = []
    for text in booster.model_to_string().split("\nTree=")[1:]:
        fields = dict(line.split("=") for line in text.split("\n\n")[0].splitlines()[1:])
        left, right, feature, threshold, values = (
            np.array(fields[key].split(), float)
            for key in ("left_child", "right_child", "split_feature", "threshold", "leaf_value")
        )
        # Splits come first; a child of -1 is the first leaf, -2 the second.
        left, right = (np.where(side < 0, len(feature) - 1 - side, side) for side in (left, right))
        trees.append(
            Tree(
                np.append(left, np.full(len(values), -1)).astype(int),
                right.astype(int),
                feature,
                threshold,
                np.append(np.zeros(len(feature)), values)[:, None],
                np.array(f"{fields['internal_count']} {fields['leaf_count']}".split(), float),
            )
        )
    return _boosted(trees, np.arange(len(trees)) % booster.num_model_per_iteration())


def from_xgboost(booster: Any) -> BoostedTrees:
    """Reads a booster whose `base_score` is 0.5."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = []
    for tree in model["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32)
        trees.append(
            Tree(
                np.array(tree["left_children"]),
                np.array(tree["right_children"]),
                np.array(tree["split_indices"]),
                np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost sends an equal value right
                conditions[:, None],
                np.array(tree["sum_hessian"]),  # which XGBoost's own explanations go by
            )
        )
    return _boosted(trees, np.array(model["tree_info"]))


def _boosted(trees: list[Tree], outputs: np.ndarray) -> BoostedTrees:
    """A single output is the logit of an attack, against a zero for normal."""
    classes = outputs if outputs.any() else outputs + 1
    counts = np.concatenate(
        [np.asarray(tree.counts, np.float32)[node_order(tree)] for tree in trees]
    )
    return BoostedTrees(*join(trees), classes.astype(np.uint16), counts)


def _both_classes(probabilities: Any) -> np.ndarray:
    return probabilities if probabilities.ndim == 2 else np.c_[1 - probabilities, probabilities]
