"""Counts of what a detector did to labelled records, which take far less room than the records."""

import numpy as np
import polars as pl

from roadsentry.domains.contracts.domain import Domain
from roadsentry.evaluation.alerts import attack_records
from roadsentry.evaluation.metrics import GROUPS, Counted, Ranked, score_counts
from roadsentry.evaluation.outcomes import waits_before
from roadsentry.evaluation.scores import Scores
from roadsentry.reading.recordings import NORMAL

# Beyond so many distinct scores, their log-odds are rounded to one decimal for the AUC.
EXACT_SCORES = 250_000
# Of attack records that lie within this share of the quiet that ends an episode, and are alike,
# only the first and the last are kept.
SAME_MOMENT = 0.1


class Tally:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.clean_seconds = 0.0
        self.unreadable_attacks = 0
        self.unlabelled = pl.Series(dtype=pl.Int64)
        self._cells: list[pl.DataFrame] = []
        self._ranked: list[pl.DataFrame] = []
        self._attacks: list[pl.DataFrame] = []
        self._latest: dict[str, pl.Series] = {}
        self._is_exact = True

    def add(self, records: pl.DataFrame, verdicts: pl.DataFrame, silent: pl.Series) -> None:
        """Add sound records of one `recording`, with their classes. `silent` ones are genuine."""
        name = records["recording"][0]
        label = pl.col("label")
        domain = self.domain
        times = pl.concat([self._latest.get(name, records["time"][:1]), records["time"]])
        self._latest[name] = times.top_k(1)
        waits = waits_before(times, domain)[1:].filter(records["label"] == NORMAL)
        self.clean_seconds += waits.to_numpy().sum(dtype=float)
        self.unlabelled.append(verdicts["record"].filter(records["label"].is_null()))
        outcomes = verdicts.select("score", verdict="label").with_columns(
            records["label"], unit=domain.splitter.units(records, domain.options())
        )
        scored = outcomes.filter(label.is_not_null() & ~silent).with_columns(
            len=pl.lit(1, pl.Int64)
        )
        self._cells.append(scored.group_by("unit", "label", "verdict").agg(pl.sum("len")))
        self._rank(scored.select("unit", "score", "len", attack=label != NORMAL))
        whole = records.with_columns(verdicts["record"], verdict_=verdicts["label"])
        self._attacks.append(self._thinned(whole))

    @property
    def labels(self) -> pl.Series:
        return pl.concat(cells["label"].unique() for cells in self._cells).unique()

    @property
    def attacks(self) -> pl.DataFrame:
        """As `attack_records`, with each one's `line`, `subject` and `verdict_`, and a `count`."""
        return pl.concat(self._attacks)

    def scores(self, learned: list[str]) -> Scores:
        cells, ranked = pl.concat(self._cells), pl.concat(self._ranked)
        return score_counts(
            Counted(
                truth=cells["label"],
                verdicts=cells["verdict"],
                units=cells["unit"].to_numpy(),
                counts=cells["len"].to_numpy(),
            ),
            Ranked(
                attack=ranked["attack"].to_numpy(),
                scores=ranked["score"].to_numpy(),
                units=ranked["unit"].to_numpy(),
                counts=ranked["len"].to_numpy(),
            ),
            learned,
        )

    def _rank(self, rows: pl.DataFrame) -> None:
        self._ranked.append(rows)
        if not self._is_exact or sum(map(len, self._ranked)) > EXACT_SCORES:
            rough = pl.concat(self._ranked if self._is_exact else [rows]).with_columns(
                pl.col("unit") % GROUPS,
                score=(pl.col("score") / (1 - pl.col("score"))).log().round(1),
            )
            whole = pl.concat([rough] if self._is_exact else [self._ranked[0], rough])
            counts = whole.group_by("unit", "score", "attack").agg(pl.sum("len"))
            self._ranked = [counts.select(rows.columns)]
            self._is_exact = False

    def _thinned(self, records: pl.DataFrame) -> pl.DataFrame:
        rule = self.domain.grouping.rule
        records = records.filter(pl.col("label") != NORMAL)
        attacks = attack_records(records, self.domain, "line", "verdict_")
        clock = rule.clock(attacks["time"].to_numpy(), attacks["record"].to_numpy())
        moment = pl.Series("moment", np.floor(clock / (rule.quiet_seconds * SAME_MOMENT)))
        alike = pl.struct("group_key", "label", "verdict_", moment)
        first, last = alike.is_first_distinct(), alike.is_last_distinct()
        attacks = attacks.with_columns(count=pl.len().over(alike) * first, kept=first | last)
        subjects = self.domain.grouping.subjects(records.filter(attacks["kept"])).cast(pl.String)
        return attacks.filter("kept").with_columns(subject=subjects)
