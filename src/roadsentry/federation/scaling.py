"""Scales under which a network learns in few, noisy steps."""

import numpy as np

from roadsentry.preparation.scaling import quantile
from roadsentry.preparation.steps import Prepared, fit_step
from roadsentry.scoring.transforms import Ranks, Rescale

# Both were chosen on the validation parts of NSL-KDD and of the simulated samples.
RANK_SHARE = 0.3
LEAST_SPREAD = 0.1


class LogsAndRanks:
    """Each value, from 0 to 1, as a blend of its signed logarithm and its rank.

    Ranks alone close the gap between normal values and an attack's, and a noisy network cannot
    place a border that exactly. Logarithms alone lose small differences between large values.
    """

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        ranked = fit_step(quantile(), prepared, rng).transforms[-1]
        assert isinstance(ranked, Ranks)
        blends = [
            RANK_SHARE * ranks + (1 - RANK_SHARE) * (logs - logs[0]) / (np.ptp(logs) or 1)
            for logs, ranks in zip(map(np.arcsinh, ranked.knots), ranked.ranks, strict=True)
        ]
        return prepared.through(Ranks(ranked.knots, blends))


class Whiten:
    """Centred columns of about equal spread. One that hardly varies is not blown up."""

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        features = prepared.sample.features
        return prepared.through(Rescale(features.mean(axis=0), features.std(axis=0) + LEAST_SPREAD))
