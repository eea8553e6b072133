"""Columns whose names give nothing away, and whose values show that they are no features."""

import numpy as np
import polars as pl

from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.editions import find_edition
from roadsentry.domains.flow.reader.captures import METER
from roadsentry.domains.flow.reader.labels import MAYBE_LABEL_COLUMN, class_names
from roadsentry.reading.recordings import NORMAL

# Fewer rows than this can be all different, or in order, by chance.
LEAST_ROWS = 30
# The share of rows that may disagree. Mistyped labels and unset times are rarer than this.
FEW = 0.02
# This many normal rows are judged, and as many attacks. More would take long, and tell no more.
JUDGED_ROWS = 10_000
MOST_VALUES = 100
ADDRESS_OR_DATE = (
    r"(?i)^(\d+(\.\d+){3}(:\d+)?|[0-9a-f]*(:[0-9a-f]*){2,7}(\.\d+)?|\d+[-/.]\d+[-/.]\d+([ t].*)?)$"
)


def screen(records: pl.DataFrame, learn: np.ndarray) -> tuple[dict[str, str], list[str]]:
    """The columns to set aside, each with its reason, and the features that give the label away.

    Only the `learn` rows are looked at.
    """
    edition, labels = find_edition(records.columns), records["label"]
    normal = _judged_rows(labels == NORMAL, learn)
    attacks = _judged_rows(labels != NORMAL, learn)
    files = records.get_column("recording", default=labels.clear(len(labels))).rle_id().to_numpy()
    largest = np.flatnonzero(learn & (files == np.bincount(files[learn], minlength=1).argmax()))
    classes = labels[attacks].n_unique()
    reasons = {}
    telling = []
    for name in feature_columns(records):
        column = records[name]
        known = name in edition.numbers or name in edition.texts or METER in records
        tells = bool(len(normal) and len(attacks)) and _separates(column[normal], column[attacks])
        if not known and tells and _reads_as_label(column[normal], column[attacks], classes):
            reasons[name] = "is a second label"
        elif not known and (reason := _identifies(column.filter(learn), column[largest])):
            reasons[name] = reason
        elif tells and min(len(normal), len(attacks)) >= LEAST_ROWS:
            telling.append(name)
    return reasons, telling


def _judged_rows(where: pl.Series, learn: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(learn & where.fill_null(False).to_numpy())
    return rows[:: len(rows) // JUDGED_ROWS + 1]


def _separates(normal: pl.Series, attacks: pl.Series) -> bool:
    """Whether all but a few normal rows and attacks differ, in their values or by a threshold."""
    if normal.dtype != pl.String and not (normal.has_nulls() or attacks.has_nulls()):
        normal_low, normal_high = np.quantile(normal, [FEW, 1 - FEW], method="nearest")
        attack_low, attack_high = np.quantile(attacks, [FEW, 1 - FEW], method="nearest")
        if normal_high < attack_low or attack_high < normal_low:
            return True
    codes = pl.concat([normal, attacks]).rank("dense").fill_null(0).to_numpy()
    # With nearly as many values as rows, any column would seem to.
    if codes.max() > min(MOST_VALUES, max(len(codes) / 10, 4)):
        return False
    sides = np.split(codes, [len(normal)])
    shares = [np.bincount(side, minlength=codes.max() + 1) / len(side) for side in sides]
    return bool(np.minimum(*shares).sum() <= 2 * FEW)


def _reads_as_label(normal: pl.Series, attacks: pl.Series, classes: int) -> bool:
    """By its name, or by saying 0, benign or the like in normal rows, and a class in the others."""
    if attacks.n_unique() > MOST_VALUES:
        return False
    if MAYBE_LABEL_COLUMN.fullmatch(normal.name):
        return True
    says_normal = (class_names(normal).fill_null(NORMAL) == NORMAL).sum() >= (1 - FEW) * len(normal)
    # A count may be 0 in normal traffic too, but it has more values than there are classes.
    few = attacks.dtype == pl.String or attacks.filter(attacks != 0).n_unique() <= classes
    return says_normal and few


def _identifies(column: pl.Series, in_one_file: pl.Series) -> str | None:
    """Why a column identifies its rows, if it does."""
    values = column.drop_nulls()
    if len(values) < LEAST_ROWS:
        return None
    if values.dtype != pl.String:
        if _holds_times(values.to_numpy()):
            return "holds times"
        return "numbers the rows" if _numbers_rows(in_one_file.drop_nulls().to_numpy()) else None
    if values.head(JUDGED_ROWS).str.contains(ADDRESS_OR_DATE).mean() > 0.9:  # type: ignore[operator]
        return "holds addresses or times"
    return "differs in nearly every row" if values.n_unique() > 0.9 * len(values) else None


def _holds_times(numbers: np.ndarray) -> bool:
    """Unix times in any unit: huge, and close together for their size. Unset ones are 0 or -1."""
    times = numbers[numbers > 0]
    if len(times) < LEAST_ROWS / 2:
        return False
    low, high = map(float, np.quantile(times, [FEW, 1 - FEW], method="nearest"))
    in_an_era = any(9e8 * unit < low < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return in_an_era and high < 1.3 * low and (low < high or len(times) == len(numbers))


def _numbers_rows(numbers: np.ndarray) -> bool:
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < LEAST_ROWS:
        return False
    distinct = len(np.unique(numbers))
    if distinct > 0.9 * len(numbers) and (np.diff(numbers) < 0).mean() <= FEW:
        return True
    # Whole numbers drawn at random from this range would have met in about ten pairs or more.
    crowded = len(numbers) ** 2 > 20 * float(np.ptp(numbers))
    return distinct == len(numbers) and crowded and bool((numbers % 1 == 0).all())
