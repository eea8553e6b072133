"""Features for one round of fitting: the real one, or a fold of cross-validation."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.datasets import IS_MARKED
from roadsentry.evaluation.outcomes import numbered
from roadsentry.evaluation.splitting import assign_folds, hash_positions
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.preparation.sample import Sample, downsample
from roadsentry.settings import Plan, choose

# Scoring is cheap beside fitting, so a fold holds out this many times `fold_rows`, at the most.
HELD_OUT_FACTOR = 2
# Features are computed on about this many records at the most, which bounds time and memory.
MOST_RECORDS, MOST_FOLD_RECORDS = 3_000_000, 1_500_000
RARE_CLASS_RECORDS = 20_000
# A mark is learned from as at least and at most so many further rows, so that one record counts.
MARK_ROWS = (100, 2000)


@dataclass(frozen=True)
class Features:
    """Labels index `classes`; one past the last is a class that training lacks."""

    profile: Profile
    classes: list[str]
    train: Sample
    validation: Sample
    held_out: Sample
    validation_records: pl.DataFrame | None
    notes: list[str]

    def without(self, code: int, most: int, rng: np.random.Generator) -> Self:
        """As if that attack had never been labelled, with only it and normal rows held out."""
        train, validation, held_out = self.train, self.validation, self.held_out
        return replace(
            self,
            train=train.take(train.labels != code).capped(most, rng),
            validation=validation.take(validation.labels != code).drawn(
                most * HELD_OUT_FACTOR, rng
            ),
            held_out=held_out.take(np.isin(held_out.labels, [0, code])),
            validation_records=None,
        )


def extract_features(plan: Plan, data: DataSet, kind: str, fold: int | None = None) -> Features:
    """The test part is taken out first, so it cannot so much as give context.

    The selection part is held out, or else the `fold` of the training part. Only the profile of a
    clean vehicle learns from every part, since it holds out each stretch in turn by itself.
    """
    profile_type = choose(plan.domain.profiles, kind, f"features for {plan.data.domain} data")
    rng = np.random.default_rng([plan.seed, 0 if fold is None else fold + 1])
    most_records = MOST_RECORDS if fold is None else MOST_FOLD_RECORDS
    learns_all = plan.holds_out_stretches(profile_type) and fold is None
    is_hidden = (data.records["part"] == "test") & (data.has_test_files or not learns_all)
    records, notes = _draw(numbered(data.records, plan.domain), ~is_hidden, most_records, plan.seed)
    codes = {name: code for code, name in enumerate(data.classes)}
    labels = records["label"].replace_strict(codes, default=len(codes)).to_numpy()
    learn = ((records["part"] == "train") | learns_all).to_numpy(writable=True)
    rows = _Rows(*(_usable_rows(records, part) for part in ("train", "validation", "selection")))
    most = plan.training.most_rows
    if fold is not None:
        most = min(plan.training.fold_rows, most)
        units = records.select("unit", "label").filter(learn)
        learn[learn] = assign_folds(units, plan.training.folds, plan.seed) != fold
        rows = rows.for_fold(learn, most * HELD_OUT_FACTOR, rng)
    train = rows.train
    if len(train) > most:
        notes.append(
            f"It learned from {most:,} of {len(train):,} rows: large classes were thinned."
        )
        train = train[downsample(labels[train], most, rng)]
    if data.marks and fold is None:
        train = np.sort(np.concatenate([train, *_marked_rows(records, rng)]))
    rows = rows._replace(train=train)

    keep = np.zeros(len(records), bool)
    keep[np.concatenate(rows)] = True
    profile, features = profile_type.learn_and_extract(
        records.drop("record", "wait_"), learn, keep, plan.options
    )
    if not isinstance(profile, profile_type):
        notes.append(f"It has no {kind} features, which take addresses and times in order.")
    victims = plan.domain.grouping.victims(records)
    kept = Sample(
        features,
        labels[keep],
        units=records["unit"].to_numpy()[keep],
        names=profile.names,
        categories=profile.categories,
        victims=None if victims is None else victims[keep],
    )
    place = np.cumsum(keep) - 1
    return Features(
        profile=profile,
        classes=data.classes,
        train=kept.take(place[rows.train]),
        validation=kept.take(place[rows.validation]),
        held_out=kept.take(place[rows.held_out]),
        validation_records=records[rows.validation] if fold is None else None,
        notes=notes,
    )


class _Rows(NamedTuple):
    """The indexes of the records that each sample is made of."""

    train: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray

    def for_fold(self, learn: np.ndarray, most_scored: int, rng: np.random.Generator) -> Self:
        """The training rows that the fold does not `learn` from are its held-out ones."""
        is_learned = learn[self.train]
        return self._replace(
            train=self.train[is_learned],
            validation=np.sort(rng.permutation(self.validation)[:most_scored]),
            held_out=np.sort(rng.permutation(self.train[~is_learned])[:most_scored]),
        )


def _usable_rows(records: pl.DataFrame, part: str) -> np.ndarray:
    return records.select(usable(part)).to_series().arg_true().to_numpy()


def _marked_rows(records: pl.DataFrame, rng: np.random.Generator) -> list[np.ndarray]:
    marked = records.with_row_index("row_").filter(IS_MARKED, usable("train"))
    marks = marked.group_by("recording", maintain_order=True).agg("row_")["row_"]
    return [np.resize(rng.permutation(rows), np.clip(len(rows), *MARK_ROWS)) for rows in marks]


def _draw(
    records: pl.DataFrame, among: pl.Series, most: int, seed: int
) -> tuple[pl.DataFrame, list[str]]:
    """The records `among` those. Of too many, whole units are drawn."""
    rows = among.arg_true()
    notes = []
    if len(rows) > most:
        chances = (
            records.select("unit", "label")[rows]
            .with_columns(chance=RARE_CLASS_RECORDS / pl.len().over("label"))
            .select(pl.col("chance").max().over("unit").clip(most / len(rows)))
        )
        # The split hashes units with `seed`, which would pick one side.
        drawn = (
            hash_positions(records["unit"][rows].to_numpy(), ~seed) < chances.to_series().to_numpy()
        )
        drawn |= records.select(IS_MARKED).to_series()[rows].to_numpy()
        notes.append(f"It drew on {drawn.sum():,} of {len(rows):,} records, in whole units.")
        rows = rows.filter(drawn)
    return records[rows], notes
