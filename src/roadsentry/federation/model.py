"""The detector that is trained together. All but its weights comes from the coordinator's data."""

from dataclasses import dataclass, replace

import numpy as np

from roadsentry.federation.gradients import network_of, new_network, with_weights
from roadsentry.federation.privacy import WITHOUT_CONTEXT, Terms
from roadsentry.federation.scaling import LogsAndRanks, Whiten
from roadsentry.models.contract import Model
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.fitting import Fitted, calibrate, fit_model
from roadsentry.preparation.encoding import impute, one_hot
from roadsentry.preparation.sample import Sample
from roadsentry.preparation.scaling import PrincipalComponents
from roadsentry.preparation.steps import Prepared, fit_step
from roadsentry.scoring.contract import Scorer
from roadsentry.settings import Plan, choose

# Every weight gets noise, so the network is small. Chosen on NSL-KDD's validation part.
STEPS = (impute(), one_hot(), LogsAndRanks(), PrincipalComponents(40), Whiten())
HIDDEN = (32,)


@dataclass(kw_only=True, eq=False, repr=False)
class Untrained(Model):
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
            unit = "record" if detector.profile.kind in WITHOUT_CONTEXT else "row of features"
            guarantee = {"epsilon": terms.epsilon, "delta": terms.delta, "protects": unit}
            detector.about = detector.about | guarantee
        fitted = Fitted(detector, self.fitted.facts, [])
        return calibrate(self.plan, self.features, fitted, first_stage=False)


def choose_features(plan: Plan, asked: str | None) -> str:
    """Unless others are asked for, those that keep the guarantee for one record, if any do."""
    profiles = plan.domain.profiles
    safe = (name for name, profile in profiles.items() if profile.kind in WITHOUT_CONTEXT)
    name = asked or next(safe, "default")
    choose(profiles, name, "--features")
    return name


def make_start(plan: Plan, data: DataSet, kind: str) -> Start:
    features, rng = extract_features(plan, data, kind), np.random.default_rng(plan.seed)
    prepared = Prepared(features.train)
    for step in STEPS:
        prepared = (
            step.apply(prepared, rng) if hasattr(step, "apply") else fit_step(step, prepared, rng)
        )
    model = Untrained(random_state=plan.seed)
    return Start(plan, features, fit_model(plan, features, prepared, model))
