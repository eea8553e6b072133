"""What is wrong with an incident's first frames, in plain words."""

import numpy as np
import polars as pl

from roadsentry.domains.can.context.features import F
from roadsentry.domains.can.context.habits import SECONDS, Habits
from roadsentry.domains.can.dbc import Glossary
from roadsentry.domains.can.traffic import keys_of


def explain(
    records: pl.DataFrame,
    features: np.ndarray,
    blamed: np.ndarray,
    habits: Habits,
    timed: bool,
    glossary: Glossary,
) -> str:
    keys = keys_of(records)
    distinct, counts = np.unique(keys, return_counts=True)
    key = int(distinct[counts.argmax()])
    if len(distinct) > 2 and counts.max() * 5 <= len(keys) * 2:
        return _many(distinct, features, habits, glossary)
    own = keys == key
    typical = np.median(features[own], axis=0)
    # Suspect bits are those that most of the frames agree on.
    masks, votes = np.unique(blamed[own & (blamed != 0)], return_counts=True)
    place = glossary.place(key, int(masks[votes.argmax()])) if len(masks) else "its payload"
    times = records["time"].to_numpy()[own] if timed else None
    numbers = np.flatnonzero(habits.messages["key"] == key)
    if not len(numbers):
        rate = f" and arrives every {duration(_spacing(times))}" if _spacing(times) else ""
        return f"{glossary.message(key)} was never seen in training{rate}"
    number = int(numbers[0])
    length = int(records["length"].to_numpy()[own][0])
    findings = [
        _timing(typical, habits.rhythms[SECONDS, number], times),
        f"has {length} bytes; normally {habits.messages[number]['length']}"
        if typical[F.ODD_LENGTH] > 0.5
        else None,
        _payload(typical, place),
        "breaks its counter" if typical[F.COUNTER] > 0.5 else None,
        "fails its checksum" if typical[F.CHECKSUM] > 0.5 else None,
    ]
    found = [finding for finding in findings if finding][:2]
    return f"{glossary.message(key)} {', and '.join(found) or 'is unlike its usual frames'}"


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if seconds >= 0.0001 else 3}f} ms"


def _many(keys: np.ndarray, features: np.ndarray, habits: Habits, glossary: Glossary) -> str:
    unseen = keys[~np.isin(keys, habits.messages["key"])]
    shown = unseen if len(unseen) * 2 >= len(keys) else keys
    names = ", ".join(glossary.message(key) for key in shown[:3].tolist())
    names += ", ..." if len(shown) > 3 else ""
    if shown is unseen:
        return f"{len(unseen)} ids that were never seen in training arrive ({names})"
    typical = np.median(features, axis=0)
    how = "out of turn" if typical[F.CROWDING] > 0.1 else "unlike their usual frames"
    payloads = ", with payloads that do not follow on" if typical[F.SURPRISE] > 0.4 else ""
    return f"{len(keys)} ids arrive {how}{payloads} ({names})"


def _spacing(times: np.ndarray | None) -> float:
    return 0.0 if times is None or len(times) < 2 else max(float(np.median(np.diff(times))), 0.0)


def _timing(typical: np.ndarray, rhythm: np.void, times: np.ndarray | None) -> str | None:
    if typical[F.CROWDING] < 0.25 and typical[F.OUTBID] <= 0 and typical[F.EARLINESS] < 0.5:
        return None
    if times is None:
        return "arrives more often than normal"
    spacing, period = _spacing(times), duration(rhythm["period"])
    usual = period if rhythm["jitter"] else f"no sooner than {period}"
    if 0 < spacing < 0.8 * rhythm["period"]:
        return f"arrives every {duration(spacing)}; normally {usual}"
    haste = float(typical[F.HASTE])
    if haste <= 0:
        return "has extra frames, out of step with its sender"
    gap = rhythm["period"] * (1 - haste) / (1 + haste)
    return f"has extra frames, {duration(gap)} after the one before; normally {usual}"


def _payload(typical: np.ndarray, place: str) -> str | None:
    if typical[F.DISPLACED] > 0:
        beyond = ", to a value outside its learned range" if typical[F.OUT_OF_RANGE] > 0 else ""
        return f"jumped in {place}, further than it ever did in training{beyond}"
    if typical[F.DISAGREEMENT] > 0:
        return f"no longer agrees in {place} with a signal that it normally moves with"
    if typical[F.FROZEN] > 0 or typical[F.HELD] > 0:
        return f"is stuck in {place}, which normally keeps moving"
    if typical[F.SHOCK] > 0 or typical[F.SURPRISE] > 0.4:
        return f"changed in {place} in a way that it normally does not"
    return None
