"""From the normal frames of one bus to its habits. The frames may have holes anywhere."""

import numpy as np

from roadsentry.domains.can.context.habits import (
    BELIEF,
    COST_UNIT,
    COUNTED,
    LAG_SECONDS,
    MESSAGE,
    MOST_MESSAGES,
    RHYTHM,
    SECONDS,
    SIGNAL,
    Habits,
)
from roadsentry.domains.can.context.timing import clock_errors
from roadsentry.domains.can.layout import MOST_SIGNALS, Field, find_layout
from roadsentry.domains.can.traffic import bytes_of, groups, runs

MOST_PAIRS = 20_000  # of one id's consecutive payloads; more change nothing
MOST_BYTE_COST = 14  # bits, so that one byte weighs the same after a minute's training as a day's
# What changes in fewer frames than this may stand still for any time without being stuck.
LIVELY_SHARE = 0.5
NEVER = 1e12

PROVEN_SECONDS = 120  # of a signal, after which a jump that it never made is evidence by itself
LEAST_CORRELATION = 0.9


def learn_habits(name: str, traffic: np.ndarray, counted: np.ndarray, timed: bool) -> Habits:
    """`counted` is the clock of counted frames. Without `timed`, so is the traffic's own."""
    by_key = sorted(groups(traffic["key"]), key=lambda group: -len(group[1]))[:MOST_MESSAGES]
    count = len(by_key)
    clocks = {SECONDS: np.ascontiguousarray(traffic["time"]), COUNTED: counted}
    rhythms = np.zeros((2, count), RHYTHM)
    holes = [_learn_rhythms(rhythms[which], clock, by_key) for which, clock in clocks.items()]
    stretch = np.cumsum(np.diff(clocks[SECONDS], prepend=0) > holes[SECONDS])

    messages, signals = np.zeros(count, MESSAGE), np.zeros((count, MOST_SIGNALS), SIGNAL)
    signals["partner"] = -1
    numbers = np.full(len(traffic), -1)
    for number, (key, rows) in enumerate(by_key):
        numbers[rows] = number
        messages[number]["key"] = key
        _learn_payloads(messages[number], signals[number], traffic[rows], stretch[rows])
    heard = messages["frames"] * rhythms[SECONDS]["period"]
    signals["proven"] = heard[:, None] >= PROVEN_SECONDS
    _learn_partners(messages, signals, rhythms[SECONDS], traffic, stretch, by_key)
    return Habits(name, timed, holes, messages, rhythms, signals, _order(numbers, count))


def _learn_rhythms(rhythms: np.ndarray, clock: np.ndarray, by_key: list) -> float:
    """Fill in each message's rhythm, and return the silence that means a hole."""
    leads = np.diff(clock, prepend=clock[0])
    for rhythm, (_, rows) in zip(rhythms, by_key, strict=True):
        _learn_period(rhythm, np.diff(clock[rows]))
        rhythm["lead"] = max(np.median(leads[rows]), 1e-6)
    periodic = rhythms["period"][rhythms["jitter"] > 0]
    hole = float(max(4 * periodic.min(), 0.04)) if len(periodic) else 1.0
    # Silences are counted in frames, so that holes and a sleeping bus add nothing to them.
    spacing, stretch = leads[leads < hole].mean(), np.cumsum(leads > hole)
    for rhythm, (_, rows) in zip(rhythms, by_key, strict=True):
        fresh = np.diff(stretch[rows], prepend=-1) > 0
        rhythm["edge"] = rhythm["jitter"] / 2
        errors = clock_errors(rhythm, np.zeros(1, BELIEF)[0], clock[rows], fresh)
        least = rhythm["jitter"] * min(0.2 + 20 / len(rows), 1)
        rhythm["edge"] = max(np.quantile(errors, 0.999) / 2, least)
        longest = np.diff(rows, prepend=0, append=len(clock)).max()
        steady = rhythm["jitter"] > 0 and longest < len(clock) / 3
        patience = max(0.5, 10 * rhythm["period"], 2 * longest * spacing)
        rhythm["patience"] = patience if steady else np.inf
    return hole


