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
from roadsentry.domains.flow.reader import times
from roadsentry.domains.flow.reader.formats import NUMBER_SHARE
from roadsentry.domains.flow.reader.labels import ambiguous_labels, class_names, label_columns
from roadsentry.domains.flow.reader.normal_class import (
    label_spelling,
    means_unlabelled,
    with_normal,
)
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.numbers import ABSENT, read_numbers
from roadsentry.reading.recordings import NORMAL


def combine(recordings: list[pl.DataFrame], options: FlowOptions) -> tuple[pl.DataFrame, list[str]]:
    recordings = [_without_label_copy(each) for each in recordings]
    if not means_unlabelled(options.normal):
        recordings = [_without_torn_label(each) for each in recordings]
    records, notes = _join(recordings)
    records = records.with_columns(label=_settle_labels(records, options.normal))
    records = records.drop(_dropped(recordings, options.drop), strict=False)
    if options.zeek_columns:
        records = _keep_zeek_columns(records)
    # One file's dates may settle the order of day and month for the others.
    clock = records["time"].has_nulls() and find_clock(records.columns)
    if clock and (day_first := times.is_day_first(records[clock])) is not None:
        dates = times.seconds(records[clock], day_first)
        records = records.with_columns(pl.col("time").fill_null(dates))
    check_features(records, notes)
    if aside := [name for name in records.columns if name.startswith(ASIDE)]:
        notes.append(f"Identifiers and second labels, never learned from: {listed(aside)}.")
    numbers = [records[n] for n in feature_columns(records) if records[n].dtype.is_float()]
    if missing := sum(len(column) - int(column.is_finite().sum()) for column in numbers):
        notes.append(f"{missing:,} numbers are absent, NaN or infinite, and count as missing.")
    return records, notes


def check_features(records: pl.DataFrame, notes: list[str]) -> None:
    if not feature_columns(records):
        raise DataError(
            "No column is left to learn from. "
            + " ".join([*notes, "Give files that share columns other than identifiers and labels."])
        )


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
        if name in known_texts or all(r[name].dtype != pl.String for r in recordings):
            continue
        numbers, words = read_numbers(pl.concat([r[name].cast(pl.String) for r in recordings]))
        # Among words, one number over and over only fills the gaps, as Edge-IIoTset's 0 does.
        mostly = numbers.count() > NUMBER_SHARE * (numbers.count() + words.count())
        if not words.count() or (mostly and numbers.drop_nulls().n_unique() > 1):
            recordings = [r.with_columns(read_numbers(r[name])[0]) for r in recordings]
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
    found = counts["label"].to_list()
    if not found:
        if len(candidates := label_columns(records.columns)) > 1:
            raise DataError(ambiguous_labels("The table", candidates))
        return labels
    spellings = {name.casefold(): name for name in reversed(found)}
    if (
        normal is not None
        and not means_unlabelled(normal)
        and label_spelling(normal) not in spellings
    ):
        raise SettingsError(
            f"The option `normal` is {normal!r}, which no row has. Use one of: {listed(found)}."
        )
    if normal is None and NORMAL not in spellings.values():
        raise DataError(
            f"No class can be taken for normal traffic: the labels are {listed(found)}. "
            "Add a file with normal flows, or name their class with --normal. "
            "If their label is left empty, give --normal empty."
        )
    return with_normal(labels.replace({name: spellings[name.casefold()] for name in found}), normal)


def _dropped(recordings: list[pl.DataFrame], spellings: list[str]) -> list[str]:
    names = {name for recording in recordings for name in recording.columns} - RESERVED
    dropped = []
    for spelling in spellings:
        own = column_name(spelling)
        if not (name := next((n for n in (ASIDE + own, f"{own}_", own) if n in names), None)):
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
