"""DFSENet: layers of tree ensembles, grown for as long as they help."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from roadsentry.models.boosted import Boosted
from roadsentry.models.contract import Model
from roadsentry.models.forest import Forest
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.composites import Layers, Mean, widen
from roadsentry.scoring.contract import Scorer

Learner = Literal["forest", "extra_trees", "xgboost", "lightgbm"]


@dataclass(kw_only=True, eq=False, repr=False)
class DFSENet(Model):
    """Layers of tree ensembles, each of which also sees the probabilities of the layer before.

    A layer is added while macro recall on the validation rows rises by more than `gain`.

    Each learner is fitted once for each fold, with `trees` trees or `rounds` rounds, and the next
    layer gets its out-of-fold probabilities. The `balancers` (a recipe's last balancing steps)
    run inside each fold, so no synthetic row is ever held out, nor made from a held-out row.

    Parameters
    ----------
    learners
        The ensembles in each layer.
    folds
        The number of folds in which each learner is fitted.
    depth
        The most layers.
    gain
        The rise in macro recall that a further layer must bring.
    trees
        The size of each forest.
    rounds
        The rounds of each boosted learner.
    most_rows
        The layers learn from at most this many rows.
    """

    learners: tuple[Learner, ...] = ("forest", "extra_trees", "xgboost", "lightgbm")
    folds: Annotated[int, Field(ge=2)] = 5
    depth: PositiveInt = 4
    gain: NonNegativeFloat = 0.002
    trees: PositiveInt = 20
    rounds: PositiveInt = 40
    most_rows: PositiveInt = 50_000

    balances_in_folds: ClassVar[bool] = True

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Layers:
        if len(train) > self.most_rows:
            self.notes_.append(
                f"The layers learned from {self.most_rows:,} of {len(train):,} rows."
            )
            train = train.capped(self.most_rows, rng)
        folds = self._assign_folds(train, rng)
        layers: list[list[Scorer]] = []
        recalls: list[float] = []
        outputs: list[np.ndarray] = []
        for _ in range(self.depth):
            inputs = replace(train, features=widen(train.features, outputs))
            layer, outputs = self._fit_layer(inputs, folds, rng)
            if validation:
                probabilities = Layers([*layers, layer]).probabilities(validation.features)
                recalls.append(_macro_recall(validation.labels, probabilities))
            else:
                recalls.append(_macro_recall(train.labels, np.mean(outputs, axis=0)))
            layers.append(layer)
            if len(recalls) > 1 and recalls[-1] <= recalls[-2] + self.gain:
                layers.pop()
                break
        self.history_["macro recall by depth"] = recalls
        return Layers(layers)

    def _assign_folds(self, train: Sample, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold: a class's units take turns, and a class in one fold gets -1."""
        units = np.arange(len(train)) if train.units is None else train.units
        _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
        order = np.lexsort([rng.random(len(first)), train.labels[first]])
        folds = (np.argsort(order) % self.folds)[unit_of_row]
        for label in np.unique(train.labels):
            if np.ptp(folds[train.labels == label]) == 0:
                folds[train.labels == label] = -1
        return folds

    def _fit_layer(
        self, train: Sample, folds: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[Scorer], list[np.ndarray]]:
        members: list[list[Scorer]] = [[] for _ in self.learners]
        outputs = [np.zeros((len(train), train.labels.max() + 1)) for _ in self.learners]
        for fold in range(self.folds):
            rows = self._balanced(train.take(folds != fold))
            held_out = (folds == fold) | (folds < 0)
            for name, scorers, output in zip(self.learners, members, outputs, strict=True):
                learner = self._learner(name, seed=int(rng.integers(2**31)))
                scorers.append(learner.fit(rows.features, rows.labels, rows.weights).scorer_)
                output[held_out] = scorers[-1].probabilities(train.features[held_out])
        return [Mean(scorers, [1 / self.folds] * self.folds) for scorers in members], outputs

    def _learner(self, name: Learner, seed: int) -> Model:
        common: dict[str, Any] = {"random_state": seed, "n_jobs": self.n_jobs}
        if name in ("forest", "extra_trees"):
            return Forest(trees=self.trees, extra=name == "extra_trees", **common)
        return Boosted(
            library=name, rounds=self.rounds, learning_rate=0.3, leaves=24, bins=63, l2=1, **common
        )


def _macro_recall(labels: np.ndarray, probabilities: np.ndarray) -> float:
    right = probabilities.argmax(axis=1) == labels
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))
