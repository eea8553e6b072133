import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from roadsentry.federation.privacy import Terms, epsilon_of, noise_for


def test_epsilon_without_sampling_is_that_of_the_exact_gaussian_formula():
    """Balle and Wang (2018), theorem 8. A hundred steps at noise 20 are one at noise 2."""

    def delta(epsilon):
        return norm.cdf(0.25 - 2 * epsilon) - np.exp(epsilon) * norm.cdf(-0.25 - 2 * epsilon)

    exact = brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 10)
    assert exact <= epsilon_of(Terms(epsilon=2, rounds=20, steps=5, rate=1), 20) <= exact * 1.01


@pytest.mark.parametrize("epsilon", [0.3, 3, 10])
def test_the_default_run_meets_its_delta_by_an_independent_estimate(epsilon):
    """The privacy loss of whole runs is simulated, tilted towards its tail and weighted back."""
    terms, rng = Terms(epsilon=epsilon), np.random.default_rng(0)
    noise, steps = noise_for(terms), terms.rounds * terms.steps
    outputs = np.linspace(-12 * noise, 12 * noise + 1, 20_001)
    absent, drawn = norm.pdf(outputs, 0, noise), norm.pdf(outputs, 1, noise)
    present = (1 - terms.rate) * absent + terms.rate * drawn
    loss, present = np.log(present / absent), present / present.sum()

    def tilted(tilt):
        return present * np.exp(tilt * loss)

    tilt = brentq(lambda t: steps * np.average(loss, weights=tilted(t)) - epsilon, 0, 60)
    scale = tilted(tilt).sum()
    totals = rng.choice(loss, (10_000, steps), p=tilted(tilt) / scale).sum(axis=1)
    excess = np.maximum(1 - np.exp(epsilon - totals), 0)
    assert np.mean(excess * scale**steps * np.exp(-tilt * totals)) == pytest.approx(1e-5, rel=0.1)
    assert 0.99 * epsilon < epsilon_of(terms, noise) <= epsilon


@pytest.mark.parametrize("epsilon", [0.01, 100])
@pytest.mark.parametrize("rounds", [1, 1000])
def test_noise_is_found_at_the_ends_of_the_range(epsilon, rounds):
    terms = Terms(epsilon=epsilon, rounds=rounds)
    assert 0.98 * epsilon < epsilon_of(terms, noise_for(terms)) <= epsilon
