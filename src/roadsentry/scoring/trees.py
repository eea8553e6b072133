"""One engine for all tree models: forests, extra trees, XGBoost and LightGBM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.walk import NEVER, NODE, VOTE, Booster, average, boost


class Tree(NamedTuple):
    """A tree as libraries keep it: parents before children, and `left` negative at a leaf.

    A row goes right when its value is above the threshold. `values` has a row for each node,
    and `counts` the training rows that reached it.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray
    counts: np.ndarray | None = None


@dataclass
class Trees(Scorer):
    """Trees end to end in `nodes`, each from its entry in `roots`. Leaves index `values`."""

    nodes: np.ndarray
    values: np.ndarray
    roots: np.ndarray

    def __post_init__(self) -> None:
        index, child = np.arange(len(self.nodes)), self.nodes["child"].astype(np.int64)
        leaf = (child == index) & (self.nodes["threshold"] == np.inf)
        if not (
            (self.nodes.dtype, self.values.dtype, self.roots.dtype) == (NODE, float, np.uint32)
            and (self.nodes.ndim, self.values.ndim, self.roots.ndim) == (1, 2, 1)
            and self.values.size
            and (leaf | (child > index) & (child + 1 < len(index))).all()
            and self.nodes["value"].max() < len(self.values)
            and self.roots.max() < len(index)
        ):
            raise ValueError("the trees' nodes do not fit together")

    @cached_property
    def _width(self) -> int:
        return int(self.nodes["feature"].max()) + 1

    def _rows(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1] < self._width:
            raise ValueError(f"the trees need {self._width} features, not {features.shape[1]}")
        return as_compiled(features)


@dataclass
class VotingTrees(Trees, kind="voting_trees"):
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.settle(features, NEVER)

    def settle(self, features: np.ndarray, threshold: float) -> np.ndarray:
        return average(self._rows(features), self.nodes, self.values, self.roots, threshold)

    def likeliest(self, features: np.ndarray) -> np.ndarray:
        return self.settle(features, VOTE).argmax(axis=1)

    @property
    def work(self) -> float:
        return float(np.log2(np.diff(self.roots, append=len(self.nodes)) + 1).sum())


@dataclass
class BoostedTrees(Trees, kind="boosted_trees"):
    """Each tree adds to the logit of its entry in `tree_classes`.

    `counts` has the training rows that reached each node, from which verdicts are explained.
    """

    tree_classes: np.ndarray
    counts: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.tree_classes.dtype, self.tree_classes.shape) != (np.uint16, self.roots.shape):
            raise ValueError("the trees' classes do not fit them")
        if self.counts is not None and self.counts.shape != self.nodes.shape:
            raise ValueError("the trees' counts do not fit them")

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return boost(self._rows(features), self._booster, self._classes)

    @property
    def work(self) -> float:
        return len(self.roots) / 2 + len(self.nodes) / 100

    @cached_property
    def _booster(self) -> Booster:
        return Booster(self.nodes, self.values, self.roots, self.tree_classes)

    @cached_property
    def _classes(self) -> int:
        return int(self.tree_classes.max()) + 1


def as_compiled(features: np.ndarray) -> np.ndarray:
    """The rows as the one type of array that the loops are compiled for.

    `np.require` would do the same, and takes a good share of the time that one row does.
    """
    rows = np.ascontiguousarray(features, np.float32)
    return rows if rows.flags.writeable else rows.copy()


def join(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `nodes`, `values` and `roots` of `Trees`."""
    sizes = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    nodes, leaves = map(np.concatenate, zip(*map(_lay_out, trees, roots), strict=True))
    # A forest's pure leaves share a few rows, which then stay in the processor's cache.
    _, first, rows = np.unique(
        leaves.view(f"V{leaves.strides[0]}").ravel(), return_index=True, return_inverse=True
    )
    nodes["value"][nodes["child"] == np.arange(len(nodes))] = rows
    return nodes, leaves[first], roots.astype(np.uint32)


def node_order(tree: Tree) -> np.ndarray:
    """The tree's nodes in the order that `Trees.nodes` has, where siblings lie side by side."""
    splits = np.flatnonzero(tree.left >= 0)
    return np.append(0, np.column_stack([tree.left[splits], tree.right[splits]]))


def _lay_out(tree: Tree, root: int) -> tuple[np.ndarray, np.ndarray]:
    """The tree's nodes, and its leaves' values in the same order."""
    splits, order = np.flatnonzero(tree.left >= 0), node_order(tree)
    place = np.argsort(order)
    nodes = np.zeros(len(order), NODE)
    # A leaf leads to itself, so a row may take more steps than its path has.
    nodes["child"], nodes["threshold"] = root + np.arange(len(order)), np.inf
    nodes["child"][place[splits]] = root + place[tree.left[splits]]
    nodes["feature"][place[splits]] = tree.feature[splits]
    nodes["threshold"][place[splits]] = _round_down(tree.threshold[splits])
    return nodes, np.ascontiguousarray(tree.values[order[tree.left[order] < 0]], float)


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Narrow to float32 so that no float32 value changes sides."""
    with np.errstate(over="ignore"):
        narrow = thresholds.astype(np.float32)
    return np.where(narrow > thresholds, np.nextafter(narrow, np.float32(-np.inf)), narrow)
