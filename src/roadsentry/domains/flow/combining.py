"""Joining tables into a data set, and deciding which of its columns may be learned from."""

import difflib

import numpy as np
import polars as pl

from roadsentry.domains.contract import Options
from roadsentry.domains.flow.columns import ASIDE, RESERVED, feature_columns, listed
from roadsentry.domains.flow.editions import CONN_NUMBERS, CONN_TEXTS, find_edition
from roadsentry.domains.flow.labels import MAYBE_LABEL_COLUMN, class_names
from roadsentry.domains.flow.records import (
    NUMBER_SHARE,
    ambiguous_labels,
    as_numbers,
    find_column,
    label_columns,
)
from roadsentry.domains.labels import ATTACK
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.labels import class_name
from roadsentry.reading.numerals import ABSENT
from roadsentry.reading.recordings import NORMAL

# Fewer rows than this can be all different, or in order, by chance.
LEAST_ROWS = 30
ADDRESS_OR_DATE = (
    r"(?i)^(\d+(\.\d+){3}(:\d+)?|[0-9a-f]*(:[0-9a-f]*){2,7}(\.\d+)?|\d+[-/.]\d+[-/.]\d+([ t].*)?)$"
)


class FlowOptions(Options):
    drop: list[str] = []  # noqa: RUF012 - columns to leave out; pydantic copies the default
    normal: str | int | None = None  # the class that is normal traffic, if its name does not say
    zeek_columns: bool = False  # learn only from the columns that Zeek's conn.log has


def combine(recordings: list[pl.DataFrame], options: FlowOptions) -> tuple[pl.DataFrame, list[str]]:
    recordings = [_without_torn_label(_without_label_copy(each)) for each in recordings]
    records, notes = _join(recordings)
    records = records.with_columns(label=_settle_labels(records, options.normal))
    records = records.drop(_dropped(recordings, options.drop), strict=False)
    if options.zeek_columns:
        records = _keep_zeek_columns(records)
    edition = find_edition(records.columns)
    for name in feature_columns(records):
        if name in edition.numbers or name in edition.texts:
            continue
        if reason := _why_aside(records, name):
            records = records.rename({name: ASIDE + name})
            notes.append(f"{name} is not a feature, as it {reason}.")
    if not feature_columns(records):
        raise DataError(
            "No column is left to learn from. "
            + " ".join([*notes, "Give files that share columns other than identifiers and labels."])
        )
    if aside := [name for name in records.columns if name.startswith(ASIDE)]:
        notes.append(f"Identifiers and second labels, never learned from: {listed(aside)}.")
    numbers = [records[n] for n in feature_columns(records) if records[n].dtype.is_float()]
    if missing := sum(len(column) - int(column.is_finite().sum()) for column in numbers):
        notes.append(f"{missing:,} numbers are absent, NaN or infinite, and count as missing.")
    return records, notes


def _without_label_copy(records: pl.DataFrame) -> pl.DataFrame:
    first = records.head(1000)
    return records.drop(
        column.name
        for column in first.select(pl.selectors.starts_with(ASIDE))
        if first["label"].count() and class_names(column).equals(first["label"])
    )


def _without_torn_label(records: pl.DataFrame) -> pl.DataFrame:
    """A file that is cut off within its last label must not found a class called BENI."""
    if records.is_empty() or not (last := records["label"][-1]):
        return records
    others = {label.casefold() for label in records["label"].head(-1).drop_nulls().unique()}
    torn = any(label.startswith(last.casefold()) for label in {"benign", *others})
    if torn and last.casefold() not in others and not last.isdigit():
        return records.with_columns(pl.col("label").replace(last, None))
    return records


def _join(recordings: list[pl.DataFrame]) -> tuple[pl.DataFrame, list[str]]:
    features = [feature_columns(recording) for recording in recordings]
    partial = sorted(set().union(*features) - set(features[0]).intersection(*features))
    notes = [f"Not features, as only some files have them: {listed(partial)}."] if partial else []
    recordings = [recording.drop(partial, strict=False) for recording in recordings]
    # A file's first rows settle its types, and they may have shown nothing of a column.
    known_texts = find_edition(recordings[0].columns).texts
    for name in feature_columns(recordings[0]):
        texts = [recording[name] for recording in recordings if recording[name].dtype == pl.String]
        if not texts or name in known_texts:
            continue
        numbers, words = as_numbers(pl.concat(texts))
        if not words.any() or numbers.count() > NUMBER_SHARE * (numbers.count() + int(words.sum())):
            recordings = [r.with_columns(as_numbers(r[name])[0]) for r in recordings]
            if words.any():
                notes.append(
                    f"{name} holds numbers, so text in it counts as missing: {words.sum():,} "
                    f"of its cells, such as {pl.concat(texts).filter(words)[0][:40]!r}."
                )
    records = pl.concat(recordings, how="diagonal_relaxed", rechunk=False)
    texts_of_files = pl.selectors.string() - pl.selectors.by_name(RESERVED, require_all=False)
    present = ~texts_of_files.str.to_lowercase().is_in(ABSENT)
    return records.with_columns(pl.when(present).then(texts_of_files)), notes


