import numpy as np
import pytest

from roadsentry.operation.drift import stability_index

DRAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "mostly zero": lambda rng, size: rng.exponential(size=size) * (rng.random(size) < 0.05),
    "constant": lambda rng, size: np.ones(size),
    "missing": lambda rng, size: np.full(size, np.nan),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("size", [200, 5000])
def test_two_samples_of_one_population_do_not_drift(kind, size):
    rng = np.random.default_rng(0)
    indexes = [stability_index(DRAWS[kind](rng, 5000), DRAWS[kind](rng, size)) for _ in range(20)]
    assert max(indexes) < 0.15


def test_a_shift_scores_about_its_square():
    rng = np.random.default_rng(0)
    assert stability_index(rng.normal(size=50_000), rng.normal(0.5, size=50_000)) == pytest.approx(
        0.25, abs=0.03
    )


@pytest.mark.parametrize("value", [0.3, -1.0, np.nan])
@pytest.mark.parametrize("categorical", [False, True])
def test_a_value_that_was_never_seen_is_drift(value, categorical):
    new = np.where(np.arange(1000) < 100, value, 0.0)
    assert stability_index(np.zeros(1000), new, categorical) > 0.25
