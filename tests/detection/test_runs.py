import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.detection.incidents import number_runs
from roadsentry.detection.runs import FEW, Coded, Flagged, Gatherer
from roadsentry.domains.contract import IncidentRule

RULE = IncidentRule(quiet_seconds=2.0, quiet_records=5, least_records=3)


def one_by_one(threads, times, numbers):
    """The rule, as slowly and plainly as it can be put."""
    runs, latest = [], {}
    for thread, time, number in zip(threads, times, numbers, strict=True):
        run = latest.get(thread)
        if not run or (number - run[-1][1] > 5 if np.isnan(time) else time - run[-1][0] > 2):
            run = latest[thread] = []
            runs.append(run)
        run.append((time, number))
    return sorted((run[0][1], run[-1][1], len(run)) for run in runs if len(run) >= 3)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), min_size=1, max_size=60),
    st.booleans(),
    st.sets(st.integers(1, 59)),
)
def test_runs_follow_the_rule_in_any_chunks(flags, timed, cuts):
    threads, steps = zip(*flags, strict=True)
    numbers = np.cumsum(steps)
    times = numbers / 2 if timed else np.full(len(numbers), np.nan)
    table = pl.DataFrame({"thread": threads, "record": numbers, "time": times}, nan_to_null=True)
    told = {"open": [], "closed": []}
    gatherer = Gatherer(
        RULE,
        lambda records, features: "",
        lambda run, status: told[status].append((run.first_record, run.last_record, run.count)),
    )
    for rows in filter(len, np.split(np.arange(len(table)), sorted(cuts))):
        coded, scores = Coded.of(table["thread"][rows]), np.ones(len(rows))
        gatherer.add(
            Flagged(
                table[rows], scores, numbers[rows], times[rows], scores, scores > 0, *[coded] * 3
            )
        )
        gatherer.close(lambda _, now=times[rows[-1]]: now, numbers[rows[-1]])
    gatherer.close_all()

    expected = one_by_one(threads, times, numbers)
    assert sorted(told["closed"]) == expected
    assert sorted(first for first, *_ in told["open"]) == [first for first, *_ in expected]
    sizes = number_runs(table, RULE)["run"].value_counts()["count"]
    assert sorted(sizes.filter(sizes >= 3)) == sorted(count for *_, count in expected)


def test_few_and_many_texts_are_coded_alike():
    for copies in 1, FEW:
        texts = pl.Series(["b", None, "a", "b"] * copies)
        counts = Coded.of(texts).tally(np.arange(len(texts)))
        assert counts == {"b": 2 * copies, "": copies, "a": copies}
