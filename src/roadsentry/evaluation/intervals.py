"""Confidence intervals for records that come in units, whose errors rise and fall together.

A bootstrap cannot redraw an error that the sample lacks, so its intervals are too narrow just where
detectors are good. Here the sample gets one more unit, as Fay and Feuer (1997) give it to a sum of
counts: wholly wrong for one end of an interval, and wholly right for the other.
"""

import numpy as np
from scipy.stats import beta

CONFIDENCE = 0.95
TAILS = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2


def upper_bound(hits: np.ndarray, trials: np.ndarray, confidence: float = CONFIDENCE) -> float:
    """Bound a share from each unit's counts. For units of one record, it is Clopper-Pearson's."""
    hits, trials = hits.astype(float), trials.astype(float)
    if hits.sum() == trials.sum():
        return 1.0
    size = unit_size(trials)
    hits, trials = np.append(hits, size), np.append(trials, size)
    share = hits.sum() / trials.sum()
    # The design effect: so many records count as one independent trial.
    effect = max(((hits - share * trials) ** 2).sum() / (hits.sum() * (1 - share)), 1)
    return float(beta.ppf(confidence, hits.sum() / effect, (trials - hits).sum() / effect))


def lower_bound(hits: np.ndarray, trials: np.ndarray, confidence: float = CONFIDENCE) -> float:
    return 1 - upper_bound(trials.astype(float) - hits, trials, confidence)


def interval(hits: np.ndarray, trials: np.ndarray) -> list[float]:
    return [lower_bound(hits, trials, TAILS[1]), upper_bound(hits, trials, TAILS[1])]


def unit_size(sizes: np.ndarray) -> float:
    """The size of the unit that a typical record is in."""
    return float((sizes.astype(float) ** 2).sum() / max(sizes.sum(), 1))