def _settle_labels(records: pl.DataFrame, normal: str | int | None) -> pl.Series:
    """The labels, with one spelling for each class and NORMAL for the one that `normal` names."""
    labels = records["label"]
    counts = labels.drop_nulls().value_counts().sort("count", "label", descending=[True, False])
    found = counts["label"].to_list()
    if not found:
        if len(candidates := label_columns(records.columns)) > 1:
            raise DataError(ambiguous_labels("The table", candidates))
        return labels
    spellings = {name.casefold(): name for name in reversed(found)}
    if normal is not None and _spelling(normal) not in spellings:
        raise SettingsError(
            f"The option `normal` is {normal!r}, which no row has. Use one of: {listed(found)}."
        )
    if normal is None and NORMAL not in spellings.values():
        raise DataError(
            f"No class can be taken for normal traffic: the labels are {listed(found)}. "
            "Add a file with normal flows, or name their class with --normal."
        )
    return with_normal(labels.replace({name: spellings[name.casefold()] for name in found}), normal)


def with_normal(labels: pl.Series, normal: str | int | None) -> pl.Series:
    """The labels, with NORMAL for the class that `normal` names."""
    if normal is None:
        return labels
    # Where 1 means normal, the 0 that was read as normal means an attack.
    changes = {NORMAL: ATTACK} if _spelling(normal) in ("1", "true", "yes") else {}
    named = (name for name in labels.drop_nulls().unique() if name.casefold() == _spelling(normal))
    return labels.replace(changes | dict.fromkeys(named, NORMAL))


def _spelling(label: str | int) -> str:
    return (class_name(str(label)) or "").casefold()


def _dropped(recordings: list[pl.DataFrame], spellings: list[str]) -> list[str]:
    names = {name for recording in recordings for name in recording.columns} - RESERVED
    dropped = []
    for spelling in spellings:
        if not (name := find_column(spelling, names)):
            close = difflib.get_close_matches(spelling.casefold(), names) or sorted(names)
            raise SettingsError(
                f"--drop names {spelling!r}, which is no column or is the label. "
                f"Use one of: {listed(close)}."
            )
        # Identifiers are not learned from in any case, and alerts need them.
        dropped += [] if name.startswith(ASIDE) else [name]
    return dropped


def _keep_zeek_columns(records: pl.DataFrame) -> pl.DataFrame:
    features = set(feature_columns(records))
    if not features.issuperset(CONN_TEXTS):
        raise SettingsError(
            "The option `zeek_columns` needs a table that was made from Zeek's logs, such as "
            f"ToN-IoT, and this one lacks {listed(sorted(set(CONN_TEXTS) - features))}. Remove it."
        )
    return records.drop(features.difference(CONN_NUMBERS, CONN_TEXTS))


def _why_aside(records: pl.DataFrame, name: str) -> str | None:
    """Why a column whose name gives nothing away must still not be a feature."""
    if _repeats_label(records[name], records["label"]):
        return "is a second label"
    values = records[name].drop_nulls()
    if len(values) < LEAST_ROWS:
        return None
    if values.dtype == pl.String:
        if values.head(10_000).str.contains(ADDRESS_OR_DATE).mean() > 0.9:  # type: ignore[operator]
            return "holds addresses or times"
        return "differs in nearly every row" if values.n_unique() > 0.9 * len(values) else None
    numbers = values.to_numpy()
    if _holds_times(numbers):
        return "holds times"
    files = records.select("recording", name).drop_nulls().partition_by("recording")
    largest = max(files, key=len)[name].to_numpy()
    return "numbers the rows" if _numbers_rows(largest) else None


def _repeats_label(column: pl.Series, labels: pl.Series) -> bool:
    if column.head(10_000).n_unique() > 100 or labels.n_unique() < 2:
        return False
    pairs = pl.DataFrame({"value": column, "normal": labels == NORMAL}).drop_nulls("normal")
    pairs = pairs.unique()
    if pairs["value"].is_duplicated().any() or len(pairs) > 100:
        return False
    if MAYBE_LABEL_COLUMN.fullmatch(column.name):
        return True
    says_normal = (class_names(pairs["value"]).fill_null(NORMAL) == NORMAL) == pairs["normal"]
    return says_normal.all() and (column.dtype == pl.String or len(pairs) <= labels.n_unique())


def _holds_times(numbers: np.ndarray) -> bool:
    """Unix times in any unit: huge, and close together for their size."""
    low, high = float(numbers.min()), float(numbers.max())
    in_an_era = any(9e8 * unit < low < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return in_an_era and high < 1.3 * low


def _numbers_rows(numbers: np.ndarray) -> bool:
    if len(numbers) < LEAST_ROWS or not np.isfinite(numbers).all():
        return False
    distinct = len(np.unique(numbers))
    if distinct > 0.9 * len(numbers) and (np.diff(numbers) >= 0).all():
        return True
    # Whole numbers drawn at random from this range would have met in about ten pairs or more.
    crowded = len(numbers) ** 2 > 20 * float(np.ptp(numbers))
    return distinct == len(numbers) and crowded and bool((numbers % 1 == 0).all())
