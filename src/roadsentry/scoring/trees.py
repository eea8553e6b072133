"""One engine for all tree models: forests, extra trees, XGBoost and LightGBM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from roadsentry.scoring.contract import Scorer, softmax
from roadsentry.scoring.walk import NEVER, NODE, VOTE, sum_leaves


class Tree(NamedTuple):
    """A tree as libraries keep it: parents before children, and `left` negative at a leaf.

    A row goes right when its value is above the threshold. A leaf's row of `values` is added to
    the classes from `first_class` on.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray
    first_class: int = 0


@dataclass
class Trees(Scorer, kind="trees"):
    """Boosted trees add up to logits, starting from `bias`. Other trees vote."""

    nodes: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    first_classes: np.ndarray
    bias: np.ndarray
    boosted: bool

    def __post_init__(self) -> None:
        index, child = np.arange(len(self.nodes)), self.nodes["child"].astype(np.int64)
        leaf = (child == index) & (self.nodes["threshold"] == np.inf)
        if not (
            (self.nodes.dtype, self.values.dtype, self.bias.dtype) == (NODE, float, float)
            and (self.roots.dtype, self.first_classes.dtype) == (np.uint32, np.uint32)
            and (self.nodes.ndim, self.values.ndim, self.bias.ndim, self.roots.ndim) == (1, 2, 1, 1)
            and (leaf | (child > index) & (child + 1 < len(index))).all()
            and self.nodes["value"].max() < len(self.values)
            and self.roots.max() < len(index)
            and self.first_classes.shape == self.roots.shape
            and int(self.first_classes.max()) + self.values.shape[1] <= len(self.bias)
        ):
            raise ValueError("the trees' nodes do not fit together")

    @classmethod
    def join(cls, trees: Sequence[Tree], bias: np.ndarray, boosted: bool) -> Self:
        sizes = np.array([len(tree.left) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        laid = [_lay_out(tree, root) for tree, root in zip(trees, roots, strict=True)]
        nodes = np.concatenate([nodes for nodes, _ in laid])
        leaves = np.concatenate([values for _, values in laid])
        # A forest's pure leaves share a few rows, which then stay in the processor's cache.
        _, first, rows = np.unique(
            leaves.view(f"V{leaves.strides[0]}").ravel(), return_index=True, return_inverse=True
        )
        nodes["value"][nodes["child"] == np.arange(len(nodes))] = rows
        first_classes = np.array([tree.first_class for tree in trees], np.uint32)
        roots, bias = roots.astype(np.uint32), bias.astype(float)
        return cls(nodes, leaves[first], roots, first_classes, bias, boosted)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        sums = self._sums(features, NEVER)
        return softmax(sums) if self.boosted else sums

    def settle(self, features: np.ndarray, threshold: float) -> np.ndarray:
        return self.probabilities(features) if self.boosted else self._sums(features, threshold)

    def vote(self, features: np.ndarray) -> np.ndarray:
        """The likeliest class of each row."""
        return self._sums(features, NEVER if self.boosted else VOTE).argmax(axis=1)

    @property
    def work(self) -> float:
        sizes = np.diff(self.roots, append=len(self.nodes))
        return float(np.log2(sizes + 1).sum())

    @cached_property
    def _width(self) -> int:
        return int(self.nodes["feature"].max()) + 1

    def _sums(self, features: np.ndarray, stop: float) -> np.ndarray:
        if features.shape[1] < self._width:
            raise ValueError(f"the trees need {self._width} features, not {features.shape[1]}")
        return sum_leaves(
            np.ascontiguousarray(features, np.float32),
            self.nodes,
            self.values,
            self.roots,
            self.first_classes,
            self.bias,
            self.boosted,
            stop,
        )


def _lay_out(tree: Tree, root: int) -> tuple[np.ndarray, np.ndarray]:
    """The tree's nodes with siblings side by side, and its leaves' values in the same order."""
    splits = np.flatnonzero(tree.left >= 0)
    order = np.append(0, np.column_stack([tree.left[splits], tree.right[splits]]))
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