def _learn_period(rhythm: np.void, gaps: np.ndarray) -> None:
    # A hole only makes gaps longer, so the search starts below the median.
    guess = np.quantile(gaps, 0.4) if len(gaps) >= 4 else 0
    near = gaps[np.abs(gaps - guess) < 0.6 * guess]
    if len(near) >= max(len(gaps) / 2, 3):
        period, spread = near.mean(), near.std()
        if spread < 0.3 * period and np.mean(gaps < 0.4 * period) < 0.03:
            # Some senders add a frame when a value changes, or are often held up.
            earliest = period - np.quantile(gaps, 0.001)
            unsure = period * 0.1 / len(near)
            rhythm["period"] = rhythm["pace"] = period
            rhythm["jitter"] = max(spread, earliest / 5, unsure, 0.002 * period, 0.0001)
            return
    # Sent on events. A short recording shows less than the most that its sender can do.
    bursts = np.convolve(gaps, np.ones(4) / 4, "valid") if len(gaps) >= 4 else gaps
    rhythm["period"] = np.clip(gaps.min(initial=1), 1e-6, 0.02)
    rhythm["pace"] = np.clip(bursts.min(initial=1) / 1.5, 1e-4, 0.05)


def _learn_payloads(
    message: np.void, signals: np.ndarray, frames: np.ndarray, stretch: np.ndarray
) -> None:
    data = np.ascontiguousarray(frames["data"])
    lengths = np.bincount(frames["length"])
    message["frames"], message["length"] = len(frames), lengths.argmax()
    message["lengths"] = sum({1 << min(length, 62) for length in np.flatnonzero(lengths).tolist()})
    message["still_bits"] = (~np.bitwise_or.reduce(data ^ data[0])).view(np.int64)

    def pairs(lag: int) -> tuple[np.ndarray, np.ndarray]:
        first = np.flatnonzero(stretch[lag:] == stretch[:-lag])
        if len(first) > MOST_PAIRS:
            first = np.sort(np.random.default_rng(0).choice(first, MOST_PAIRS, replace=False))
        return data[first], data[first + lag]

    before, after = pairs(1)
    loose = np.concatenate([pairs(lag) for lag in (1, 2, 2, 3, 4)], axis=1)
    layout = find_layout(before, after, int(message["length"]))
    steps = bytes_of(after) - bytes_of(before)
    message["step_costs"] = _step_costs(steps), _step_costs(bytes_of(loose[1]) - bytes_of(loose[0]))
    if layout.checksum.field.width == 8:
        # It only repeats what the other bytes say.
        message["step_costs"][:, layout.checksum.place] = 0
    costs = message["step_costs"][0][np.arange(8), steps]
    message["usual_cost"] = costs.sum() / max(len(costs), 1) / COST_UNIT
    for place, values in enumerate(bytes_of(data).T):
        message["rest"][place], message["longest_hold"][place] = _stillness(values)

    message["counter_shift"], message["counter_step"] = layout.counter.shift, layout.counter_step
    message["counter_mask"] = (1 << layout.counter.width) - 1
    message["sum_kind"], message["sum_place"], message["sum_residue"] = layout.checksum
    message["signals"] = len(layout.signals)
    for signal, field in zip(signals, layout.signals, strict=False):
        _learn_signal(signal, field, field.read(data), np.abs(field.steps(before, after)))


def _blur() -> np.ndarray:
    """For each step of a byte, the steps that it makes plausible: those of about its size."""
    step = np.arange(256).astype(np.int8).astype(float)
    width = 0.5 + np.abs(step[:, None]) / 2
    weights = 1 / (1 + ((np.abs(step) - np.abs(step[:, None])) / width) ** 2) ** 2
    return weights / weights.sum(axis=1, keepdims=True)


BLUR = _blur()


def _step_costs(steps: np.ndarray) -> np.ndarray:
    counts = np.stack([np.bincount(column, minlength=256) for column in steps.T]).astype(float)
    # Witten-Bell: the more kinds of step a byte has shown, the likelier is a new kind.
    kinds = np.count_nonzero(counts, axis=1)[:, None] + 1
    seen = np.sqrt(counts) + np.eye(256)[0]
    unseen = 0.9 * (seen / seen.sum(axis=1, keepdims=True)) @ BLUR + 0.1 / 256
    shares = (counts + 2 * kinds * unseen) / (len(steps) + 2 * kinds)
    return np.rint(np.minimum(-np.log2(shares), MOST_BYTE_COST) * COST_UNIT)


def _stillness(values: np.ndarray) -> tuple[int, float]:
    """The most common value, and the most frames for which any other was kept."""
    rest = int(np.bincount(values).argmax())
    edges = runs(values)
    holds = np.diff(edges)[values[edges[:-1]] != rest]
    # The fewer holds were seen, the less their longest says.
    lively = len(holds) >= max(20, len(values) * LIVELY_SHARE)
    return rest, float(holds.max()) * (1 + 100 / len(holds)) if lively else NEVER


