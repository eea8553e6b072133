"""The incidents that `detect` would raise, against the attacks that were really there.

Alerts are closed incidents that list their `members`, and whose `source` is their recording.
Attacks are a table of `recording`, `record`, `time` and `episode`, a row for each attack record.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.stats import gamma

from roadsentry.detection.bursts import Bursts
from roadsentry.detection.candidates import Candidate
from roadsentry.detection.flagged import Coded, Flagged, split_at_gaps
from roadsentry.detection.gatherer import Gatherer
from roadsentry.detection.incidents import Incident
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.contracts.grouping import IncidentRule
from roadsentry.evaluation.intervals import CONFIDENCE
from roadsentry.evaluation.scores import IncidentScores
from roadsentry.reading.recordings import NORMAL


def alerts_of_verdicts(
    records: pl.DataFrame, verdicts: pl.Series, domain: Domain
) -> list[Incident]:
    """The incidents in another program's verdicts, which come with no detector to run.

    The records have their numbers in `record`.
    """
    alerts: list[Incident] = []
    records = records.with_columns(verdict_=verdicts.cast(pl.String))
    for (name,), recording in records.group_by("recording"):
        alerts += _gather(recording, str(name), domain)
    return alerts


def _gather(records: pl.DataFrame, name: str, domain: Domain) -> list[Incident]:
    is_flagged = records["verdict_"] != NORMAL
    chosen = records.filter(is_flagged)
    if chosen.is_empty():
        return []
    incidents = []

    def report(candidate: Candidate, status: str) -> None:
        if status == "closed":
            incidents.append(Incident.of(candidate, name, status))

    numbers, _ = _numbers_and_times(chosen)
    flagged = Flagged.of(domain, chosen, chosen["verdict_"], numbers)
    newcomers = domain.grouping.newcomers(records).filter(is_flagged).to_numpy()
    gatherer = Gatherer(domain.grouping.rule, report, list_members=True)
    gatherer.add(flagged._replace(newcomers=newcomers))
    gatherer.close_all()
    return incidents


def attack_records(records: pl.DataFrame, domain: Domain, *further: str) -> pl.DataFrame:
    """What `number_episodes` needs of the records that are labelled as an attack."""
    attacks = records.filter(pl.col("label") != NORMAL)
    group_keys = domain.grouping.group_keys(attacks, attacks["label"]).cast(pl.String)
    scopes = domain.grouping.scopes(attacks, attacks["label"]).cast(pl.String)
    recording = pl.col("recording").cast(pl.String)
    return attacks.select(
        recording, "record", "time", "label", *further, group_key=group_keys, scope=scopes
    )


def number_episodes(attacks: pl.DataFrame, rule: IncidentRule) -> pl.DataFrame:
    """An episode is an attack's records up to a gap. It follows from the labels alone."""
    numbered = [attacks.clear().with_columns(episode=pl.lit(0, pl.Int64))]
    count = 0
    for recording in attacks.partition_by("recording"):
        numbers, times = _numbers_and_times(recording)
        group_keys, scopes = Coded.of(recording["group_key"]), Coded.of(recording["scope"])
        groups = Bursts(rule).join(group_keys, scopes, times, numbers)
        order, starts = split_at_gaps(groups.codes, times, numbers, rule)
        numbered.append(recording[order].with_columns(episode=starts.cumsum() + count))
        count += int(starts.sum())
    return pl.concat(numbered)


