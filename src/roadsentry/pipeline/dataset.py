"""From files to a split data set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.marks import Mark
from roadsentry.domains import open_recordings
from roadsentry.domains.datasets import IS_MARKED
from roadsentry.domains.labels import MAX_CLASSES, to_classes
from roadsentry.errors import DataError
from roadsentry.evaluation.splitting import PART, PARTS, split_units
from roadsentry.pipeline import read_cache
from roadsentry.reading.recordings import NORMAL, UNREADABLE, Recording, list_problems
from roadsentry.settings import Plan

# Two suffice, unless a column is on the very edge of being set aside.
SCREENING_ROUNDS = 4


class Read(NamedTuple):
    """A recording as it was read, unreadable records included."""

    recording: Recording
    records: pl.DataFrame
    held_out: bool
    mark: Mark | None = None


@dataclass(frozen=True)
class DataSet:
    """`records` are as `domains.datasets` describes them, with each label made a class."""

    records: pl.DataFrame
    classes: list[str]
    simulated: bool
    notes: list[str] = field(default_factory=list)
    from_inject: bool = False  # whether `inject` wrote one of its files
    format: str = ""  # of its first file
    marks: list[Mark] = field(default_factory=list)
    has_test_files: bool = False  # which are then its test part
    copy_notes: list[str] = field(default_factory=list)  # on the copies with injected attacks

    @property
    def origin(self) -> dict[str, bool]:
        """What a caveat is made of."""
        return {"simulated": self.simulated, "from_inject": self.from_inject}

    def broken_marks(self, detector: Detector) -> list[str]:
        """How a detector contradicts a person's judgements."""
        breaches = [
            mark.breach(detector, self.records.filter(recording=mark.recording))
            for mark in self.marks
        ]
        return [breach for breach in breaches if breach]


def read_files(plan: Plan, paths: Iterable[Path | str], held_out: bool = False) -> list[Read]:
    reads = []
    for recording in open_recordings(paths, plan.reading) if paths else []:
        if recording.domain != plan.data.domain:
            raise DataError(
                f"{recording.name} holds {recording.domain} records, and {plan.name} is a data set "
                f"of {plan.data.domain} records. Give it a data set of its own."
            )
        reads.append(Read(recording, read_cache.read_whole(recording), held_out))
    return reads


def split_data(plan: Plan, reads: list[Read]) -> DataSet:
    """Join the recordings, and give each record its side. Held-out ones are the test part."""
    domain, options = plan.domain, plan.options
    for name, count in Counter(read.recording.name for read in reads).items():
        if count > 1:
            raise DataError(f"{name} is given for training and for testing. Give it only once.")
    records, notes = domain.splitter.combine([_sound(plan, read) for read in reads], options)
    notes = [note for read in reads for note in _reading_notes(read)] + notes
    classes = to_classes(records["label"], domain, plan.classes)
    if marks := [read.mark for read in reads if read.mark]:
        is_marked = records.select(IS_MARKED).to_series()
        marked = records.with_columns(label=classes).filter(is_marked)
        records, classes = records.filter(~is_marked), classes.filter(~is_marked)
    held_out = records["recording"].is_in([read.recording.name for read in reads if read.held_out])
    _check_labels(plan, classes.filter(~held_out).to_frame(), reads)
    split, test, screened = _split_and_screen(plan, records, classes, held_out)
    notes += screened
    split = split.with_columns(context_only=domain.splitter.context_only(split, options))
    if marks:
        split = _with_marked(plan, split, marked)
        notes.append(f"Marked incidents to learn from: {len(marks):,}.")
    if len(test):
        shared = test["unit"].is_in(split["unit"].unique().implode()).sum()
        notes.append(
            f"The test files are kept whole. {shared:,} of their {len(test):,} records "
            "are in units that the other files have too."
        )
    records = pl.concat([split, test.with_columns(part=pl.lit("test", PART), context_only=False)])
    data = DataSet(
        records=records,
        classes=[],
        simulated=any(read.recording.simulated for read in reads),
        notes=notes,
        from_inject=any(read.recording.injected for read in reads),
        format=reads[0].recording.format.name,
        marks=marks,
        has_test_files=len(test) > 0,
    )
    return _with_classes(data, plan, needs_attacks=not plan.data.clean)


def with_copies(plan: Plan, data: DataSet) -> DataSet:
    """Clean data with copies of it that have injected attacks. They are never stored.

    Other data stays as it is, and so does what version 0.2.0 stored with its copies.
    """
    if not plan.injects or data.records["injected"].any():
        return data
    is_test_file = (pl.col("part") == "test") & data.has_test_files
    split = data.records.filter(~IS_MARKED & ~is_test_file)
    copies, notes = plan.domain.require_injector().augment(
        split, np.random.default_rng(plan.seed), plan.options
    )
    copies = copies.with_columns(label=to_classes(copies["label"], plan.domain, plan.classes))
    records = pl.concat([data.records, copies.select(split.columns).cast(split.schema)])
    copied = _with_classes(replace(data, records=records, notes=[]), plan, needs_attacks=True)
    return replace(copied, notes=data.notes, copy_notes=notes)


