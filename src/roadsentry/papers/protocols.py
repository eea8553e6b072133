"""From records to one round's rows, with or without the papers' leaks.

The leaks are made here and in `inputs`, and nowhere else in Roadsentry.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.labels import Level, to_classes
from roadsentry.errors import DataError
from roadsentry.evaluation.splitting import PART, assign_folds, split_units
from roadsentry.papers.design import PAPERS, AsPipeline, Folds, Holdout, Leak, Scheme, Study
from roadsentry.papers.inputs import identifiers, paper_inputs
from roadsentry.papers.material import Material
from roadsentry.pipeline.dataset import DataSet, split_data
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.preparation.balancing import is_balancer
from roadsentry.preparation.steps import Prepared, fit_step
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Data, Plan, Split

# `extract_features` holds out the selection part and never looks at the test part. So the rows
# that a round scores go by the name of the first.
SCORED = "selection"
ATTACK_FREE = (pl.col("label") == NORMAL).all().over("recording")


def leaks_in(study: Study, material: Material) -> tuple[Leak, ...]:
    """Those of the paper's leaks that these files allow."""
    records = material.data.records
    possible = {
        Leak.IDENTIFIERS: bool(identifiers(records, material.plan.data.domain)),
        Leak.CLEAN_FILES: records.select(ATTACK_FREE.any()).item(),
    }
    return tuple(leak for leak in study.leaks if possible.get(leak, True))


def pipeline_split(material: Material, number: int) -> DataSet:
    """The training pipeline's split under the `number`th seed."""
    return split_data(_seeded(material.plan, number), material.reads) if number else material.data


@dataclass(eq=False)
class Protocol:
    """One way to make rounds of one material. It keeps what the rounds and the entries share."""

    material: Material
    leaks: tuple[Leak, ...]
    scheme: Scheme
    level: Level
    features: str
    without: tuple[str, ...] = ()
    _round: tuple[int, Features] | None = field(default=None, repr=False)
    _early: dict[str, tuple[Features, Prepared]] = field(default_factory=dict, repr=False)

    def plan(self, number: int) -> Plan:
        """The papers' inputs are a table, whatever the traffic, and so belong to that domain."""
        plan = _seeded(self.material.plan, number)
        return plan.model_copy(update={"data": Data(domain="flow")} if self._is_papers else {})

    def rows(self, number: int, steps: list[Any]) -> tuple[Features, Prepared, list[Any]]:
        """A round's rows, its training rows as prepared so far, and the steps that remain."""
        if early := self._early_steps(steps):
            return *self._split_prepared(number, early), steps[len(early) :]
        if not self._round or self._round[0] != number:
            self._round = number, self._extract(self._split(number), number)
        return self._round[1], Prepared(self._round[1].train), steps

    def before_balancing(self, features: Features, steps: list[Any]) -> np.ndarray:
        early = self._early.get(repr(self._early_steps(steps)))
        labels = (
            early[0] if early and Leak.BALANCED_FIRST in self.leaks else features
        ).train.labels
        return np.bincount(labels, minlength=len(features.classes))

    @property
    def _is_papers(self) -> bool:
        return self.features == PAPERS

    @cached_property
    def _records(self) -> pl.DataFrame:
        material = self.material
        records = material.data.records
        if isinstance(self.scheme, Folds | Holdout):
            records = records.filter(~material.in_test_files)
        records = records.with_columns(
            label=to_classes(records["label"], material.plan.domain, self.level)
        )
        wanted = ~pl.col("label").is_in(self.without)
        if Leak.CLEAN_FILES in self.leaks:
            wanted &= ATTACK_FREE | (pl.col("label") != NORMAL)
        records = records.with_columns(pl.when(wanted).then("label"))
        if Leak.SHUFFLED in self.leaks:
            records = records.with_columns(unit=pl.int_range(pl.len(), dtype=pl.UInt64))
        return records

    @cached_property
    def _inputs(self) -> pl.DataFrame:
        return paper_inputs(self._records, self.material.plan.data.domain, self.leaks)

    def _split(self, number: int) -> pl.DataFrame:
        if isinstance(self.scheme, AsPipeline):
            swapped = pl.col("part").replace({"test": SCORED, SCORED: "test"})
            return pipeline_split(self.material, number).records.with_columns(swapped)
        plan = self.material.plan
        records = self._records.with_columns(part=self._parts(self._records, number))
        spare = Leak.SHUFFLED not in self.leaks and plan.domain.spare(records, plan.options)
        return records.with_columns(spare=spare)

    def _parts(self, records: pl.DataFrame, number: int) -> pl.Series:
        scheme, seed = self.scheme, self.material.plan.seed
        if isinstance(scheme, Holdout):
            shares = Split.model_construct(None, **vars(scheme), selection=0)
            return split_units(records, shares, seed + number, True).replace("test", SCORED)
        if isinstance(scheme, Folds):
            scored = assign_folds(records, scheme.count, seed) == number
        else:
            scored = records.select(self.material.in_test_files).to_series().to_numpy()
        return pl.Series(["train", SCORED], dtype=PART).gather(scored.astype(int))

    def _extract(self, records: pl.DataFrame, number: int) -> Features:
        if self._is_papers:
            places = records.select("recording", "unit", "part", "spare")
            records = self._inputs.hstack(places).filter(~pl.col("spare")).drop_nulls("label")
        attacks = sorted(set(records["label"].drop_nulls().unique()) - {NORMAL})
        data = DataSet(records, [NORMAL, *attacks], self.material.data.simulated)
        kind = "default" if self._is_papers else self.features
        return extract_features(self.plan(number), data, kind)

    def _early_steps(self, steps: list[Any]) -> list[Any]:
        if Leak.BALANCED_FIRST in self.leaks:
            return steps
        if Leak.PREPARED_FIRST not in self.leaks:
            return []
        balancers = (i for i, step in enumerate(steps) if is_balancer(step))
        return steps[: next(balancers, len(steps))]

    def _split_prepared(self, number: int, steps: list[Any]) -> tuple[Features, Prepared]:
        """The steps see every row, and what they make is split afterwards."""
        if (key := repr(steps)) not in self._early:
            everything = self._records.with_columns(part=pl.lit("train", PART), spare=False)
            features, rng = self._extract(everything, 0), np.random.default_rng(self.plan(0).seed)
            prepared = Prepared(features.train)
            for step in steps:
                prepared = fit_step(step, prepared, rng)
            self._early[key] = features, prepared
        features, prepared = self._early[key]
        rows = replace(prepared.sample, units=np.arange(len(prepared.sample), dtype=np.uint64))
        places = pl.DataFrame({"unit": rows.units, "label": rows.labels}).with_columns(recording=0)
        parts = self._parts(places, number)
        train, validation, held_out = (
            rows.take((parts == part).to_numpy()) for part in ("train", "validation", SCORED)
        )
        split = replace(features, train=train, validation=validation, held_out=held_out)
        return split, Prepared(train, scores=prepared.scores)


def check_round(features: Features, material: Material) -> None:
    labels = features.train.labels
    if labels.all() or not labels.any() or not len(features.held_out):
        raise DataError(
            f"The files of {material.name} are too small: a split leaves no attack or no normal "
            "traffic to learn from, or nothing to score. Give more data."
        )


def _seeded(plan: Plan, number: int) -> Plan:
    return plan.model_copy(update={"seed": plan.seed + number})
