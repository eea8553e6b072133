"""The profile of one bus, from the timing, the words and the signals of its messages."""

import numpy as np

from roadsentry.domains.can.frame_arrays import groups
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.frames import BusFrames
from roadsentry.domains.can.profiles.learning.signals import find_signals, learn_partners
from roadsentry.domains.can.profiles.learning.timing import (
    is_settled,
    is_steady,
    learn_silent_while,
    learn_timing,
    longest_burst,
    without_holes,
)
from roadsentry.domains.can.profiles.learning.words import (
    MOST_BYTE_COST,
    MessageFrames,
    learn_words,
    pairs,
)
from roadsentry.domains.can.profiles.protocols import j1939
from roadsentry.domains.can.profiles.signals import lay_out
from roadsentry.domains.can.profiles.tables import (
    COST_UNIT,
    COUNTED,
    MESSAGE,
    MOST_MESSAGES,
    SECONDS,
    TIMING,
    BusProfile,
    without_priority,
)

# Seconds. Nobody waits for a message that comes sooner than this, so changes need no frame of
# their own.
LEAST_ON_CHANGE_PERIOD = 0.045
MOST_ON_CHANGE_SHARE = 0.5  # of its frames in which such a message changes


def learn_bus(name: str, normal: BusFrames, database: Database, *, timed: bool) -> BusProfile:
    keys = normal.traffic["key"]
    clock = np.ascontiguousarray(normal.traffic["time"])
    is_j1939 = j1939.is_j1939(keys)
    message_rows = _rows_of_messages(without_priority(keys) if is_j1939 else keys)
    messages = _new_messages(normal.traffic, message_rows)

    timing = np.zeros((2, len(messages)), TIMING)
    hole = learn_timing(timing[SECONDS], clock, message_rows, normal.is_marked)
    counted_hole = learn_timing(
        timing[COUNTED], normal.counted_clock, message_rows, normal.is_marked
    )
    _learn_presence(messages, timing[SECONDS], without_holes(clock, hole), message_rows, is_j1939)
    _allow_declared_cycles(messages, timing[SECONDS], database)

    stretch = np.cumsum(np.diff(clock, prepend=0) > hole)
    words, signals = [], []
    for number, (message, rows) in enumerate(zip(messages, message_rows, strict=True)):
        frames = _message_frames(normal, rows, message, timing[SECONDS, number], stretch)
        message_words, layouts = learn_words(frames, int(message["length"]))
        words.append(message_words)
        message["on_change"] = _is_sent_on_change(frames, message_words, timing[SECONDS, number])
        declared = database.signals_of(int(message["key"]), is_j1939)
        for signal_values in find_signals(frames, layouts, declared):
            signal_values.signal["message"] = number
            signals.append(signal_values)
    learn_partners(signals, clock, stretch)
    return BusProfile(
        name=name,
        timed=timed,
        hole=[hole, counted_hole],
        messages=messages,
        timing=timing,
        words=np.concatenate(words),
        signals=lay_out([signal_values.signal for signal_values in signals], messages),
        order=_order_costs(message_rows, len(keys)),
        outlived=learn_silent_while(timing[SECONDS], messages, clock, hole, message_rows),
        j1939=is_j1939,
    )


def _rows_of_messages(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each message's frames, with the busiest message first."""
    return sorted((rows for _, rows in groups(keys)), key=len, reverse=True)[:MOST_MESSAGES]


def _new_messages(traffic: np.ndarray, message_rows: list[np.ndarray]) -> np.ndarray:
    """The table of messages, with their keys and lengths."""
    messages = np.zeros(len(message_rows), MESSAGE)
    for message, rows in zip(messages, message_rows, strict=True):
        counts = np.bincount(traffic["length"][rows])
        lengths = np.flatnonzero(counts).tolist()
        message["key"] = traffic["key"][rows[0]]
        message["frames"] = len(rows)
        message["length"] = counts.argmax()
        message["lengths"] = sum({1 << min(length, 62) for length in lengths})
        message["words"] = max((message["length"] + 7) // 8, 1)
    messages["first_word"] = messages["words"].cumsum() - messages["words"]
    return messages


def _learn_presence(
    messages: np.ndarray,
    timings: np.ndarray,
    heard: np.ndarray,
    message_rows: list[np.ndarray],
    is_j1939: bool,
) -> None:
    """Fill in which messages are always there, and which only come for moments."""
    # What a transport protocol carries comes and goes, as faults and tools do.
    is_service = is_j1939 & j1939.has_service_id(messages["key"])
    for number in np.flatnonzero(~is_service):
        message, rows = messages[number], message_rows[number]
        message["steady"] = is_steady(timings[number], heard, rows)
        if not message["steady"]:
            message["longest_burst"] = longest_burst(heard[rows], heard[-1])


def _allow_declared_cycles(messages: np.ndarray, timings: np.ndarray, database: Database) -> None:
    """A message that training only heard now and then may come as often as its DBC file says."""
    for message, timing in zip(messages, timings, strict=True):
        cycle = database.cycle(int(message["key"]))
        if cycle and not message["steady"]:
            timing["sustained"] = min(timing["sustained"], cycle)


def _message_frames(
    normal: BusFrames, rows: np.ndarray, message: np.void, timing: np.void, stretch: np.ndarray
) -> MessageFrames:
    payloads = normal.traffic["data"][rows, None]
    if message["words"] > 1:
        tails = normal.tails[rows, : message["words"] - 1].view(np.uint64)
        payloads = np.hstack([payloads, tails])
    settled = is_settled(timing, normal.traffic["time"][rows])
    return MessageFrames(rows, payloads, stretch[rows], settled, float(timing["interval"]))


def _is_sent_on_change(frames: MessageFrames, words: np.ndarray, timing: np.void) -> bool:
    if frames.interval < LEAST_ON_CHANGE_PERIOD:
        return False
    before, after = pairs(frames.payloads & words["content"].view(np.uint64), frames.stretch)
    is_calm = (before != after).any(axis=1).sum() <= MOST_ON_CHANGE_SHARE * len(before)
    return is_calm or not timing["jitter"]


def _order_costs(message_rows: list[np.ndarray], frame_count: int) -> np.ndarray:
    """The surprise of each id before each id, beyond the id's usual."""
    numbers = np.full(frame_count, -1)
    for number, rows in enumerate(message_rows):
        numbers[rows] = number
    known = numbers[numbers >= 0]
    count = len(message_rows)
    seen = np.bincount(known[1:] * count + known[:-1], minlength=count**2).reshape(count, count)
    kinds = np.count_nonzero(seen, axis=1)[:, None] + 1
    shares = (seen + kinds / count) / (seen.sum(axis=1, keepdims=True) + kinds)
    costs = -np.log2(shares)
    usual = (shares * costs).sum(axis=1, keepdims=True)
    return np.rint(np.clip(costs - usual, 0, MOST_BYTE_COST) * COST_UNIT).astype(np.uint8)
