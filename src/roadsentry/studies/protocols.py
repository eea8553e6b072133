"""From records to one round's rows, with or without the papers' leaks.

Leaks are asked for here, and nowhere else in Roadsentry.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.labels import Level, to_classes
from roadsentry.evaluation.splitting import PART, assign_folds, split_units
from roadsentry.pipeline.evaluator import rows_of_part
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.recipes import build_pipeline
from roadsentry.preparation.balancing import is_balancer
from roadsentry.preparation.sample import Sample, downsample
from roadsentry.preparation.steps import Prepared, fit_step
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Recipe, Split
from roadsentry.studies.data import StudyData
from roadsentry.studies.design import PAPERS, AsPipeline, Folds, Holdout, Leak, Scheme, Study
from roadsentry.studies.papers import TABLE_PROFILE

ATTACK_FREE = (pl.col("label") == NORMAL).all().over("recording")
PARTS = ("train", "validation", "test")


def leaks_in(study: Study, data: StudyData) -> tuple[Leak, ...]:
    """Those of the paper's leaks that these files allow."""
    possible = {
        Leak.IDENTIFIERS: bool(_identifiers(data)),
        Leak.CLEAN_FILES: data.dataset.records.select(ATTACK_FREE.any()).item(),
    }
    return tuple(leak for leak in study.leaks if possible.get(leak, True))


