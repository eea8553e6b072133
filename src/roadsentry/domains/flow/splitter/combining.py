"""Joining tables into a data set, and deciding which of its columns may be learned from."""

import difflib

import polars as pl

from roadsentry.domains.flow.columns import (
    ASIDE,
    RESERVED,
    column_name,
    feature_columns,
    find_clock,
    listed,
)
from roadsentry.domains.flow.editions import CONN_NUMBERS, CONN_TEXTS, find_edition
from roadsentry.domains.flow.options import FlowOptions
from roadsentry.domains.flow.reader.formats import NUMBER_SHARE
from roadsentry.domains.flow.reader.labels import ambiguous_labels, class_names, label_columns
from roadsentry.domains.flow.reader.normal_class import (
    label_spelling,
    means_unlabelled,
    with_normal,
)
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading import times
from roadsentry.reading.numbers import ABSENT, read_numbers
from roadsentry.reading.recordings import NORMAL


def combine(recordings: list[pl.DataFrame], options: FlowOptions) -> tuple[pl.DataFrame, list[str]]:
    recordings = [_without_label_copy(recording) for recording in recordings]
    if not means_unlabelled(options.normal):
        recordings = [_without_torn_label(recording) for recording in recordings]
    records, notes = _join(recordings)
    records = records.with_columns(label=_settle_labels(records, options.normal))
    records = records.drop(_dropped(recordings, options.drop), strict=False)
    if options.zeek_columns:
        records = _keep_zeek_columns(records)
    records = _fill_times(records)
    check_features(records, notes)
    if aside := [name for name in records.columns if name.startswith(ASIDE)]:
        notes.append(f"Identifiers and second labels, never learned from: {listed(aside)}.")
    features = (records[name] for name in feature_columns(records))
    numbers = [column for column in features if column.dtype.is_float()]
    if missing := sum(len(column) - int(column.is_finite().sum()) for column in numbers):
        notes.append(f"{missing:,} numbers are absent, NaN or infinite, and count as missing.")
    return records, notes


def check_features(records: pl.DataFrame, notes: list[str]) -> None:
    if not feature_columns(records):
        raise DataError(
            "No column is left to learn from. "
            + " ".join([*notes, "Give files that share columns other than identifiers and labels."])
        )


def _fill_times(records: pl.DataFrame) -> pl.DataFrame:
    """One file's dates may settle the order of day and month for the others."""
    clock = find_clock(records.columns)
    if not clock or not records["time"].has_nulls():
        return records
    day_first = times.is_day_first(records[clock])
    if day_first is None:
        return records
    return records.with_columns(pl.col("time").fill_null(times.seconds(records[clock], day_first)))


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
    # A column's type is settled here, by all of its cells.
    known_texts = find_edition(recordings[0].columns).texts
    for name in feature_columns(recordings[0]):
        columns = [recording[name] for recording in recordings]
        if name in known_texts or all(column.dtype != pl.String for column in columns):
            continue
        numbers, words = read_numbers(pl.concat(column.cast(pl.String) for column in columns))
        # Among words, one number over and over only fills the gaps, as Edge-IIoTset's 0 does.
        mostly_numbers = numbers.count() > NUMBER_SHARE * (numbers.count() + words.count())
        if not words.count() or (mostly_numbers and numbers.drop_nulls().n_unique() > 1):
            recordings = [
                recording.with_columns(read_numbers(recording[name])[0]) for recording in recordings
            ]
            if words.count():
                notes.append(
                    f"{name} holds numbers, so text in it counts as missing: {words.count():,} "
                    f"of its cells, such as {words.drop_nulls()[0][:40]!r}."
                )
    records = pl.concat(recordings, how="diagonal_relaxed", rechunk=False)
    texts_of_files = pl.selectors.string() - pl.selectors.by_name(RESERVED, require_all=False)
    present = ~texts_of_files.str.to_lowercase().is_in(ABSENT)
    return records.with_columns(pl.when(present).then(texts_of_files)), notes


def _settle_labels(records: pl.DataFrame, normal: str | int | None) -> pl.Series:
    """The labels, with one spelling for each class and NORMAL for the one that `normal` names."""
    labels = records["label"]
    counts = labels.drop_nulls().value_counts().sort("count", "label", descending=[True, False])
    classes = counts["label"].to_list()
    if not classes:
        if len(candidates := label_columns(records.columns)) > 1:
            raise DataError(ambiguous_labels("The table", candidates))
        return labels
    spellings = {name.casefold(): name for name in reversed(classes)}
    if (
        normal is not None
        and not means_unlabelled(normal)
        and label_spelling(normal) not in spellings
    ):
        raise SettingsError(
            f"The option `normal` is {normal!r}, which no row has. Use one of: {listed(classes)}."
        )
    if normal is None and NORMAL not in spellings.values():
        raise DataError(
            f"No class can be taken for normal traffic: the labels are {listed(classes)}. "
            "Add a file with normal flows, or name their class with --normal. "
            "If their label is left empty, give --normal empty."
        )
    commonest_spellings = {name: spellings[name.casefold()] for name in classes}
    return with_normal(labels.replace(commonest_spellings), normal)


def _dropped(recordings: list[pl.DataFrame], spellings: list[str]) -> list[str]:
    names = {name for recording in recordings for name in recording.columns} - RESERVED
    dropped = []
    for spelling in spellings:
        plain = column_name(spelling)
        candidates = (ASIDE + plain, f"{plain}_", plain)
        name = next((candidate for candidate in candidates if candidate in names), None)
        if name is None:
            close = difflib.get_close_matches(spelling.casefold(), names) or sorted(names)
            raise SettingsError(
                f"--drop names {spelling!r}, which is no column or is the label. "
                f"Use one of: {listed(close)}."
            )
        # Identifiers are not learned from in any case, and alerts need them.
        if not name.startswith(ASIDE):
            dropped.append(name)
    return dropped


def _keep_zeek_columns(records: pl.DataFrame) -> pl.DataFrame:
    features = set(feature_columns(records))
    if not features.issuperset(CONN_TEXTS):
        raise SettingsError(
            "The option `zeek_columns` needs a table that was made from Zeek's logs, such as "
            f"ToN-IoT, and this one lacks {listed(sorted(set(CONN_TEXTS) - features))}. Remove it."
        )
    return records.drop(features.difference(CONN_NUMBERS, CONN_TEXTS))
