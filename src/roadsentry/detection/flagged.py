"""The flagged records of one chunk.

This is NumPy, since a live source brings a few records at a time, and one Polars query costs more
than scoring them.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.contracts.grouping import IncidentRule

FEW = 256  # texts, for which a dictionary is quicker than a query


@dataclass(frozen=True)
class Coded:
    """Texts as indexes into `names`. A null is the empty text."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        if len(texts) <= FEW:
            known: dict[str, int] = {}
            codes = [known.setdefault(text or "", len(known)) for text in texts.to_list()]
            return cls(np.array(codes, int), list(known))
        if isinstance(texts.dtype, pl.Enum) and not texts.null_count():
            return cls(texts.to_physical().to_numpy(), texts.dtype.categories.to_list())
        if texts.eq_missing(texts[0]).all():
            return cls.same(texts[0] or "", len(texts))
        texts = texts.cast(pl.String).fill_null("")
        return cls.of(texts.cast(pl.Enum(texts.unique())))

    @classmethod
    def same(cls, text: str, count: int) -> Self:
        return cls(np.zeros(count, int), [text])

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.codes[rows], self.names)

    def text(self, row: int) -> str:
        return self.names[self.codes[row]]

    def blanked(self, rows: np.ndarray) -> Self:
        return type(self)(
            np.where(rows, len(self.names), self.codes.astype(int)), [*self.names, ""]
        )

    def with_victims(self, victims: Self) -> Self:
        """Split each of these group keys by the victims of its records."""
        width = len(victims.names)
        pairs, codes = np.unique(
            self.codes.astype(int) * width + victims.codes, return_inverse=True
        )
        names = (
            victim_key(self.names[pair // width], victims.names[pair % width])
            for pair in pairs.tolist()
        )
        return type(self)(codes, list(names))

    def tally(self, rows: np.ndarray) -> dict[str, int]:
        if len(rows) <= FEW:  # there may be thousands of names, too many to count each
            counted = Counter(self.codes[rows].tolist())
            return {self.names[code]: counted[code] for code in sorted(counted)}
        counts = np.bincount(self.codes[rows])
        codes = counts.nonzero()[0]
        names = [self.names[code] for code in codes.tolist()]
        return dict(zip(names, counts[codes].tolist(), strict=True))


def victim_key(group_key: str, victim: str) -> str:
    return f"{group_key} to {victim}"


class Flagged(NamedTuple):
    """`times` is NaN where there is none. `group_keys`, `scopes` and `targets` are the domain's.

    `by_model` is true where the model flagged with no other check to go by, and `newcomers` where
    the subject was not heard before, where that can be told.
    """

    records: pl.DataFrame
    features: np.ndarray
    numbers: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    by_model: np.ndarray
    labels: Coded
    subjects: Coded
    group_keys: Coded
    scopes: Coded
    targets: Coded | None
    lines: np.ndarray
    newcomers: np.ndarray | None = None
    places: np.ndarray | None = None  # each one's row in `records`, if that is in another order

    @classmethod
    def of(
        cls, domain: Domain, records: pl.DataFrame, verdicts: pl.Series, numbers: np.ndarray
    ) -> Self:
        """The records as if the model were sure of each, and had no features to show."""
        subjects = domain.grouping.subjects(records)
        targets = domain.grouping.targets(records, subjects)
        return cls(
            records=records,
            features=np.zeros((len(records), 0)),
            numbers=numbers,
            times=records["time"].to_numpy(),
            scores=np.ones(len(records)),
            by_model=np.ones(len(records), bool),
            labels=Coded.of(verdicts),
            subjects=Coded.of(subjects),
            group_keys=Coded.of(domain.grouping.group_keys(records, verdicts)),
            scopes=Coded.of(domain.grouping.scopes(records, verdicts)),
            targets=None if targets is None else Coded.of(targets),
            lines=records["line"].to_numpy(),
        )

    def by_group(self, groups: Coded) -> Self:
        """Put each group's `records` together, so that its evidence is a slice of them."""
        order = groups.codes.argsort(kind="stable")
        return self._replace(records=self.records[order], places=order.argsort())

    def evidence(self, rows: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
        places = rows if self.places is None else self.places[rows]
        return take(self.records, places), self.features[rows]


def split_at_gaps(
    groups: np.ndarray, times: np.ndarray, numbers: np.ndarray, rule: IncidentRule
) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts records by group, and which of them then start a group or end a gap."""
    order = groups.argsort(kind="stable")
    groups, times, numbers = groups[order], times[order], numbers[order]
    starts = np.ones(len(order), bool)
    gaps = rule.is_gap(times[1:] - times[:-1], numbers[1:] - numbers[:-1])
    starts[1:] = gaps | (groups[1:] != groups[:-1])
    return order, starts


def take(records: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """The ascending `rows`. A slice costs a fraction of a gather."""
    first, last = int(rows[0]), int(rows[-1])
    return records.slice(first, len(rows)) if last - first < len(rows) else records[rows]
