"""Which values of flagged flows are unusual, in plain words."""

import math
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from roadsentry.domains.evidence import Explanation, Measurement, spell_value
from roadsentry.domains.flow.profiles.evidence import NEW_VALUE, VALUES_NAMED, measure

if TYPE_CHECKING:
    from roadsentry.domains.flow.profiles.tabular import ColumnProfile

RARE_SHARE = 0.02


def unusual_values(
    profile: "ColumnProfile", features: np.ndarray, weights: np.ndarray | None
) -> list[Explanation]:
    """Those that weigh most, or without `weights` those that are farthest from normal traffic."""
    ranks = {
        index: distance if weights is None else weights[index]
        for index, values in enumerate(features.T)
        if (distance := _distance(profile, index, values)) is not None
    }
    worst = sorted(ranks, key=lambda index: -ranks[index])[:VALUES_NAMED]
    measurements = [measure(profile, index, features[:, index]) for index in worst]
    return [Explanation(_in_words(profile, measured), [measured]) for measured in measurements]


def unusual_combination(
    profile: "ColumnProfile", features: np.ndarray, weights: np.ndarray | None
) -> Explanation:
    """The values that the verdict rests on, where each is usual by itself."""
    reason = "no value is unusual by itself"
    if weights is None:
        return Explanation(reason, [])
    first, *others = (-weights).argsort()[:VALUES_NAMED].tolist()
    named = [first, *(index for index in others if weights[index] > 0)]
    measurements = [measure(profile, index, features[:, index]) for index in named]
    values = ", ".join(
        f"{measured['what']} is {spell_value(measured['observed'])}" for measured in measurements
    )
    return Explanation(f"{reason}, but together these are: {values}", measurements)


def _distance(profile: "ColumnProfile", index: int, values: np.ndarray) -> float | None:
    """How far a column's middle value is from normal traffic, in rough orders of magnitude."""
    name = profile.columns[index]
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return None
    if name in profile.vocabularies:
        word = int(Counter(values).most_common(1)[0][0])
        if word < 0:  # training did not have it
            return 2.0
        share = profile.normal_shares[name][word]
        return math.log10(RARE_SHARE / (share + 1e-4)) + 1 if share < RARE_SHARE else None
    value = float(values[len(values) // 2])
    low, _, high = profile.usual[:, index].tolist()
    if low <= value <= high:
        return None
    nearest_usual = min(max(value, low), high)
    return abs(math.asinh(value) - math.asinh(nearest_usual)) / math.log(10)


def _in_words(profile: "ColumnProfile", measured: Measurement) -> str:
    name, value = measured["what"], measured["observed"]
    if name not in profile.vocabularies:
        low, high = map(_spell_number, measured["expected"])
        usual = low if low == high else f"{low} to {high}"
        return f"{name} is {_spell_number(value)} (normally {usual})"
    if value == NEW_VALUE:
        return f"{name} has a value that training did not have"
    share = profile.normal_shares[name][profile.vocabularies[name].index(value)]
    return f"{name} is {value} ({share:.1%} of normal flows)"


def _spell_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
