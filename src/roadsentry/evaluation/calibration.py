"""Thresholds from validation data. A record is flagged when its score reaches the threshold."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np

from roadsentry.detection.detector import KnownAttacks, Victims
from roadsentry.preparation.sample import Sample

# Scores nearer than this to 0 or 1 differ by rounding alone.
EDGE = 1e-9
# The best of many thresholds is often one standard error ahead by chance, and seldom two.
STANDARD_ERRORS = 2
# A class with fewer rows has not shown its range.
LEAST_ROWS_FOR_RANGE = 50


def cheapest(scores: np.ndarray, attack: np.ndarray, miss_cost: float, ceiling: float) -> float:
    """The threshold at which misses and false alarms cost least, under a ceiling on the latter.

    The very cheapest one follows the sample's noise. So of those within noise of it, this is
    the nearest to the one that exact probabilities would call for.
    """
    ideal = 1 / (1 + miss_cost)
    normals, attacks = np.sort(scores[~attack]), np.sort(scores[attack])
    lowest = within_share(normals, ceiling)
    candidates = np.append(_between(np.unique(scores)), [ideal, lowest])
    candidates = candidates[candidates >= lowest]
    missed = np.searchsorted(attacks, candidates)
    alarms = len(normals) - np.searchsorted(normals, candidates)
    cost = miss_cost * missed + alarms
    best = cost.argmin()
    noise = np.sqrt(miss_cost**2 * abs(missed - missed[best]) + abs(alarms - alarms[best]))
    tied = candidates[cost <= cost[best] + STANDARD_ERRORS * noise]
    return float(tied[np.abs(_logit(tied) - _logit(ideal)).argmin()])


def within_share(normal_scores: np.ndarray, share: float) -> float:
    """The lowest threshold that can be expected to flag at most `share` of new normal records.

    Of n scores, a new one passes the k-th highest with a chance of k / (n + 1).
    """
    if not len(normal_scores):
        return EDGE
    highest_passed = np.sort(normal_scores)[-max(int(share * (len(normal_scores) + 1)), 1)]
    return float(np.clip(highest_passed + max(highest_passed * 1e-6, EDGE), EDGE, 1))


def within_incidents(
    normal_scores: np.ndarray, count_incidents: Callable[[float], int], allowed: float
) -> float:
    """The lowest threshold down to which new traffic can be expected to raise `allowed` incidents.

    That is one more than it raises here, since the search stops just short of the next. The count
    is not monotone, since at a very low threshold all incidents merge into one.
    """
    chosen = within_share(normal_scores, 0)
    for share in np.geomspace(1 / max(len(normal_scores), 100), 0.01, 30):
        threshold = within_share(normal_scores, share)
        if count_incidents(threshold) + 1 > allowed:
            break
        chosen = threshold
    return chosen


def lowest_factor(incidents: dict[float, int], allowed: float) -> float:
    """Choose a factor on the checks' limits by its incidents, as `within_incidents` would.

    Where no factor can be expected to keep to what is `allowed`, seeing no incident proves nothing.
    The limits then stay, or rise as far as that spares an incident.
    """
    factors = sorted(incidents, reverse=True)
    fitting = list(takewhile(lambda factor: incidents[factor] + 1 <= allowed, factors))
    raised = [factor for factor in reversed(factors) if factor >= 1]
    return fitting[-1] if fitting else min(raised, key=lambda factor: incidents[factor])


def learn_known_attacks(train: Sample, validation: Sample, classes: int) -> KnownAttacks:
    """Each class's ranges in training, and a margin over the most that validation rows leave."""
    shape = classes, train.features.shape[1]
    known = KnownAttacks(
        np.full(shape, -np.inf, np.float32), np.full(shape, np.inf, np.float32), np.zeros(classes)
    )
    for code in range(1, classes):
        rows = train.features[train.labels == code]
        if len(rows) >= LEAST_ROWS_FOR_RANGE:
            known.low[code], known.high[code] = np.fmin.reduce(rows), np.fmax.reduce(rows)
    attacks = validation.take((validation.labels > 0) & (validation.labels < classes))
    np.maximum.at(known.allowed, attacks.labels, known.outside(attacks.features, attacks.labels))
    known.allowed += max(2, shape[1] // 10)
    return known


def learn_victims(victims: np.ndarray, labels: np.ndarray, classes: int) -> Victims:
    keys, rows = np.unique(victims[labels > 0], return_inverse=True)
    counts = np.zeros((len(keys), classes - 1), np.float32)
    np.add.at(counts, (rows, labels[labels > 0] - 1), 1)
    return Victims(keys, counts / counts.sum(axis=0))


def _between(levels: np.ndarray) -> np.ndarray:
    logits = _logit(levels)
    return 1 / (1 + np.exp(-(logits[1:] + logits[:-1]) / 2))


def _logit(scores: np.ndarray | float) -> np.ndarray:
    scores = np.clip(scores, EDGE, 1 - EDGE)
    return np.log(scores / (1 - scores))
