"""Scores of verdicts against the truth. Class 0 is normal."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import polars as pl
from scipy.stats import beta

from roadsentry.evaluation.scores import ClassScores, Curve, Scores
from roadsentry.reading.recordings import UNKNOWN

# Intervals come from redrawing whole groups of units, since one unit's records rise and fall
# together.
GROUPS = 200
DRAWS = 500
CURVE_POINTS = 150
CONFIDENCE = 0.95


def encode(
    truth: pl.Series, verdicts: pl.Series, learned: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Truth and verdicts as codes, and the codes' names.

    `unknown` is the right verdict for a class that is not among the `learned` ones.
    """
    unlearned = sorted(set(truth.unique()) - set(learned))
    names = list(dict.fromkeys([*learned, *unlearned, UNKNOWN]))
    true, called = (
        side.cast(pl.String).cast(pl.Enum(names)).to_physical().to_numpy().astype(int)
        for side in (truth, verdicts)
    )
    rightly_unknown = (called == names.index(UNKNOWN)) & (true >= len(learned))
    return true, np.where(rightly_unknown, true, called), names


def score_verdicts(
    truth: pl.Series, verdicts: pl.Series, scores: np.ndarray, units: np.ndarray, learned: list[str]
) -> Scores:
    """The one scorer. `truth` and `verdicts` are names, and `scores` are higher for an attack."""
    true, called, names = encode(truth, verdicts, learned)
    groups = np.unique(units, return_inverse=True)[1] % GROUPS
    count, size = groups.max() + 1, len(names)
    cells = (groups * size + true) * size + called
    by_group = np.bincount(cells, minlength=count * size**2).reshape(count, size, size)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    redrawn = fractions(np.tensordot(draws.astype(float), by_group, 1))
    auc, redrawn["auc"] = _auc(true > 0, scores, groups, draws)
    confusion = by_group.sum(axis=0)
    passed, alarms = confusion[0, 0], confusion[0, 1:].sum()
    bound = beta.ppf(CONFIDENCE, alarms + 1, passed) if passed else 1
    return _scores(
        confusion,
        names,
        auc=_number(auc),
        false_alarm_rate_bound=float(bound),
        unknown_rate=int((verdicts.filter(true > 0) == UNKNOWN).sum())
        / max(int((true > 0).sum()), 1),
        intervals={
            name: np.nanquantile(values, [0.025, 0.975]).tolist()
            for name, values in redrawn.items()
            if not np.isnan(values).all()
        },
    )


def pool(rounds: list[Scores]) -> Scores:
    """Counts and fractions of several folds or seeds together, and the means of what is left.

    Rounds may share records, so together they support no tighter a bound or interval than each.
    """
    names = list(dict.fromkeys(name for each in rounds for name in each["confusion"]["labels"]))
    confusion = np.zeros((len(names), len(names)), int)
    for each in rounds:
        places = [names.index(name) for name in each["confusion"]["labels"]]
        confusion[np.ix_(places, places)] += each["confusion"]["counts"]
    return _scores(
        confusion,
        names,
        auc=mean(each["auc"] for each in rounds),
        microseconds_per_record=mean(each.get("microseconds_per_record") for each in rounds),
        false_alarm_rate_bound=max(each["false_alarm_rate_bound"] for each in rounds),
        intervals={"accuracy": mean(each["intervals"]["accuracy"] for each in rounds)},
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
    marks = [
        np.searchsorted(alarms, np.geomspace(1, alarms[-1], CURVE_POINTS // 3)),
        np.searchsorted(caught, caught[-1] + 1 - np.geomspace(1, caught[-1], CURVE_POINTS // 3)),
        np.searchsorted(caught, np.linspace(0, caught[-1], CURVE_POINTS // 3)),
    ]
    kept = np.unique(np.minimum(np.concatenate(marks), len(last) - 1))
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


def _auc(
    attack: np.ndarray, scores: np.ndarray, groups: np.ndarray, draws: np.ndarray
) -> tuple[float, np.ndarray]:
    """The exact area, and its value in each draw with the scores in 2,000 bins of rank."""
    levels, ranks = np.unique(scores, return_inverse=True)

    def area(normals: np.ndarray, attacks: np.ndarray) -> Any:
        beaten = np.cumsum(normals, axis=-1) - normals / 2
        with np.errstate(invalid="ignore"):
            return (attacks * beaten).sum(axis=-1) / (attacks.sum(axis=-1) * normals.sum(axis=-1))

    bins = min(len(levels), 2000)
    cells = groups * bins + ranks * bins // len(levels)
    sides = ~attack, attack
    binned = (np.bincount(cells, side, draws.shape[1] * bins).reshape(-1, bins) for side in sides)
    return area(*(np.bincount(ranks, side) for side in sides)), area(*(draws @ b for b in binned))


def _number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
