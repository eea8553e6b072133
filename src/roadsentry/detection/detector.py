"""From features to verdicts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.components import Component
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.grouping import IncidentRule
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.novelty import Novelty
from roadsentry.scoring.transforms import Transform, apply_all, origins

# An attack that no known class gives this probability is not named after one.
LEAST_PROBABILITY_TO_NAME = 0.1

# Rows scored at once, so that one-hot columns and hidden layers stay in the processor's cache.
BATCH_ROWS = 16_384


class Verdicts(NamedTuple):
    """`codes` index `Detector.labels`. A score is the probability of an attack."""

    codes: np.ndarray
    scores: np.ndarray


@dataclass
class KnownAttacks(Component, kind="known_attacks"):
    """The range of each feature in each class, and how many features a member may have outside."""

    low: np.ndarray
    high: np.ndarray
    allowed: np.ndarray

    def fits(self, classes: int, width: int) -> bool:
        ranges = self.low.shape == self.high.shape == (classes, width)
        return ranges and self.allowed.shape == (classes,)

    def outside(self, features: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return ((features < self.low[codes]) | (features > self.high[codes])).sum(axis=1)


@dataclass
class Victims(Component, kind="victims"):
    """The share of each attack class's training records that hit each of the sorted `keys`.

    Spoofed gears and spoofed revolutions differ only in their id. It helps to name an attack and
    never to find one, or an attack on any other id would pass.
    """

    keys: np.ndarray
    shares: np.ndarray

    def weigh(self, attacks: np.ndarray, victims: np.ndarray) -> np.ndarray:
        rows = np.minimum(self.keys.searchsorted(victims), len(self.keys) - 1)
        shares = self.shares[rows] * (self.keys[rows] == victims)[:, None]
        # The floors let a class that never hit this victim lose even when the model is sure of it.
        return (attacks + 5e-3) * (shares + 1e-4)


@dataclass
class FirstStage(Component, kind="first_stage"):
    """A few small trees. Records that they score under `cut` are normal without more ado."""

    scorer: Scorer
    cut: float
    cleared_share: float


@dataclass
class NoveltyStage(Component, kind="novelty_stage"):
    """Prepared records that it scores from `cut` up are attacks, if only of no known class."""

    scorer: Novelty
    cut: float


@dataclass
class Detector(Component, kind="detector"):
    """`about` says where it came from: data set, recipe, class level, simulated, injected.

    `mutes` are as `mutes.spell` writes them. `bundle` is the hash of the bundle that it was loaded
    from, and `version` its number in the registry. The default `incident_rule` is its domain's.
    """

    domain: str
    classes: list[str]
    profile: Profile
    transforms: list[Transform]
    scorer: Scorer
    threshold: float = 0.5
    known_attacks: KnownAttacks | None = None
    victims: Victims | None = None
    first_stage: FirstStage | None = None
    about: dict[str, Any] = field(default_factory=dict)
    mutes: list[str] = field(default_factory=list)
    novelty: NoveltyStage | None = None
    incident_rule: IncidentRule = None  # type: ignore[assignment]
    bundle: str | None = None
    version: int | None = None

    def __post_init__(self) -> None:
        """A model that only knows injected attacks gives verdicts, and leaves alerts to checks."""
        if self.incident_rule is None:
            rule = get_domain(self.domain).grouping.rule
            only_verdicts = self.profile.checks and self.about.get("injected")
            least = None if only_verdicts else self.profile.least_records or rule.least_records
            self.incident_rule = replace(rule, least_records=least)

    def bundled_fields(self) -> dict[str, Any]:
        fields = super().bundled_fields()
        return {name: fields[name] for name in fields if name not in ("bundle", "version")}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """How an alert names it."""
        return {"name": self.about.get("dataset"), "version": self.version, "hash": self.bundle}

    def __repr__(self) -> str:
        made = "".join(
            f", {key}={self.about[key]!r}" for key in ("dataset", "recipe") if key in self.about
        )
        return f"Detector(domain={self.domain!r}{made}, classes={len(self.classes)})"

    @cached_property
    def labels(self) -> list[str]:
        """Every verdict that it can give."""
        return list(dict.fromkeys([*self.classes, UNKNOWN, UNREADABLE]))

    @property
    def model_alerts(self) -> bool:
        return self.incident_rule.least_records is not None

    @property
    def work(self) -> float:
        if not (first := self.first_stage):
            return self.scorer.work + (self.novelty.scorer.work if self.novelty else 0)
        return first.scorer.work + (1 - first.cleared_share) * self.scorer.work

    def reading(self, options: ReadOptions | None = None) -> ReadOptions:
        """How its input is read: as its training files were, unless `options` say otherwise."""
        return (options or ReadOptions()).over(ReadOptions.remembered(self.about))

    def check(self) -> None:
        """Raise `ValueError` unless its components fit together."""
        probe = np.full((1, len(self.profile.names)), np.nan, np.float32)
        classes = len(self.classes)
        width = self.profile.for_model(probe).shape[1]
        if (
            self.probabilities(probe).shape != (1, classes)
            or self.judge(probe).scores.shape != (1,)
            or not 0 < self.threshold <= 1
            or (self.known_attacks and not self.known_attacks.fits(classes, width))
        ):
            raise ValueError("its model, classes and threshold do not fit together")

    def name(self, codes: np.ndarray) -> pl.Series:
        return self._names[codes]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """The whole model's, with no first stage and no early stop."""
        features = self.profile.for_model(features)
        prepared = (apply_all(self.transforms, features[batch]) for batch in _batches(features))
        return np.concatenate(list(map(self.scorer.probabilities, prepared)))

    def judge(self, features: np.ndarray, victims: np.ndarray | None = None) -> Verdicts:
        """`victims` are as `Grouping.victims` gives them. No model overrules a strong check."""
        verdicts = self._judge_by_model(self.profile.for_model(features), victims)
        if (column := self.profile.failed_check) is not None:
            rows = features[:, column].nonzero()[0]
            failed, flagged = features[rows, column] > 0, verdicts.codes[rows] > 0
            missed = rows[failed & ~flagged]
            verdicts.codes[missed] = self.labels.index(UNKNOWN)
            verdicts.scores[missed] = 1
            if not self.model_alerts:
                excused = rows[~failed]
                verdicts.codes[excused] = 0
                verdicts.scores[excused] = 0
        return verdicts

    def failed_checks(self, features: np.ndarray) -> np.ndarray:
        column = self.profile.failed_check
        return np.zeros(len(features), bool) if column is None else features[:, column] > 0

    def is_sure(self, verdicts: Verdicts, rows: np.ndarray) -> np.ndarray:
        """Which flagged rows stand alone. Novelty does only far beyond all ordinary traffic."""
        least = self.scorer.extreme if isinstance(self.scorer, Novelty) else 0
        return verdicts.scores[rows] >= least

    def explain(self, tracker: Tracker, records: pl.DataFrame, features: np.ndarray) -> Explanation:
        """Why these records were flagged."""
        scorer, width = self.scorer, features.shape[1]
        if not isinstance(scorer, Novelty) or (columns := origins(self.transforms, width)) is None:
            return tracker.explain(records, features)
        added = scorer.contributions(apply_all(self.transforms, features)).mean(axis=0)
        return tracker.explain(records, features, np.bincount(columns, added, width))

    def _judge_by_model(self, features: np.ndarray, victims: np.ndarray | None) -> Verdicts:
        if not (first := self.first_stage):
            return self._judge_in_full(features, victims)
        doubt = first.scorer.probabilities(features)[:, 1]
        verdicts = Verdicts(np.zeros(len(doubt), np.uint16), doubt / first.cut * self.threshold / 2)
        rows = np.flatnonzero(doubt >= first.cut)
        if len(rows):
            verdicts.codes[rows], verdicts.scores[rows] = self._judge_in_full(
                features[rows], _take(victims, rows)
            )
        return verdicts

    @cached_property
    def _names(self) -> pl.Series:
        return pl.Series("verdict", self.labels, pl.Enum(self.labels))

    def _judge_in_full(self, features: np.ndarray, victims: np.ndarray | None) -> Verdicts:
        judged = (
            self._judge_batch(features[batch], _take(victims, batch))
            for batch in _batches(features)
        )
        codes, scores = zip(*judged, strict=True)
        return Verdicts(np.concatenate(codes), np.concatenate(scores))

    def _judge_batch(self, features: np.ndarray, victims: np.ndarray | None) -> Verdicts:
        prepared = apply_all(self.transforms, features)
        probabilities = self.scorer.settle(prepared, self.threshold)
        scores = attack_scores(probabilities)
        codes = np.zeros(len(scores), np.uint16)
        flagged = np.flatnonzero(scores >= self.threshold)
        if len(flagged):
            attacks = weights = probabilities[flagged, 1:]
            if self.victims and victims is not None:
                weights = self.victims.weigh(attacks, victims[flagged])
            codes[flagged] = named = weights.argmax(axis=1) + 1
            if known := self.known_attacks:
                unlike = known.outside(features[flagged], named) > known.allowed[named]
                unlike |= attacks.max(axis=1) < LEAST_PROBABILITY_TO_NAME
                codes[flagged[unlike]] = self.labels.index(UNKNOWN)
        if self.novelty and not codes.all():
            passed = np.flatnonzero(codes == 0)
            novel = attack_scores(self.novelty.scorer.probabilities(prepared[passed]))
            rows = passed[novel >= self.novelty.cut]
            codes[rows] = self.labels.index(UNKNOWN)
            scores[rows] = self.threshold
        return Verdicts(codes, scores)


def attack_scores(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(1 - probabilities[:, 0], 0, 1, dtype=float)


def _batches(features: np.ndarray) -> list[slice]:
    return [
        slice(start, start + BATCH_ROWS) for start in range(0, max(len(features), 1), BATCH_ROWS)
    ]


def _take(victims: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if victims is None else victims[rows]