@dataclass(frozen=True)
class Protocol:
    """One way to make rounds of one data set. It keeps what the rounds and the entries share."""

    data: StudyData
    leaks: tuple[Leak, ...]
    scheme: Scheme
    level: Level
    features: str
    without: tuple[str, ...] = ()
    _latest_round: dict[int, Features] = field(default_factory=dict, repr=False, compare=False)
    _prepared: dict[str, Sample] = field(default_factory=dict, repr=False, compare=False)

    def rows(self, number: int, recipe: Recipe) -> tuple[Features, Recipe]:
        """A round's rows, with its test part held out, and what is left to do of the recipe."""
        if not (count := self._steps_before_split(recipe)):
            if number not in self._latest_round:
                self._latest_round.clear()
                self._latest_round[number] = self._extract(self._split(number), number)
            return self._latest_round[number], recipe
        rows = self._prepare_all(recipe, recipe.steps[:count])
        places = pl.DataFrame({"unit": rows.units, "label": rows.labels}).with_columns(recording=0)
        parts = self._parts(places, number)
        train, validation, test = (rows.take((parts == part).to_numpy()) for part in PARTS)
        features = replace(self.unsplit, train=train, validation=validation, held_out=test)
        return features, recipe.model_copy(update={"steps": recipe.steps[count:]})

    @cached_property
    def unsplit(self) -> Features:
        """Every row as a training row."""
        records = self._records.with_columns(part=pl.lit("train", PART), context_only=False)
        return self._extract(records, number=0)

    def _steps_before_split(self, recipe: Recipe) -> int:
        if Leak.BALANCED_FIRST in self.leaks:
            return len(recipe.steps)
        if Leak.PREPARED_FIRST not in self.leaks:
            return 0
        balances = [any(map(is_balancer, self._build(recipe, [step]))) for step in recipe.steps]
        return [*balances, True].index(True)

    def _prepare_all(self, recipe: Recipe, steps: list[dict[str, Any]]) -> Sample:
        """The steps see every row, and each row that they give is a unit of its own."""
        if (key := repr(steps)) not in self._prepared:
            prepared = Prepared(self.unsplit.train)
            rng = np.random.default_rng(self.data.plan.seed)
            for step in self._build(recipe, steps):
                prepared = fit_step(step, prepared, rng)
            units = np.arange(len(prepared.sample), dtype=np.uint64)
            self._prepared[key] = replace(prepared.sample, units=units)
        return self._prepared[key]

    def _build(self, recipe: Recipe, steps: list[dict[str, Any]]) -> list[Any]:
        shortened = recipe.model_copy(update={"steps": steps})
        pipeline = build_pipeline(shortened, self.data.plan.seed, "recipes")
        *built, model = pipeline.named_steps.values()
        return [*built, *getattr(model, "balancers", ())]

    @cached_property
    def _records(self) -> pl.DataFrame:
        records = self.data.dataset.records
        if isinstance(self.scheme, Folds | Holdout):
            records = records.filter(~self.data.in_test_files)
        labels = to_classes(records["label"], self.data.plan.domain, self.level)
        wanted = ~pl.col("label").is_in(self.without)
        if Leak.CLEAN_FILES in self.leaks:
            wanted &= ATTACK_FREE | (pl.col("label") != NORMAL)
        records = records.with_columns(label=labels).with_columns(pl.when(wanted).then("label"))
        if Leak.SHUFFLED in self.leaks:
            records = records.with_columns(unit=pl.int_range(pl.len(), dtype=pl.UInt64))
        return records

    @cached_property
    def _inputs(self) -> pl.DataFrame:
        leaked = _identifiers(self.data) if Leak.IDENTIFIERS in self.leaks else {}
        domain = self.data.plan.domain
        return domain.papers.paper_inputs(self._records, leaked, Leak.TRUE_SENDERS in self.leaks)

    def _split(self, number: int) -> pl.DataFrame:
        if isinstance(self.scheme, AsPipeline):
            return self.data.pipeline_split(number).records
        plan = self.data.plan
        records = self._records.with_columns(part=self._parts(self._records, number))
        if Leak.SHUFFLED in self.leaks:
            return records.with_columns(context_only=False)
        context_only = plan.domain.splitter.context_only(records, plan.options)
        return records.with_columns(context_only=context_only)

    def _parts(self, records: pl.DataFrame, number: int) -> pl.Series:
        scheme, seed = self.scheme, self.data.plan.seed
        if isinstance(scheme, Holdout):
            shares = Split.model_construct(None, **vars(scheme), selection=0)
            # Each class is made to reach a selection part, which no paper has.
            parts = split_units(records, shares, seed + number, with_test=True)
            return parts.replace("selection", "train")
        if isinstance(scheme, Folds):
            tested = assign_folds(records, scheme.count, seed) == number
        else:
            tested = records.select(self.data.in_test_files).to_series().to_numpy()
        return pl.Series(["train", "test"], dtype=PART).gather(tested.astype(int))

    def _extract(self, records: pl.DataFrame, number: int) -> Features:
        if self.features == PAPERS:
            table = self._inputs.hstack(records.select("unit", "part", "context_only"))
            return self._from_table(
                table.filter(~pl.col("context_only")).drop_nulls("label"), number
            )
        data = replace(self.data.dataset, records=records, classes=_classes(records), notes=[])
        features = extract_features(self.data.seeded(number), data, self.features)
        test = rows_of_part(features.profile, self.data.plan.domain, records, "test", data.classes)
        return replace(features, held_out=test)

    def _from_table(self, table: pl.DataFrame, number: int) -> Features:
        """The papers' inputs are the columns of a table, whatever the traffic."""
        plan = self.data.seeded(number)
        classes = _classes(table)
        labels = table["label"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(int)
        learn = (table["part"] == "train").to_numpy()
        most = plan.training.most_rows
        notes = []
        if learn.sum() > most:
            notes.append(
                f"It learned from {most:,} of {learn.sum():,} rows: large classes were thinned."
            )
        keep = ~learn
        rng = np.random.default_rng(plan.seed)
        keep[np.flatnonzero(learn)[downsample(labels[learn], most, rng)]] = True
        whole = table.with_columns(recording=0)
        profile, values = TABLE_PROFILE.learn_and_extract(whole, learn, keep, options=None)
        units, parts = table["unit"].to_numpy()[keep], table["part"].filter(keep)
        rows = Sample(
            values, labels[keep], units=units, names=profile.names, categories=profile.categories
        )
        train, validation, test = (rows.take((parts == part).to_numpy()) for part in PARTS)
        return Features(profile, classes, train, validation, test, None, notes)


def _classes(records: pl.DataFrame) -> list[str]:
    return [NORMAL, *sorted(set(records["label"].drop_nulls().unique()) - {NORMAL})]


def _identifiers(data: StudyData) -> dict[str, pl.Expr]:
    """The records' identifiers as numbers. The time starts at 0, so that it fits a float32."""
    records, domain = data.dataset.records, data.plan.domain
    identifiers = {}
    if records["time"].count():
        identifiers["timestamp"] = pl.col("time") - pl.col("time").min()
    for name in domain.papers.leaked_identifiers:
        if name in records.columns:
            number = pl.col(name).cast(pl.Float64, strict=False)
            plain_name = domain.reader.identifiers(records).get(name, name)
            identifiers[plain_name] = number.fill_null(pl.col(name).rank("dense"))
    return identifiers
