"""From a file's labels to a detector's classes."""

from typing import Literal

import polars as pl

from roadsentry.domains.contracts.domain import Domain
from roadsentry.reading.recordings import NORMAL

Level = Literal["binary", "family", "raw"]
ATTACK = "attack"
MAX_CLASSES = 100


def to_classes(
    labels: pl.Series, domain: Domain, level: Level, known: list[str] | None = None
) -> pl.Series:
    """Labels that differ only in case are one class, spelt as in `known` or as first seen."""
    spellings = {name.casefold(): name for name in known or []}
    classes = {}
    for label in labels.drop_nulls().unique(maintain_order=True):
        name = label
        if label != NORMAL and level != "raw":
            name = ATTACK if level == "binary" else domain.reader.family(label)
        classes[label] = spellings.setdefault(name.casefold(), name)
    return labels.cast(pl.String).replace(classes)