def match_alerts(alerts: list[Incident], attacks: pl.DataFrame, rule: IncidentRule) -> pl.DataFrame:
    """A row for each `alert` (by its index) and `episode` that it is about, with the time `at`.

    An alert is about the attacks among its records. One from a check is also about those during it
    or just before, since a check may flag no record, or fire once an attack is over.
    """
    schema: Any = {"alert": pl.Int64, "recording": pl.String, "record": attacks.schema["record"]}
    listed = np.append(np.sort(attacks["record"].to_numpy()), np.iinfo(np.int64).max)
    flagged = (np.concatenate([np.zeros(0, int), *(alert.members or [])]) for alert in alerts)
    members = [numbers[listed[listed.searchsorted(numbers)] == numbers] for numbers in flagged]
    owners = np.repeat(np.arange(len(alerts)), list(map(len, members)))
    sources = pl.Series([alert.source for alert in alerts], dtype=pl.String)
    hits = pl.DataFrame([owners, sources[owners], np.concatenate([owners[:0], *members])], schema)
    matches = [hits.join(attacks, ["recording", "record"]).select("alert", "episode", "time")]
    for number, alert in enumerate(alerts):
        if not alert.by_records:
            near = attacks.filter(pl.col("recording") == alert.source, _during(alert, rule))
            matches.append(near.select(pl.lit(number, pl.Int64).alias("alert"), "episode", "time"))
    opened = pl.Series([alert.opened for alert in alerts], dtype=pl.Float64)
    firsts = pl.concat(matches).group_by("alert", "episode").agg(pl.min("time"))
    return firsts.select("alert", "episode", at=pl.max_horizontal("time", opened[firsts["alert"]]))


class Matched(NamedTuple):
    """The `false` alerts, and each episode's first `record` and `time`.

    An episode that was found also has its first `alert`, by its index, and the `delay` to it.
    """

    false: list[Incident]
    episodes: pl.DataFrame

    def scores(self, hours: float) -> IncidentScores:
        delays = self.episodes.select(pl.median("delay").alias("median"), pl.max("delay"))
        return {
            **hourly(len(self.false), hours),
            "episodes": len(self.episodes),
            "episodes_found": self.episodes["alert"].count(),
            "median_delay_seconds": delays["median"].item(),
            "longest_delay_seconds": delays["delay"].item(),
        }


def match(
    alerts: list[Incident],
    attacks: pl.DataFrame,
    rule: IncidentRule,
    counts: Callable[[pl.Series], pl.Series] | None = None,
) -> Matched:
    """Only the alerts and episodes are kept that begin on a record whose number `counts`."""
    matches = match_alerts(alerts, attacks, rule).sort("at", "alert")
    episodes = attacks.group_by("episode").agg(pl.first("record"), pl.min("time")).sort("record")
    is_false = ~np.isin(np.arange(len(alerts)), matches["alert"])
    if counts:
        opened = pl.Series(
            [alert.opened_record for alert in alerts], dtype=attacks.schema["record"]
        )
        is_false &= counts(opened).to_numpy()
        episodes = episodes.filter(counts(episodes["record"]))
    firsts = matches.unique("episode", keep="first")
    episodes = episodes.join(firsts, "episode", how="left", maintain_order="left")
    return Matched(
        list(compress(alerts, is_false)), episodes.with_columns(delay=pl.col("at") - pl.col("time"))
    )


def score_alerts(
    alerts: list[Incident],
    attacks: pl.DataFrame,
    rule: IncidentRule,
    hours: float,
    scored: pl.Series | None = None,
) -> IncidentScores:
    """If only some records are `scored`, only the alerts and episodes that begin on those count."""
    counts = None if scored is None else lambda numbers: numbers.is_in(scored.implode())
    return match(alerts, attacks, rule, counts).scores(hours)


def hourly(false_incidents: int, hours: float | None) -> IncidentScores:
    """The rate of false incidents, and the upper bound that so many clean hours support."""
    bound = float(gamma.ppf(CONFIDENCE, false_incidents + 1))
    return {
        "false_incidents": false_incidents,
        "clean_hours": hours or None,
        "false_incidents_per_hour": false_incidents / hours if hours else None,
        "false_incidents_per_hour_bound": bound / hours if hours else None,
    }


def _during(alert: Incident, rule: IncidentRule) -> pl.Expr:
    if alert.start is not None and alert.end is not None:
        return pl.col("time").is_between(alert.start - rule.quiet_seconds, alert.end)
    opened = alert.opened_record or 0
    first, last = min(alert.first_record or opened, opened), alert.last_record or opened
    return pl.col("record").cast(pl.Int64).is_between(first - rule.quiet_records, max(last, opened))


def _numbers_and_times(records: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return records["record"].cast(pl.Int64).to_numpy(), records["time"].cast(pl.Float64).to_numpy()
