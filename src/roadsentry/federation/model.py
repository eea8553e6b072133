"""The detector that is trained together. All but its weights comes from the coordinator's data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roadsentry.federation.gradients import network_of, new_network, with_weights
from roadsentry.federation.privacy import Terms
from roadsentry.models.contract import Model
from roadsentry.pipeline.calibrating import calibrate
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.training import fit_uncalibrated
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.stored import StoredTransformer
from roadsentry.settings import Plan, Recipe, choose

RECIPE = "federated"
# Every weight gets noise, so the network is small. Chosen on NSL-KDD's validation part.
STEPS: list[dict[str, Any]] = [
    {"name": "one_hot"},
    {"name": "roadsentry.federation.scaling.LogsAndRanks"},
    {"name": "pca", "components": 40},
    {"name": "roadsentry.federation.scaling.Whiten"},
]
HIDDEN = (32,)


@dataclass(kw_only=True, eq=False, repr=False)
class InitialNetwork(Model):
    """The weights of the first round. The coordinator's rows give only the network's shape."""

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        return new_network([train.features.shape[1], *HIDDEN, len(self.classes_)], rng)


@dataclass(frozen=True)
class Start:
    """An untrained detector, and the coordinator's `features` that it was scaled to."""

    plan: Plan
    features: Features
    fitted: Fitted

    def finish(self, weights: np.ndarray, terms: Terms | None = None) -> Fitted:
        """The detector with these weights, and a threshold from the coordinator's data."""
        detector = self.fitted.detector
        detector = replace(detector, scorer=with_weights(network_of(detector), weights))
        if terms:
            unit = "row of features" if detector.profile.uses_context else "record"
            guarantee = {"epsilon": terms.epsilon, "delta": terms.delta, "protects": unit}
            detector.about = detector.about | guarantee
        fitted = Fitted(detector, self.fitted.facts, [])
        return calibrate(self.plan, self.features, fitted, first_stage=False)


def choose_features(plan: Plan, asked: str | None) -> str:
    """The features that are asked for, or else any that keep the guarantee for one record."""
    profiles = plan.domain.profiles
    safe = (name for name, profile in profiles.items() if not profile.uses_context)
    name = asked or next(safe, "default")
    choose(profiles, name, "--features")
    return name


def make_start(plan: Plan, data: DataSet, kind: str) -> Start:
    """It is not calibrated. `Start.finish` does that, once there are weights."""
    features = extract_features(plan, data, kind)
    recipe = Recipe(features=kind, steps=STEPS, model={"name": f"{__name__}.InitialNetwork"})
    fitted = fit_uncalibrated(
        plan.model_copy(update={"recipes": {RECIPE: recipe}}), features, RECIPE
    )
    # Sites load this detector, so it holds arrays and names no class.
    fitted.detector.transforms = [
        step.estimator.arrays_ if isinstance(step, StoredTransformer) else step
        for step in fitted.detector.transforms
    ]
    fitted.detector.about["format"] = data.format  # in which the sites read their files
    return Start(plan, features, fitted)
