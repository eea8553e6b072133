"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveInt
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from roadsentry.models.contract import Model, checked
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.trees import Tree, VotingTrees, join


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(Model):
    """A random forest.

    Parameters
    ----------
    trees
        The number of trees.
    depth
        The greatest depth of a tree. Null sets no limit.
    rows_per_tree
        Each tree draws at most this many rows. Null sets no limit.
    extra
        Grow extremely randomised trees.
    """

    trees: PositiveInt = 100
    depth: PositiveInt | None = None
    rows_per_tree: PositiveInt | None = None
    extra: bool = False

    def _fit(
        self, train: Sample, validation: Sample | None, rng: np.random.Generator
    ) -> VotingTrees:
        classifier = ExtraTreesClassifier if self.extra else RandomForestClassifier
        forest = classifier(
            self.trees, max_depth=self.depth, n_jobs=self.n_jobs, random_state=self.random_state
        )
        if self.rows_per_tree and len(train) > self.rows_per_tree:
            forest.set_params(bootstrap=True, max_samples=self.rows_per_tree)
            self.notes_.append(f"Each tree drew {self.rows_per_tree:,} of {len(train):,} rows.")
        forest.fit(train.features, train.labels, train.weights)
        self.importances_ = forest.feature_importances_
        return checked(from_forest(forest), forest.predict_proba, train.features)


def from_forest(forest: Any) -> VotingTrees:
    trees = [from_tree(member.tree_, member.tree_.value[:, 0]) for member in forest.estimators_]
    return VotingTrees(*join(trees))


def from_tree(tree: Any, values: np.ndarray) -> Tree:
    """The splits of a scikit-learn estimator's `tree_`, with a row of `values` for each node."""
    return Tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, values)