def _learn_signal(signal: np.void, field: Field, values: np.ndarray, steps: np.ndarray) -> None:
    signal["shift"], signal["width"], signal["swapped"] = field
    signal["bits"] = np.uint64(field.mask).view(np.int64)
    # The range is what the widest unused arc leaves, so a signed value's lies around zero.
    taken, span = np.unique(values), 1 << field.width
    unused = np.diff(taken, append=taken[0] + span)
    signal["reach"] = (span - unused.max()) / 2
    signal["middle"] = (taken[unused.argmax()] - int(signal["reach"])) % span
    signal["unsigned"] = unused[-1] == unused.max() > span / 4
    signal["largest_step"] = max(np.quantile(steps, 0.999), steps.max() / 2, 2 + span**0.5 / 8)
    signal["rest"], signal["longest_hold"] = _stillness(values)


def _learn_partners(
    messages: np.ndarray,
    signals: np.ndarray,
    rhythms: np.ndarray,
    traffic: np.ndarray,
    stretch: np.ndarray,
    by_key: list,
) -> None:
    """Pair each signal with the one in another message whose changes best predict its own.

    Changes, since any two values that both drift through a short recording are correlated.
    """
    clock = np.ascontiguousarray(traffic["time"])
    # A moment counts if every message has been heard since the last hole.
    fresh = np.flatnonzero(clock - clock[runs(stretch)[stretch - stretch[0]]] > 0.11)
    starts = fresh[:: max(len(fresh) // 3000, 1)]
    later = np.searchsorted(clock[fresh], clock[starts] + LAG_SECONDS).clip(max=len(fresh) - 1)
    close = np.abs(clock[fresh[later]] - clock[starts] - LAG_SECONDS) < LAG_SECONDS / 2
    moments = np.stack([starts[close], fresh[later[close]]])
    places, changes = [], []
    for number in np.flatnonzero((rhythms["jitter"] > 0) & (rhythms["period"] < 0.11)):
        rows = by_key[number][1]
        data, latest = traffic["data"][rows], np.maximum(np.searchsorted(rows, moments) - 1, 0)
        for place, signal in enumerate(signals[number, : messages[number]["signals"]]):
            field = Field(int(signal["shift"]), int(signal["width"]), bool(signal["swapped"]))
            places.append((number, place))
            travelled = np.cumsum(field.steps(np.append(data[0], data[:-1]), data))
            changes.append(travelled[latest[1]] - travelled[latest[0]])
    seconds = len(np.unique(clock[moments[0]].astype(int)))
    if len(places) < 2 or seconds < 8:
        return
    moves = np.array(changes, float)
    centred = moves - moves.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    power = products.diagonal() + 1e-9
    owners = np.array(places)[:, 0]
    likeness = np.abs(products) / np.sqrt(np.outer(power, power)) * (owners[:, None] != owners)
    for own, other in enumerate(likeness.argmax(axis=1)):
        if likeness[own, other] > LEAST_CORRELATION and np.mean(moves[own] != 0) > 0.2:
            signal = signals[places[own]]
            signal["partner"], signal["partner_place"] = places[other]
            signal["slope"] = products[own, other] / power[other]
            misses = np.abs(moves[own] - signal["slope"] * moves[other])
            signal["tight"] = _is_tight(moves[own], signal["slope"] * moves[other], seconds)
            signal["slack"] = np.quantile(misses, 0.995) + 1 + abs(signal["slope"])


def _is_tight(moves: np.ndarray, predicted: np.ndarray, seconds: int) -> bool:
    """In one manoeuvre many things move together, so it must hold in each of several."""
    periods = np.array_split(np.stack([moves, moves - predicted]), 4, axis=1)
    return seconds >= 40 and all(misses.std() < 0.2 * own.std() for own, misses in periods)


def _order(numbers: np.ndarray, count: int) -> np.ndarray:
    """The surprise of each id before each id, beyond the id's usual."""
    known = numbers[numbers >= 0]
    pairs = np.bincount(known[1:] * count + known[:-1], minlength=count**2).reshape(count, count)
    kinds = np.count_nonzero(pairs, axis=1)[:, None] + 1
    shares = (pairs + kinds / count) / (pairs.sum(axis=1, keepdims=True) + kinds)
    costs = -np.log2(shares)
    usual = (shares * costs).sum(axis=1, keepdims=True)
    return np.rint(np.clip(costs - usual, 0, MOST_BYTE_COST) * COST_UNIT).astype(np.uint8)
