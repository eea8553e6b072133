"""One bus's profile, put together."""

from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.signals import (
    Sent,
    Series,
    find_signals,
    learn_partners,
)
from roadsentry.domains.can.profiles.learning.timing import (
    is_settled,
    is_steady,
    learn_outlived,
    learn_timing,
    longest_burst,
    without_holes,
)
from roadsentry.domains.can.profiles.learning.words import MOST_BYTE_COST, learn_word, pairs
from roadsentry.domains.can.profiles.protocols import j1939
from roadsentry.domains.can.profiles.tables import (
    COST_UNIT,
    COUNTED,
    MESSAGE,
    MOST_MESSAGES,
    SECONDS,
    SIGNAL,
    TIMING,
    WORD,
    BusProfile,
    Role,
    without_priority,
)
from roadsentry.domains.can.traffic import groups

# Seconds. Nobody waits for a message that comes sooner than this, so changes need no frame of
# their own.
LEAST_ON_CHANGE_PERIOD = 0.045
MOST_ON_CHANGE_SHARE = 0.5  # of its frames in which such a message changes


class Normal(NamedTuple):
    """A bus's normal frames. `counted` is the clock of counted frames.

    The `marked` ones are of incidents that a person found false.
    """

    traffic: np.ndarray
    tails: np.ndarray
    counted: np.ndarray
    marked: np.ndarray


def learn_bus(name: str, normal: Normal, timed: bool, database: Database) -> BusProfile:
    """Without `timed`, the traffic's own clock counts frames too."""
    traffic, keys = normal.traffic, normal.traffic["key"]
    is_j1939 = j1939.is_j1939(keys)
    members = [rows for _, rows in groups(without_priority(keys) if is_j1939 else keys)]
    members = sorted(members, key=len, reverse=True)[:MOST_MESSAGES]
    clock = np.ascontiguousarray(traffic["time"])
    timing = np.zeros((2, len(members)), TIMING)
    holes = [
        learn_timing(timing[which], own, members, normal.marked)
        for which, own in ((SECONDS, clock), (COUNTED, normal.counted))
    ]
    stretch = np.cumsum(np.diff(clock, prepend=0) > holes[SECONDS])
    heard = without_holes(clock, holes[SECONDS])

    messages, numbers = np.zeros(len(members), MESSAGE), np.full(len(traffic), -1)
    words: list[np.ndarray] = []
    series: list[Series] = []
    for number, (message, rows) in enumerate(zip(messages, members, strict=True)):
        numbers[rows], message["key"], own = number, keys[rows[0]], timing[SECONDS, number]
        # What a transport protocol carries comes and goes, as faults and tools do.
        is_service = is_j1939 and j1939.has_service_id(keys[rows[:1]])[0]
        message["steady"] = is_steady(own, heard, rows) and not is_service
        if not (message["steady"] or is_service):
            message["longest_burst"] = longest_burst(heard[rows], heard[-1])
        message["first_word"] = sum(map(len, words))
        words.append(own_words := _learn_lengths(message, traffic["length"][rows]))
        data = traffic["data"][rows, None]
        if len(own_words) > 1:
            data = np.hstack([data, normal.tails[rows, : len(own_words) - 1].view(np.uint64)])
        settled = is_settled(own, clock[rows])
        layouts = [
            learn_word(word, data, stretch[rows], settled, int(message["length"]), place)
            for place, word in enumerate(own_words)
        ]
        before, after = pairs(data & own_words["content"].view(np.uint64), stretch[rows])
        is_calm = (before != after).any(axis=1).sum() <= MOST_ON_CHANGE_SHARE * len(before)
        is_slow = own["interval"] >= LEAST_ON_CHANGE_PERIOD
        message["on_change"] = is_slow and (is_calm or not own["jitter"])
        declared = database.signals_of(int(message["key"]), is_j1939)
        sent = Sent(rows, data, stretch[rows], settled, float(own["interval"]))
        for found in find_signals(sent, layouts, declared):
            found.signal["message"] = number
            series.append(found)
        if not message["steady"] and (cycle := database.cycle(int(message["key"]))):
            own["sustained"] = min(own["sustained"], cycle)
    learn_partners(series, clock, stretch)
    return BusProfile(
        name=name,
        timed=timed,
        hole=holes,
        messages=messages,
        timing=timing,
        words=np.concatenate(words),
        signals=lay_out([own.signal for own in series], messages),
        order=_order(numbers, len(members)),
        outlived=learn_outlived(
            timing[SECONDS], messages["steady"] > 0, clock, holes[SECONDS], members
        ),
        j1939=is_j1939,
    )


def lay_out(found: list[np.void], messages: np.ndarray) -> np.ndarray:
    """The table of signals, by message. A flag stays only if it has a partner, or is one."""
    signals = np.array(found, SIGNAL)
    kept = (signals["role"] != Role.FLAG) | (signals["partner"] >= 0)
    kept[signals["partner"][signals["partner"] >= 0]] = True
    order = np.flatnonzero(kept)[signals["message"][kept].argsort(kind="stable")]
    places = np.full(len(signals) + 1, -1)
    places[order] = np.arange(len(order))
    signals = signals[order]
    for name in "partner", "second":
        signals[name] = places[signals[name]]
    messages["signals"] = np.bincount(signals["message"], minlength=len(messages))
    messages["first_signal"] = messages["signals"].cumsum() - messages["signals"]
    return signals


def _learn_lengths(message: np.void, lengths: np.ndarray) -> np.ndarray:
    """Return empty words for its usual length."""
    counts = np.bincount(lengths)
    message["frames"], message["length"] = len(lengths), counts.argmax()
    message["lengths"] = sum({1 << min(length, 62) for length in np.flatnonzero(counts).tolist()})
    message["words"] = max((message["length"] + 7) // 8, 1)
    return np.zeros(message["words"], WORD)


def _order(numbers: np.ndarray, count: int) -> np.ndarray:
    """The surprise of each id before each id, beyond the id's usual."""
    known = numbers[numbers >= 0]
    pairs = np.bincount(known[1:] * count + known[:-1], minlength=count**2).reshape(count, count)
    kinds = np.count_nonzero(pairs, axis=1)[:, None] + 1
    shares = (pairs + kinds / count) / (pairs.sum(axis=1, keepdims=True) + kinds)
    costs = -np.log2(shares)
    usual = (shares * costs).sum(axis=1, keepdims=True)
    return np.rint(np.clip(costs - usual, 0, MOST_BYTE_COST) * COST_UNIT).astype(np.uint8)
