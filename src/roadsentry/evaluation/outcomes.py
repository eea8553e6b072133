"""What a detector did to labelled records, and what an operator would have felt of it.

Outcomes have a row for each record: `recording`, `record`, `time`, `unit`, `injected`, `truth`,
`verdict`, `score`, and `thread` (for attacks and flagged records) and `seconds` (of clean traffic).
"""

import numpy as np
import polars as pl
from scipy.stats import gamma

from roadsentry.detection.incidents import number_runs
from roadsentry.domains.contract import Domain, IncidentRule
from roadsentry.evaluation.metrics import CONFIDENCE, score_verdicts
from roadsentry.evaluation.scores import IncidentScores, Scores
from roadsentry.reading.recordings import NORMAL

# A longer wait for the next record is a gap in the recording, and not time under watch.
LONGEST_WAIT_SECONDS = 5.0


def make_outcomes(
    records: pl.DataFrame, verdicts: pl.Series, scores: np.ndarray, domain: Domain
) -> pl.DataFrame:
    """`records` are rows of a data set, each with its number in `record`."""
    outcomes = records.select(
        "recording", "record", "time", "unit", "injected", truth="label"
    ).with_columns(verdict=verdicts.cast(pl.String), score=scores, seconds=clean_seconds(records))
    flagged = pl.col("verdict") != NORMAL
    noted = outcomes.select(flagged | (pl.col("truth") != NORMAL)).to_series()
    labels = outcomes.select(pl.when(flagged).then("verdict").otherwise("truth")).to_series()
    threads = pl.repeat(None, len(records), dtype=pl.String, eager=True)
    if noted.any():
        found = domain.threads(records.filter(noted), labels.filter(noted))
        threads.scatter(noted.arg_true(), found.cast(pl.String))
    return outcomes.with_columns(thread=threads)


def clean_seconds(records: pl.DataFrame) -> pl.Series:
    """The time that each normal record stands for. A stretch that files share counts once."""
    wait = (pl.col("time").cum_max().diff()).over("recording")
    clean = (pl.col("label") == NORMAL) & ~pl.col("injected") & (wait <= LONGEST_WAIT_SECONDS)
    copies = pl.col("recording").filter(~pl.col("injected")).n_unique().over("unit")
    return records.select(pl.when(clean).then(wait / copies).otherwise(0.0)).to_series()


def score_outcomes(outcomes: pl.DataFrame, classes: list[str], rule: IncidentRule) -> Scores:
    """The scores of the verdicts, with incidents and delays."""
    scores, units = outcomes["score"].to_numpy(), outcomes["unit"].to_numpy()
    return {
        **score_verdicts(outcomes["truth"], outcomes["verdict"], scores, units, classes),
        **hourly(count_false_incidents(outcomes, rule), float(outcomes["seconds"].sum()) / 3600),
        **_episodes(outcomes, rule),
    }


def hourly(false_incidents: int, hours: float | None) -> IncidentScores:
    """The rate of false incidents, and the upper bound that so many clean hours support."""
    bound = float(gamma.ppf(CONFIDENCE, false_incidents + 1))
    return {
        "false_incidents": false_incidents,
        "clean_hours": hours or None,
        "false_incidents_per_hour": false_incidents / hours if hours else None,
        "false_incidents_per_hour_bound": bound / hours if hours else None,
    }


def count_false_incidents(outcomes: pl.DataFrame, rule: IncidentRule) -> int:
    """Incidents with no attack among their records. Injected copies add neither these nor hours."""
    flagged = outcomes.filter(pl.col("verdict") != NORMAL, ~pl.col("injected"))
    runs = _runs(flagged, rule).group_by("run")
    false = runs.agg(false=(pl.col("truth") == NORMAL).all() & (pl.len() >= rule.least_records))
    return int(false["false"].sum())


def _episodes(outcomes: pl.DataFrame, rule: IncidentRule) -> IncidentScores:
    """Runs of true attack records: how many had a record flagged, and how soon."""
    flagged = pl.col("verdict") != NORMAL
    episodes = (
        _runs(outcomes.filter(pl.col("truth") != NORMAL), rule)
        .group_by("run")
        .agg(
            found=flagged.any(),
            delay=(pl.col("time").filter(flagged).first() - pl.col("time").first()).abs(),
        )
    )
    median, longest = episodes.select(median=pl.median("delay"), longest=pl.max("delay")).row(0)
    return {
        "episodes": len(episodes),
        "episodes_found": int(episodes["found"].sum()),
        "median_delay_seconds": median,
        "longest_delay_seconds": longest,
    }


def _runs(outcomes: pl.DataFrame, rule: IncidentRule) -> pl.DataFrame:
    thread = pl.concat_str(pl.col("recording").cast(pl.String), pl.col("thread"), ignore_nulls=True)
    return number_runs(outcomes.with_columns(thread=thread), rule)
