"""What a data set holds, and whether one column gives its labels away."""

from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.contracts.domain import Domain
from roadsentry.reading.recordings import NORMAL

BOOKKEEPING = ("line", "problem", "label", "recording", "injected", "unit", "part", "context_only")
GIVEAWAY_SCORE = 0.95
GIVEAWAY_ROWS = 100_000  # on each side
# Enough that each of the 2,048 standard CAN ids is judged by itself.
MOST_VALUES, BINS = 4096, 256
STRONGEST = 10


def describe(records: pl.DataFrame, domain: Domain) -> dict[str, Any]:
    """Describe a split data set. The result has these keys:

        noun          what a record is called
        records       how many there are
        unlabelled    how many have no label
        spare         how many are neither learned from nor scored
        classes       largest first: {label, family, records, share, parts: {part: used}}
        duplicates    {records: copies of an earlier record, identifiers aside; share;
                       conflicting: distinct records that occur with more than one label}
        missing       for each column, most first: {column, records, share}
        single_columns  the strongest few, strongest first: {column, score, identifier, giveaway}
        giveaways     those of them that have `giveaway` set
        giveaway_rows how many records the scores were judged on

    A `score` is the balanced accuracy, normal against attack, of a look-up on that column alone,
    learned on the train part and judged on the others. Chance is 0.5. An `identifier` is known
    never to be a feature.
    """
    columns = [name for name in records.columns if name not in BOOKKEEPING]
    identifiers = domain.reader.identifiers(records)
    scores, judged = _single_columns(records, columns, identifiers)
    return {
        "noun": domain.noun,
        "records": len(records),
        "unlabelled": records["label"].null_count(),
        "spare": int(records["context_only"].sum()),
        "classes": _classes(records, domain),
        "duplicates": _duplicates(records, columns, identifiers),
        "missing": _missing(records, columns, identifiers),
        "single_columns": scores[:STRONGEST],
        "giveaways": [score for score in scores if score["giveaway"]],
        "giveaway_rows": judged,
    }


def _classes(records: pl.DataFrame, domain: Domain) -> list[dict[str, Any]]:
    groups = records.lazy().drop_nulls("label").group_by("label", "part")
    counts = groups.agg(pl.len(), used=(~pl.col("context_only")).sum()).collect(engine="streaming")
    classes = [
        {
            "label": label,
            "family": label if label == NORMAL else domain.reader.family(label),
            "records": rows["len"].sum(),
            "share": rows["len"].sum() / len(records),
            "parts": dict(sorted(rows.select("part", "used").rows())),
        }
        for (label,), rows in counts.group_by("label")
    ]
    return sorted(classes, key=lambda entry: (-entry["records"], entry["label"]))


def _duplicates(
    records: pl.DataFrame, columns: list[str], identifiers: dict[str, str]
) -> dict[str, Any]:
    compared = [name for name in columns if name not in identifiers]
    if identifiers:
        compared.remove("time")  # it was read from one of the identifiers
    hashes = records.select(compared).hash_rows().to_numpy()
    order = np.argsort(hashes)
    copies = np.flatnonzero(np.diff(hashes[order]) == 0)
    labels = records["label"].hash().to_numpy()
    conflicts = order[copies][labels[order[copies]] != labels[order[copies + 1]]]
    return {
        "records": len(copies),
        "share": len(copies) / max(len(records), 1),
        "conflicting": len(np.unique(hashes[conflicts])),
    }


def _missing(
    records: pl.DataFrame, columns: list[str], identifiers: dict[str, str]
) -> list[dict[str, Any]]:
    missing = []
    for column in records.select(columns):
        # A column of bytes is empty on purpose, and a table need not have times.
        if column.dtype == pl.Binary or (column.name == "time" and not column.count()):
            continue
        present = column.is_finite().sum() if column.dtype.is_float() else column.count()
        count = len(column) - int(present)
        name = identifiers.get(column.name, column.name)
        missing.append({"column": name, "records": count, "share": count / max(len(column), 1)})
    return sorted(missing, key=lambda entry: -entry["records"])


def _single_columns(
    records: pl.DataFrame, columns: list[str], identifiers: dict[str, str]
) -> tuple[list[dict[str, Any]], int]:
    """The columns' scores, strongest first, and the number of records that judged them."""
    usable = records["label"].is_not_null() & ~records["context_only"]
    in_train = records["part"] == "train"
    rng = np.random.default_rng(0)
    sides = [np.flatnonzero(usable & side) for side in (in_train, ~in_train)]
    sides = [rng.choice(rows, min(len(rows), GIVEAWAY_ROWS), replace=False) for rows in sides]
    rows = np.sort(np.concatenate(sides))
    learned = in_train[rows].to_numpy()
    attack = (records["label"][rows] != NORMAL).to_numpy()
    if any(len(np.unique(attack[side])) < 2 for side in (learned, ~learned)):
        return [], 0
    scores = {
        name: _score(_codes(records[name][rows], learned), attack, learned) for name in columns
    }
    ranked = [
        {
            "column": identifiers.get(name, name),
            "score": scores[name],
            "identifier": name in identifiers or name == "time",
            "giveaway": scores[name] >= GIVEAWAY_SCORE,
        }
        for name in sorted(columns, key=lambda name: -scores[name])
    ]
    return ranked, len(sides[1])


def _codes(column: pl.Series, learned: np.ndarray) -> np.ndarray:
    """A small number for each value, or for each range of a column with many."""
    if not column.dtype.is_numeric():
        return column.hash().rank("dense").to_numpy()
    values = np.nan_to_num(column.cast(pl.Float64).to_numpy(), nan=-np.inf)
    edges = np.unique(values[learned])
    # A range must hold enough rows to stand for the values between them.
    if len(edges) > min(MOST_VALUES, learned.sum() / 4):
        ordered = np.sort(values[learned])
        edges = np.unique(ordered[:: max(len(ordered) // BINS, 4)])
    return np.searchsorted(edges, values, side="right")


def _score(codes: np.ndarray, attack: np.ndarray, learned: np.ndarray) -> float:
    """The balanced accuracy of flagging the codes that were more usual in attacks when learned."""

    def shares(rows: np.ndarray) -> np.ndarray:
        return np.bincount(codes[rows], minlength=codes.max() + 1) / rows.sum()

    flagged = shares(learned & attack) > shares(learned & ~attack)
    caught = shares(~learned & attack)[flagged]
    passed = shares(~learned & ~attack)[~flagged]
    return round(float(caught.sum() + passed.sum()) / 2, 4)
