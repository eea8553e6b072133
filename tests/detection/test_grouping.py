import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.detection.flagged import FEW, Coded, Flagged
from roadsentry.detection.gatherer import Gatherer
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.grouping import IncidentRule

RULE = IncidentRule(quiet_seconds=2.0, quiet_records=5, least_records=3, burst_seconds=-1)


def flagged(subjects, times, numbers):
    """Records of one class, each with its subject as its group key."""
    coded, label = Coded.of(subjects), Coded.same("attack", len(numbers))
    return Flagged(
        records=subjects.to_frame(),
        features=np.zeros((len(numbers), 0)),
        numbers=numbers,
        times=times,
        scores=np.ones(len(numbers)),
        by_model=np.ones(len(numbers), bool),
        labels=label,
        subjects=coded,
        group_keys=coded,
        scopes=label,
        targets=None,
        lines=numbers,
    )


def one_by_one(group_keys, times, numbers):
    """The rule, as slowly and plainly as it can be put."""
    candidates, latest = [], {}
    for group_key, time, number in zip(group_keys, times, numbers, strict=True):
        candidate = latest.get(group_key)
        if not candidate or (
            number - candidate[-1][1] > 5 if np.isnan(time) else time - candidate[-1][0] > 2
        ):
            candidate = latest[group_key] = []
            candidates.append(candidate)
        candidate.append((time, number))
    return sorted(
        (candidate[0][1], candidate[-1][1], len(candidate))
        for candidate in candidates
        if len(candidate) >= 3
    )


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=1, max_size=60),
    st.booleans(),
    st.sets(st.integers(1, 59)),
)
def test_incidents_follow_the_rule_in_any_chunks(flags, timed, cuts):
    group_keys, steps = zip(*flags, strict=True)
    numbers = np.cumsum(steps)
    times = numbers / 2 if timed else np.full(len(numbers), np.nan)
    told = {"open": [], "closed": []}
    gatherer = Gatherer(
        RULE,
        lambda candidate, status: told[status].append(
            (candidate.first_record, candidate.last_record, candidate.count)
        ),
    )
    for rows in filter(len, np.split(np.arange(len(numbers)), sorted(cuts))):
        gatherer.add(flagged(pl.Series(group_keys)[rows], times[rows], numbers[rows]))
        gatherer.close(lambda _, now=times[rows[-1]]: now, numbers[rows[-1]])
    gatherer.close_all()

    expected = one_by_one(group_keys, times, numbers)
    assert sorted(told["closed"]) == expected
    assert sorted(first for first, *_ in told["open"]) == [first for first, *_ in expected]


def alerts(domain, times, subjects, cuts=()):
    """When each incident opened, and its size, if all these records are flagged."""
    order, closed = np.argsort(times, kind="stable"), []
    times, subjects = np.array(times, float)[order], pl.Series(subjects).cast(pl.String)[order]

    def report(candidate, status):
        if status == "closed":
            closed.append((candidate.opening.time, candidate.count))

    gatherer = Gatherer(get_domain(domain).grouping.rule, report)
    for rows in filter(len, np.split(np.arange(len(times)), sorted(cuts))):
        gatherer.add(flagged(subjects[rows], times[rows], rows + 1))
        gatherer.close(lambda _, now=times[rows[-1]]: now, rows[-1] + 1)
    gatherer.close_all()
    return sorted(closed)


TRICKLE, FLOOD = np.arange(6) * 540.0, 2000 + np.arange(5000) / 100


def test_a_trickle_does_not_hide_a_new_source():
    assert alerts("flow", [*TRICKLE, *FLOOD], ["a"] * 6 + ["b"] * 5000) == [(0, 6), (2000, 5000)]


def test_a_trickle_does_not_hide_a_surge_from_its_own_source():
    assert alerts("flow", [*TRICKLE, *FLOOD], ["a"] * 5006) == [(0, 103), (2000.99, 4903)]


def test_neither_an_earlier_flood_nor_stray_sources_hide_a_flood():
    assert len(alerts("flow", [*FLOOD - 2000, *TRICKLE, *FLOOD], ["a"] * 10_006)) == 2
    strays = np.arange(1900, 2100, 8) + 0.5
    assert (2000, 5000) in alerts("flow", [*strays, *FLOOD], [*map(str, strays), *["b"] * 5000])


def test_a_flood_from_a_thousand_addresses_is_one_incident():
    assert alerts("flow", FLOOD, np.arange(5000) % 1000) == [(2000, 5000)]


@pytest.mark.parametrize("domain", ["can", "flow", "v2x"])
def test_an_incident_ends_after_an_hour(domain):
    assert [count for _, count in alerts(domain, np.arange(9000), ["a"] * 9000)] == [
        3600,
        3600,
        1800,
    ]


def test_a_new_pseudonym_in_every_beacon_is_an_incident_and_stray_flags_are_none():
    assert alerts("v2x", np.arange(40), np.arange(40)) == [(7, 36)]
    assert alerts("v2x", np.arange(40) * 4, np.arange(40)) == []


@settings(max_examples=40)
@given(st.sampled_from(["flow", "v2x"]), st.integers(0, 999), st.sets(st.integers(1, 1500)))
def test_bursts_and_surges_are_the_same_in_any_chunks(domain, seed, cuts):
    rng = np.random.default_rng(seed)
    times = np.repeat(rng.choice([0.01, 1, 12, 500], 10), 150).cumsum()
    subjects = rng.integers(np.repeat(rng.choice([1, 3, 500], 15), 100))
    assert alerts(domain, times, subjects, cuts) == alerts(domain, times, subjects)


@given(st.sets(st.integers(1, 59)))
def test_a_sender_that_changes_its_attack_alerts_again(cuts):
    labels, told = pl.Series(["DoS"] * 20 + ["DoS", "stop"] * 10 + ["replay"] * 20), []
    gatherer = Gatherer(
        get_domain("v2x").grouping.rule,
        lambda candidate, status: told.append((status, candidate.escalation)),
    )
    for rows in filter(len, np.split(np.arange(60), sorted(cuts | {10}))):
        records = flagged(pl.Series(["a"] * len(rows)), rows * 1.0, rows + 1)
        gatherer.add(records._replace(labels=Coded.of(labels[rows])))
    assert [status for status, _ in told] == ["open", "escalated"]
    assert told[1][1].classes == ("replay",)


def test_few_and_many_texts_are_coded_alike():
    for copies in 1, FEW:
        texts = pl.Series(["b", None, "a", "b"] * copies)
        counts = Coded.of(texts).tally(np.arange(len(texts)))
        assert counts == {"b": 2 * copies, "": copies, "a": copies}
