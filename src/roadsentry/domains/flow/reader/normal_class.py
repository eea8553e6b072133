"""The class that `--normal` names, where its name does not say that it is normal traffic."""

import polars as pl

from roadsentry.domains.labels import ATTACK
from roadsentry.reading.labels import class_name
from roadsentry.reading.numbers import ABSENT
from roadsentry.reading.recordings import NORMAL

# What --normal may call the class of the rows that have no label.
EMPTY = ("empty", *ABSENT)


def with_normal(labels: pl.Series, normal: str | int | None) -> pl.Series:
    """The labels, with NORMAL for the class that `normal` names."""
    if normal is None:
        return labels
    if means_unlabelled(normal):
        return labels.fill_null(NORMAL)
    # Where 1 means normal, the 0 that was read as normal means an attack.
    changes = {NORMAL: ATTACK} if label_spelling(normal) in ("1", "true", "yes") else {}
    named = (
        name for name in labels.drop_nulls().unique() if name.casefold() == label_spelling(normal)
    )
    return labels.replace(changes | dict.fromkeys(named, NORMAL))


def means_unlabelled(normal: str | int | None) -> bool:
    return normal is not None and str(normal).strip().lower() in EMPTY


def label_spelling(label: str | int) -> str:
    return (class_name(str(label)) or "").casefold()
