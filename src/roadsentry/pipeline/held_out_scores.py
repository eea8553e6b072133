"""The two figures of a detector of clean traffic, from clean time that is new to its profile.

They are its false incidents, and the share of attacks injected into that time that raise one.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.judging import UNJUDGED
from roadsentry.detection.running import Outcome, run_detector
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.contracts.profile import HeldOut
from roadsentry.domains.datasets import recordings_of
from roadsentry.errors import DataError
from roadsentry.evaluation.alerts import attack_records, hourly, number_episodes, score_alerts
from roadsentry.evaluation.outcomes import clean_hours, numbered
from roadsentry.evaluation.scores import IncidentScores
from roadsentry.settings import Plan

ATTACK_SECONDS = 10  # of clean time for each attack, so that one is over before the next
MOST_ATTACKS = 56  # which give the share to within about a tenth


class Unseen(NamedTuple):
    """Clean records with profiles that did not learn from them, and the two figures on those."""

    held_out: HeldOut
    scores: IncidentScores

    @classmethod
    def of(cls, detector: Detector, held_out: HeldOut, plan: Plan) -> Self:
        scores = false_incidents(detector, held_out, plan.domain)
        scores.update(attacks_found(detector, held_out, plan.domain, plan.seed))
        return cls(held_out, scores)


def false_incidents(detector: Detector, held_out: HeldOut, domain: Domain) -> IncidentScores:
    outcomes = [
        _watch(fold_detector, recording)
        for fold_detector, recording in _recordings(detector, held_out)
    ]
    hours = sum(clean_hours(numbered(records, domain)) for _, records in held_out)
    scores = hourly(sum(len(outcome.incidents) for outcome in outcomes), hours)
    scores["notices"] = sum(len(outcome.summary.notices) for outcome in outcomes)
    return scores


def attacks_found(
    detector: Detector, held_out: HeldOut, domain: Domain, seed: int
) -> IncidentScores:
    """The kinds of attack take turns, and each profile gets its share of them."""
    injector = domain.require_injector()
    rng = np.random.default_rng(seed)
    kinds = cycle(injector.kinds)
    alerts, attacks = list[Incident](), list[pl.DataFrame]()
    for fold in held_out:
        left = MOST_ATTACKS // len(held_out)
        for fold_detector, recording in _recordings(detector, [fold]):
            records, count = _room_for_attacks(recording, left, domain)
            if not count:
                continue
            try:
                attacked = injector.inject(
                    records, list(islice(kinds, count)), rng, fold_detector.profile
                )
            except DataError:  # the bus is too quiet to hold them
                continue
            left -= count
            name = f"attacked {len(attacks)}"
            attacked = attacked.with_row_index("record").with_columns(recording=pl.lit(name))
            alerts += _watch(fold_detector, attacked, name).incidents
            attacks.append(attack_records(attacked, domain))
    if not attacks:
        return {
            "episodes": 0,
            "episodes_found": 0,
            "median_delay_seconds": None,
            "longest_delay_seconds": None,
        }
    rule = domain.grouping.rule
    scores = score_alerts(alerts, number_episodes(pl.concat(attacks), rule), rule, hours=0)
    return {
        "episodes": scores["episodes"],
        "episodes_found": scores["episodes_found"],
        "median_delay_seconds": scores["median_delay_seconds"],
        "longest_delay_seconds": scores["longest_delay_seconds"],
    }


def _room_for_attacks(
    recording: pl.DataFrame, most: int, domain: Domain
) -> tuple[pl.DataFrame, int]:
    """Its first records, and how many attacks they have time for."""
    seconds = numbered(recording, domain)["wait_"].cum_sum()
    count = min(int(seconds[-1] // ATTACK_SECONDS), most)
    return recording.filter(seconds < (count + 1) * ATTACK_SECONDS), count


def _recordings(detector: Detector, held_out: HeldOut) -> Iterator[tuple[Detector, pl.DataFrame]]:
    for profile, records in held_out:
        fold_detector = replace(detector, profile=profile)
        yield from ((fold_detector, recording) for _, recording in recordings_of(records))


def _watch(detector: Detector, records: pl.DataFrame, name: str = "") -> Outcome:
    """The model raises no incident, so it need not judge."""
    return run_detector(detector, records.with_columns(pl.lit(True).alias(UNJUDGED)), name)
