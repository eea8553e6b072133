"""How much each feature contributes to a detector's verdicts."""

import numpy as np

from roadsentry.detection.detector import Detector, attack_scores
from roadsentry.scoring import contributions
from roadsentry.scoring.transforms import apply_all, origins
from roadsentry.scoring.trees import BoostedTrees

SUREST = 1e-6  # a forest's scores reach 0 and 1, whose odds are infinite


def explain(detector: Detector, features: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """In log-odds: of the likeliest attack against normal for boosted trees, else of any attack.

    Boosted trees are compared with their training rows, and other models with the `usual` row.
    """
    trees = detector.scorer
    sources = origins(detector.transforms, features.shape[1])
    if not isinstance(trees, BoostedTrees) or trees.counts is None or sources is None:
        return estimate(detector, features, usual)
    prepared = apply_all(detector.transforms, features)
    codes = trees.probabilities(prepared)[:, 1:].argmax(axis=1) + 1
    shares = -contributions.of_trees(trees, prepared, 0)
    for code in np.unique(codes).tolist():
        shares[codes == code] += contributions.of_trees(trees, prepared[codes == code], code)
    return shares @ (sources[:, None] == np.arange(features.shape[1]))


def estimate(
    detector: Detector, features: np.ndarray, usual: np.ndarray, orders: int = 4
) -> np.ndarray:
    def log_odds(rows: np.ndarray) -> np.ndarray:
        scores = attack_scores(detector.probabilities(rows)).clip(SUREST, 1 - SUREST)
        return np.log(scores / (1 - scores))

    return contributions.by_sampling(log_odds, features, usual, orders)
