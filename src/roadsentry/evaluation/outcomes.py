"""What a detector did to labelled records, and what an operator would have felt of it."""

import numpy as np
import polars as pl

from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.datasets import recordings_of
from roadsentry.evaluation.alerts import (
    alerts_of_verdicts,
    attack_records,
    number_episodes,
    score_alerts,
)
from roadsentry.evaluation.metrics import score_verdicts
from roadsentry.evaluation.scores import IncidentScores, Scores
from roadsentry.reading.recordings import NORMAL


def numbered(records: pl.DataFrame, domain: Domain) -> pl.DataFrame:
    """A whole data set, with each record's number in `record` and the seconds that it stands for.

    Those are the wait since the record before it, so a tenth of the records has a tenth of the
    time. A wait that would close an incident is a gap in the recording, and not time under watch.
    """
    waits = pl.concat(waits_before(rows["time"], domain) for _, rows in recordings_of(records))
    return records.with_row_index("record").with_columns(wait_=waits)


def waits_before(times: pl.Series, domain: Domain) -> pl.Series:
    waits = times.cum_max().diff()
    wait = pl.when(waits <= domain.grouping.rule.quiet_seconds).then(waits).otherwise(0.0)
    return pl.select(wait.cast(pl.Float32)).to_series()


def clean_hours(records: pl.DataFrame) -> float:
    """Take `numbered` records. Injected copies add no time, and a shared stretch counts once."""
    genuine = records.lazy().filter(~pl.col("injected"))
    seconds = pl.col("wait_").cast(pl.Float64) / pl.col("recording").n_unique().over("unit")
    return genuine.select(seconds.filter(pl.col("label") == NORMAL).sum()).collect().item() / 3600


def score_records(
    records: pl.DataFrame,
    verdicts: pl.Series,
    scores: np.ndarray,
    classes: list[str],
    domain: Domain,
) -> Scores:
    """The scores of a model's verdicts on `numbered` records, with incidents and delays."""
    units = records["unit"].to_numpy()
    return {
        **score_verdicts(records["label"], verdicts, scores, units, classes),
        **score_incidents(records, verdicts, domain),
    }


def score_incidents(records: pl.DataFrame, verdicts: pl.Series, domain: Domain) -> IncidentScores:
    """False incidents in injected copies do not count, as those add no hours."""
    rule = domain.grouping.rule
    alerts = alerts_of_verdicts(records, verdicts, domain)
    attacks = number_episodes(attack_records(records, domain), rule)
    counted = records.filter(~pl.col("injected") | (pl.col("label") != NORMAL))["record"]
    return score_alerts(alerts, attacks, rule, clean_hours(records), counted)