def _with_marked(plan: Plan, split: pl.DataFrame, marked: pl.DataFrame) -> pl.DataFrame:
    """Marked records are all learned from, so no other part scores the units that they are in."""
    # Screening renames columns, and keeps their order.
    marked = marked.rename(dict(zip(marked.columns, split.columns, strict=False)))
    context = pl.col("label").is_null()
    marked = marked.with_columns(
        unit=plan.domain.splitter.units(marked, plan.options),
        part=pl.when(context).then(pl.lit("selection")).otherwise(pl.lit("train")).cast(PART),
        context_only=context,
    )
    learned = pl.col("unit").is_in(marked.filter(~context)["unit"].unique().implode())
    split = split.with_columns(
        context_only=pl.col("context_only") | (learned & (pl.col("part") != "train"))
    )
    return pl.concat([split, marked.select(split.columns).cast(split.schema)])


def _split_and_screen(
    plan: Plan, records: pl.DataFrame, classes: pl.Series, held_out: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The split records, the held-out ones, and notes on the columns.

    The training part alone says which columns are no features. Units are made of the features, so
    the split is made again until the two agree.
    """
    kept, notes = records, list[str]()
    for rounds_left in reversed(range(SCREENING_ROUNDS)):
        with_units = kept.with_columns(
            label=classes, unit=plan.domain.splitter.units(kept, plan.options)
        )
        split, test = with_units.filter(~held_out), with_units.filter(held_out)
        split = split.with_columns(
            split_units(split, plan.split, plan.seed, with_test=test.is_empty())
        )
        if not rounds_left:
            break
        learn = np.zeros(len(records), bool)
        learn[~held_out.to_numpy()] = (split["part"] == "train").to_numpy()
        before = kept.columns
        kept, notes = plan.domain.splitter.screen(records, learn)
        if kept.columns == before:
            break
    return split, test, notes


def usable(part: str) -> pl.Expr:
    """The records of a part that are learned from or scored."""
    return (pl.col("part") == part) & ~pl.col("context_only") & pl.col("label").is_not_null()


def _sound(plan: Plan, read: Read) -> pl.DataFrame:
    records = read.records.filter(pl.col("problem").is_null())
    if records.is_empty():
        cause = list_problems(read.recording.name, read.records, 1)[0]
        raise DataError(f"No record could be read ({cause}). Give a whole recording.")
    if plan.data.clean and not read.mark:
        records = records.with_columns(pl.col("label").fill_null(NORMAL))
        if not read.held_out and len(attacks := records.filter(pl.col("label") != NORMAL)):
            raise DataError(
                f"{read.recording.name} is not clean: line {attacks['line'][0]} is labelled "
                f"{attacks['label'][0]!r}. Give --no-clean, or a recording without attacks."
            )
    # A record that only marks a silence is genuine, and its time is not clean.
    records = records.with_columns(
        pl.col("label").replace(dict.fromkeys(plan.domain.reader.silences))
    )
    return records.with_columns(recording=pl.lit(read.recording.name), injected=False)


def _reading_notes(read: Read) -> list[str]:
    name, records = read.recording.name, read.records
    notes = [note if name in note else f"{name}: {note}" for note in read.recording.warnings]
    if unreadable := records["problem"].count():
        first = list_problems(name, records, 1)[0]
        notes.append(f"{unreadable:,} unreadable records are left out, such as {first}")
    return notes


def _check_labels(plan: Plan, records: pl.DataFrame, reads: list[Read]) -> None:
    files = reads[0].recording.name + (" and the other files" if len(reads) > 1 else "")
    classes = records["label"].drop_nulls().unique().sort().to_list()
    clean = ", or add --clean if it is free of attacks"
    if not classes and (beside := reads[0].recording.label_files):
        raise DataError(f"There are no labels for {files}. Put them in {beside[0]}{clean}.")
    if not classes:
        raise DataError(f"There are no labels in {files}. Name their column with --label{clean}.")
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"There are {len(classes):,} classes in {files}, and the limit is {MAX_CLASSES}. "
            "Name the right label column with --label."
        )
    if UNREADABLE in classes:
        raise DataError(
            f"A class in {files} is called {UNREADABLE}, which is the verdict on a bad line. "
            "Rename that class."
        )
    if classes == [NORMAL] and not plan.data.clean:
        raise DataError(f"There is one class in {files}: normal. Add a file with attacks{clean}.")
    if NORMAL not in classes:
        raise DataError(
            f"There is no normal class in {files}, only {', '.join(classes[:8])}. "
            "Add a file with normal traffic, or label that traffic 'normal'."
        )


def _with_classes(data: DataSet, plan: Plan, needs_attacks: bool) -> DataSet:
    """Name the classes that training has, and those that are too small to reach every side."""
    sides = {
        part: set(
            data.records.lazy().filter(usable(part)).select("label").unique().collect()["label"]
        )
        for part in PARTS
    }
    lacks_attacks = len(sides["train"]) < 2 and needs_attacks
    if NORMAL not in sides["train"] or lacks_attacks or not all(sides.values()):
        attacks = " with attacks to learn from" if needs_attacks else ""
        raise DataError(
            f"{plan.name} has too few {plan.domain.noun}s to split into training, validation, "
            f"selection and test parts{attacks}. Give it more data."
        )
    notes = list(data.notes)
    for name in sorted(set.union(*sides.values())):
        if lacking := [part for part in PARTS if name not in sides[part]]:
            notes.append(f"The class {name} is too small to reach: {', '.join(lacking)}.")
    if unlabelled := data.records["label"].null_count():
        notes.append(f"{unlabelled:,} records have no label, and only give context.")
    return replace(data, classes=[NORMAL, *sorted(sides["train"] - {NORMAL})], notes=notes)
