"""By simulation: each stated 95% bound holds 95% of the time."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta, binom

from roadsentry.domains import get_domain
from roadsentry.evaluation.intervals import interval, upper_bound
from roadsentry.evaluation.metrics import score_verdicts
from roadsentry.evaluation.outcomes import numbered, score_incidents

NAMES = pl.Series(["normal", "flood", "scan"])


def holds(results):
    """As often as a 95% bound would, in all but one run in a thousand."""
    return sum(results) >= binom.ppf(0.001, len(results), 0.95)


def test_independent_records_get_the_exact_bound():
    hits = np.arange(500) < 3
    assert upper_bound(hits, np.ones(500)) == pytest.approx(beta.ppf(0.95, 4, 497))


@pytest.mark.parametrize("rate", [0.001, 0.02, 0.3])
@pytest.mark.parametrize("together", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("units", "size"), [(8, 1000), (100, 60), (2000, 1)])
def test_a_share_is_bounded_however_its_errors_cluster(units, size, together, rate):
    """`together` of the errors come as whole units, as a vehicle on an unknown street does."""
    rng, bounded, covered = np.random.default_rng(0), [], []
    alone = rate * (1 - together) / (1 - rate * together)
    for _ in range(300):
        sizes = rng.geometric(1 / size, units)
        errors = np.where(rng.random(units) < rate * together, sizes, rng.binomial(sizes, alone))
        low, high = interval(errors, sizes)
        bounded.append(rate <= upper_bound(errors, sizes))
        covered.append(low <= rate <= high)
    assert holds(bounded)
    assert holds(covered)


@pytest.mark.parametrize(("units", "size", "error"), [(400, 1, 0.01), (80, 30, 0.04)])
def test_every_interval_covers_its_measure(units, size, error):
    rng = np.random.default_rng(0)

    def score(units, size):
        truth = rng.choice(3, units, p=[0.7, 0.27, 0.03])
        called = np.where(rng.random(units) < error, (truth + rng.integers(1, 3, units)) % 3, truth)
        rows = np.repeat(np.arange(units), size)
        scores = ((called > 0) + rng.random(units).round(1))[rows]
        return score_verdicts(NAMES[truth[rows]], NAMES[called[rows]], scores, rows, list(NAMES))

    true, samples = score(300_000, 1), [score(units, size) for _ in range(150)]
    for measure in true["intervals"]:
        ends = [sample["intervals"][measure] for sample in samples]
        assert holds([low <= true[measure] <= high for low, high in ends]), measure
    assert true["intervals"]["false_alarm_rate"] == [0, true["false_alarm_rate_bound"]]


@pytest.mark.parametrize(("name", "subject"), [("flow", "@src_ip"), ("v2x", "pseudonym")])
def test_a_tenth_of_the_units_bounds_the_false_incidents_of_all(name, subject):
    domain, rng, bounded = get_domain(name), np.random.default_rng(0), []
    size, hours, per_hour = domain.grouping.rule.least_records, 4, 3
    units = np.arange(hours * 3600) // size
    records = pl.DataFrame(
        {"time": np.arange(len(units)) * 1.0, "unit": units, subject: units.astype(str)}
    )
    records = records.with_columns(recording=pl.lit("day"), label=pl.lit("normal"), injected=False)
    records = numbered(records.with_columns(line=1), domain)
    for _ in range(60):
        flagged = (rng.random(units[-1] + 1) < per_hour * size / 3600)[units]
        part = (rng.random(units[-1] + 1) < 0.1)[units]
        scores = score_incidents(records.filter(part), NAMES[flagged[part].astype(int)], domain)
        assert scores["clean_hours"] == pytest.approx(hours / 10, rel=0.25)
        bounded.append(per_hour <= scores["false_incidents_per_hour_bound"])
    assert holds(bounded)
