"""Scores of verdicts against the truth. Class 0 is normal."""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from roadsentry.evaluation.intervals import TAILS, interval, unit_size, upper_bound
from roadsentry.evaluation.scores import ClassScores, Curve, Scores
from roadsentry.reading.recordings import UNKNOWN

# For the measures that are no plain share, units are put into so many groups, and weighted anew.
GROUPS = 200
DRAWS = 1000
CURVE_POINTS = 150


class Ranked(NamedTuple):
    """How many records of a unit, or of a group of units, have each score."""

    attack: np.ndarray
    scores: np.ndarray
    units: np.ndarray
    counts: np.ndarray


class Counted(NamedTuple):
    """How many records of a unit have each true class and verdict."""

    truth: pl.Series
    verdicts: pl.Series
    units: np.ndarray
    counts: np.ndarray


def encode(
    truth: pl.Series, verdicts: pl.Series, learned: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Truth and verdicts as codes, and the codes' names.

    A detector has no name for a class that is not among the `learned` ones. For that, any verdict
    but normal is right.
    """
    unlearned = sorted(set(truth.unique()) - set(learned))
    names = list(dict.fromkeys([*learned, *unlearned, UNKNOWN]))
    true, called = (
        side.cast(pl.String).cast(pl.Enum(names)).to_physical().to_numpy().astype(int)
        for side in (truth, verdicts)
    )
    return true, np.where((called > 0) & (true >= len(learned)), true, called), names


def score_verdicts(
    truth: pl.Series, verdicts: pl.Series, scores: np.ndarray, units: np.ndarray, learned: list[str]
) -> Scores:
    """`truth` and `verdicts` are names, and `scores` are higher for an attack."""
    counts = np.ones(len(truth))
    ranked = Ranked((truth != learned[0]).to_numpy(), scores, units, counts)
    return score_counts(Counted(truth, verdicts, units, counts), ranked, learned)


def score_counts(counted: Counted, ranked: Ranked, learned: list[str]) -> Scores:
    """Every score of verdicts is computed here."""
    truth, verdicts, units, counts = counted
    true, called, names = encode(truth, verdicts, learned)
    units = np.unique(units, return_inverse=True)[1]
    groups = units % GROUPS
    size = len(names)
    cells = (groups * size + true) * size + called
    by_group = np.bincount(cells, counts, GROUPS * size**2).astype(int).reshape(GROUPS, size, size)
    # Rubin's Bayesian bootstrap. The last two weights are for the units that are added.
    weights = np.random.default_rng(0).standard_exponential((DRAWS, GROUPS + 2))
    sizes = [unit_size(np.bincount(units, counts * side)) for side in (true == 0, true > 0)]
    auc, auc_interval = _auc(ranked, sizes, weights)
    alarms, normals = _by_unit(units, counts * (true == 0), called > 0)
    bound = upper_bound(alarms, normals)
    intervals = _share_intervals(true, called, units, counts)
    intervals |= _class_intervals(by_group, true, units, counts, weights)
    intervals |= {"false_alarm_rate": [0, bound], "auc": auc_interval}
    attacks = counts * (true > 0)
    return _scores(
        by_group.sum(axis=0),
        names,
        auc=_number(auc),
        false_alarm_rate_bound=bound,
        unknown_rate=float(attacks[(verdicts == UNKNOWN).to_numpy()].sum() / max(attacks.sum(), 1)),
        intervals={name: ends for name, ends in intervals.items() if not np.isnan(ends).any()},
    )


def pool(rounds: list[Scores]) -> Scores:
    """Counts and fractions of several folds or seeds together, and the means of what is left.

    Rounds may share records, so together they support no tighter a bound or interval than each.
    """
    names = list(dict.fromkeys(name for scores in rounds for name in scores["confusion"]["labels"]))
    confusion = np.zeros((len(names), len(names)), int)
    for scores in rounds:
        places = [names.index(name) for name in scores["confusion"]["labels"]]
        confusion[np.ix_(places, places)] += scores["confusion"]["counts"]
    return _scores(
        confusion,
        names,
        auc=mean(scores["auc"] for scores in rounds),
        microseconds_per_record=mean(scores.get("microseconds_per_record") for scores in rounds),
        false_alarm_rate_bound=max(scores["false_alarm_rate_bound"] for scores in rounds),
        intervals={"accuracy": mean(scores["intervals"]["accuracy"] for scores in rounds)},
    )


def mean(values: Iterable[Any]) -> Any:
    """Of the values that are defined, or None."""
    defined = [value for value in values if value is not None]
    return np.mean(defined, axis=0).tolist() if defined else None


def fractions(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """For one confusion matrix (truth by verdict) or a stack of them. Undefined values are NaN.

    `precision`, `recall` and `f1` are of attack against normal. Macro means leave out the classes
    that the truth lacks.
    """
    confusion = confusion.astype(float)
    true, called = confusion.sum(axis=-1), confusion.sum(axis=-2)
    right, total = np.diagonal(confusion, axis1=-2, axis2=-1), true.sum(axis=-1)
    caught = confusion[..., 1:, 1:].sum(axis=(-2, -1))
    attacks, flagged = total - true[..., 0], total - called[..., 0]

    def macro(values: np.ndarray) -> np.ndarray:
        return (np.nan_to_num(values) * (true > 0)).sum(axis=-1) / (true > 0).sum(axis=-1)

    with np.errstate(invalid="ignore", divide="ignore"):
        spread = (total**2 - (true**2).sum(axis=-1)) * (total**2 - (called**2).sum(axis=-1))
        return {
            "missed_rate": 1 - caught / attacks,
            "false_alarm_rate": 1 - right[..., 0] / true[..., 0],
            "accuracy": right.sum(axis=-1) / total,
            "two_class_accuracy": (right[..., 0] + caught) / total,
            "precision": caught / flagged,
            "recall": caught / attacks,
            "f1": 2 * caught / (attacks + flagged),
            "macro_precision": macro(right / called),
            "macro_recall": macro(right / true),
            "macro_f1": macro(2 * right / (true + called)),
            "mcc": (right.sum(axis=-1) * total - (true * called).sum(axis=-1)) / np.sqrt(spread),
        }


def trade_off(attack: np.ndarray, scores: np.ndarray) -> Curve:
    """Points of the ROC and precision-recall curves, from the highest threshold down."""
    order = np.argsort(-scores)
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    caught = np.cumsum(attack[order])[last]
    alarms = last + 1 - caught
    if not caught[-1] or not alarms[-1]:
        return {}
    # Dense where false alarms or misses are few, which is where a threshold is chosen.
    points = [
        np.searchsorted(alarms, np.geomspace(1, alarms[-1], CURVE_POINTS // 3)),
        np.searchsorted(caught, caught[-1] + 1 - np.geomspace(1, caught[-1], CURVE_POINTS // 3)),
        np.searchsorted(caught, np.linspace(0, caught[-1], CURVE_POINTS // 3)),
    ]
    kept = np.unique(np.minimum(np.concatenate(points), len(last) - 1))
    return {
        "threshold": scores[order][last][kept].tolist(),
        "false_alarm_rate": (alarms / alarms[-1])[kept].tolist(),
        "recall": (caught / caught[-1])[kept].tolist(),
        "precision": (caught / (last + 1))[kept].tolist(),
    }


def costs(
    truth: np.ndarray, verdicts: np.ndarray, miss_cost: float, budget: float = 0
) -> np.ndarray:
    """What each verdict costs: a false alarm or a misnamed attack 1, a missed one `miss_cost`.

    False alarms within a `budget` (a share of normal records, with room for noise) are free.
    """
    spent = np.where(verdicts == 0, miss_cost, 1.0) * (truth != verdicts)
    normal = truth == 0
    allowed = budget * normal.sum()
    spent[normal] *= max(1 - (allowed + 3 * allowed**0.5) / max(spent[normal].sum(), 1), 0)
    return spent


def brier_scores(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each record's squared error. This proper score varies less than a count of errors."""
    is_true_class = truth[:, None] == np.arange(probabilities.shape[1])
    return ((probabilities - is_true_class) ** 2).sum(axis=1)


def advantage(ours: np.ndarray, theirs: np.ndarray, units: np.ndarray | None = None) -> float:
    """By how many standard errors `ours` costs less on the same records, or the same `units`."""
    saved = theirs.astype(float) - ours
    if units is not None:
        saved = np.bincount(np.unique(units, return_inverse=True)[1], saved)
    return float(saved.sum() / np.sqrt((saved**2).sum())) if saved.any() else 0.0


def _scores(confusion: np.ndarray, names: list[str], **others: Any) -> Scores:
    """All that follows from a confusion matrix, and the `others`."""
    scores = {
        "records": int(confusion.sum()),
        "attacks": int(confusion[1:].sum()),
        "missed": int(confusion[1:, 0].sum()),
        "false_alarms": int(confusion[0, 1:].sum()),
        "errors": int(confusion.sum() - confusion.trace()),
        **{name: _number(value) for name, value in fractions(confusion).items()},
        **others,
        "classes": _by_class(confusion, names),
        "confusion": {"labels": names, "counts": confusion.tolist()},
    }
    return cast(Scores, scores)


def _by_class(confusion: np.ndarray, names: list[str]) -> dict[str, ClassScores]:
    true, called, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    return {
        name: {
            "records": int(true[i]),
            "recall": float(right[i] / true[i]),
            "precision": float(right[i] / max(called[i], 1)),
            "f1": float(2 * right[i] / (true[i] + called[i])),
            "flagged": float(1 - confusion[i, 0] / true[i]),
        }
        for i, name in enumerate(names)
        if true[i]
    }


def _by_unit(
    units: np.ndarray, among: np.ndarray, hit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return np.bincount(units, among * hit), np.bincount(units, among)


def _share_intervals(
    true: np.ndarray, called: np.ndarray, units: np.ndarray, counts: np.ndarray
) -> dict[str, list[float]]:
    attack, flagged, every = true > 0, called > 0, np.ones(len(true), bool)
    shares = {
        "missed_rate": (attack, ~flagged),
        "accuracy": (every, true == called),
        "two_class_accuracy": (every, attack == flagged),
        "precision": (flagged, attack),
        "recall": (attack, flagged),
        "f1": (attack | flagged, attack & flagged),  # Jaccard's index, from which F1 follows
    }
    intervals = {
        name: interval(*_by_unit(units, counts * among, hit))
        for name, (among, hit) in shares.items()
        if among.any()
    }
    return intervals | {"f1": [2 * end / (1 + end) for end in intervals.get("f1", [np.nan])]}


def _class_intervals(
    by_group: np.ndarray,
    true: np.ndarray,
    units: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> dict[str, list[float]]:
    """The added units are a normal one, and one of the rarest attack, which weighs most."""
    sizes = np.bincount(true, counts, 2)
    rarest = 1 + np.where(sizes[1:], sizes[1:], np.inf).argmin()
    normal, attack = (
        unit_size(np.bincount(units, counts * (true == code))) for code in (0, rarest)
    )
    wrong, right = np.zeros((2, 2, *by_group.shape[1:]))
    wrong[0, 0, rarest], wrong[1, rarest, 0] = normal, attack
    right[0, 0, 0], right[1, rarest, rarest] = normal, attack
    ends = [
        fractions(np.tensordot(weights, np.vstack([by_group, added]), 1))
        for added in (wrong, right)
    ]
    return {
        name: [float(np.quantile(end[name], tail)) for end, tail in zip(ends, TAILS, strict=True)]
        for name in ("macro_precision", "macro_recall", "macro_f1", "mcc")
    }


def _auc(ranked: Ranked, unit_sizes: list[float], weights: np.ndarray) -> tuple[float, list[float]]:
    """The exact area, and its interval with the scores in 2,000 bins of rank."""
    levels, ranks = np.unique(ranked.scores, return_inverse=True)
    units = np.unique(ranked.units, return_inverse=True)[1]

    def beaten(normals: np.ndarray) -> np.ndarray:
        return np.cumsum(normals, axis=-1) - normals / 2

    bins = min(len(levels), 2000)
    sides = ranked.counts * ~ranked.attack, ranked.counts * ranked.attack
    cells = units % GROUPS * bins + ranks * bins // len(levels)
    normals, attacks = (np.bincount(cells, side, GROUPS * bins).reshape(-1, bins) for side in sides)
    # How often each group's attacks outrank each group's normal records.
    wins = attacks @ beaten(normals).T
    group_weights = weights[:, :GROUPS]
    seen = group_weights @ np.c_[normals.sum(axis=1), attacks.sum(axis=1)]
    normals, attacks = (np.bincount(ranks, side) for side in sides)
    with np.errstate(invalid="ignore"):
        area = (attacks * beaten(normals)).sum() / (attacks.sum() * normals.sum())
        drawn = (group_weights @ wins * group_weights).sum(axis=1) / seen.prod(axis=1)
        # The share of the pairs without an added unit.
        pairs = (seen / (seen + weights[:, GROUPS:] * unit_sizes)).prod(axis=1)
    ends = np.quantile(drawn * pairs, TAILS[0]), np.quantile(1 - (1 - drawn) * pairs, TAILS[1])
    return area, list(map(float, ends))


def _number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
