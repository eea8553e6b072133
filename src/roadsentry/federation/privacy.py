"""What a run may cost, the noise that keeps it there, and the only source of secret randomness."""

import secrets
from functools import cache
from typing import Annotated

import dp_accounting as dp
import numpy as np
from pydantic import Field
from scipy.special import ndtri

from roadsentry.domains.options import Options
from roadsentry.errors import RoadsentryError

Delta = Annotated[float, Field(ge=1e-9, le=0.01)]


class PrivacyError(RoadsentryError):
    """A site cannot take part without breaking its budget or its guarantee."""


class Terms(Options):
    """A run's public settings. None depends on any site's records, not even on their number."""

    epsilon: Annotated[float, Field(ge=0.01, le=100)]
    delta: Delta = 1e-5
    rounds: Annotated[int, Field(ge=1, le=1000)] = 60
    steps: Annotated[int, Field(ge=1, le=100)] = 5  # at each site, in each round
    rate: Annotated[float, Field(ge=0.001, le=1)] = 0.1  # the chance that a step draws a record
    stride: Annotated[float, Field(gt=0, le=10)] = 1.0  # how far one step moves the weights

    @property
    def reach(self) -> float:
        """The farthest that an honest site moves the weights in a round."""
        return self.steps * self.stride


def epsilon_of(terms: Terms, noise: float) -> float:
    """The epsilon of one record that is added or removed, over every step of every round."""
    accountant = _accountant(terms).compose(_privacy_event(terms, noise))
    return float(accountant.get_epsilon(terms.delta))


@cache
def noise_for(terms: Terms) -> float:
    """The least noise, as a multiple of the clipping length, that keeps a run within its terms."""
    # The search starts high, since the accountant's time and memory soar with little noise.
    enough = dp.get_sigma_gaussian(terms.epsilon, terms.delta) * 1.1
    enough *= np.sqrt(terms.rounds * terms.steps)
    while epsilon_of(terms, enough / 1.5) <= terms.epsilon:
        enough /= 1.5
    return float(
        dp.calibrate_dp_mechanism(
            lambda: _accountant(terms),
            lambda noise: _privacy_event(terms, noise),
            terms.epsilon,
            terms.delta,
            dp.ExplicitBracketInterval(enough / 1.5, enough),
            tol=enough / 1000,
        )
    )


def secret_uniform(count: int) -> np.ndarray:
    """Between 0 and 1, from the system's cryptographic generator. There is no seed to leak."""
    bits = np.frombuffer(secrets.token_bytes(8 * count), np.uint64) >> np.uint64(12)
    return (bits + 0.5) / 2.0**52


def secret_normal(count: int) -> np.ndarray:
    return ndtri(secret_uniform(count))


def _accountant(terms: Terms) -> dp.PrivacyAccountant:
    # It rounds against us, so a coarse grid is safe. This one overstates epsilon by under 1%.
    return dp.pld.PLDAccountant(dp.NeighboringRelation.ADD_OR_REMOVE_ONE, terms.epsilon / 3000)


def _privacy_event(terms: Terms, noise: float) -> dp.DpEvent:
    step = dp.PoissonSampledDpEvent(terms.rate, dp.GaussianDpEvent(noise))
    return dp.SelfComposedDpEvent(step, terms.rounds * terms.steps)
