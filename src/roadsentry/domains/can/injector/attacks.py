"""The attacks. Each one turns a window into an edit of its frames; nothing is ever transmitted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator

from roadsentry.domains.can.frame_arrays import EXTENDED, ID_MASK, REMOTE, TRAFFIC, payload_mask
from roadsentry.domains.can.payload_layout import Field, Layout

# Eight bytes on a bus of 500 kbit/s, which bounds how fast anyone can send.
FRAME_SECONDS = 0.00023
# How a value is forged, and the share of the forgeries that do so.
FORGERY_STYLES = {
    "fixed": 0.3,
    "limit": 0.15,
    "held": 0.3,
    "offset": 0.1,
    "ramp": 0.05,
    "random": 0.1,
}


def no_frames() -> np.ndarray:
    return np.zeros(0, TRAFFIC)


@dataclass(frozen=True)
class Edit:
    """Frames to add, frames that take the place of their `row`, and frames to take out."""

    added: np.ndarray = field(default_factory=no_frames)
    changed: np.ndarray = field(default_factory=no_frames)
    dropped: np.ndarray = field(default_factory=no_frames)

    @property
    def frames(self) -> np.ndarray:
        return np.concatenate([self.added, self.changed, self.dropped])


@dataclass(frozen=True)
class Window:
    """One bus while an attack lasts. `overheard` is what the attacker recorded at another time."""

    frames: np.ndarray
    overheard: np.ndarray
    layouts: dict[int, Layout]
    target: int | None = None

    @cached_property
    def start(self) -> float:
        return float(self.frames["time"][0])

    @cached_property
    def seconds(self) -> float:
        return float(self.frames["time"][-1]) - self.start

    def victim(self, rng: Generator, wanted: Callable[[int], bool] = lambda _: True) -> np.ndarray:
        """The frames of one message. A busy one is likelier, though not in proportion."""
        keys, counts = np.unique(self.frames["key"], return_counts=True)
        is_wanted = np.array([wanted(key) for key in keys.tolist()]) & (keys & REMOTE == 0)
        weights = np.sqrt(counts) * (is_wanted + 1e-9)  # If none is wanted, any will do.
        key = rng.choice(keys, p=weights / weights.sum()) if self.target is None else self.target
        return self.frames[self.frames["key"] == key]

    def victim_with_signals(self, rng: Generator) -> np.ndarray:
        return self.victim(rng, lambda key: bool(self.layouts.get(key, Layout()).signals))

    def layout_of(self, frames: np.ndarray) -> Layout:
        """The layout of the message that these frames are of."""
        return self.layouts.get(int(frames["key"][0]), Layout())

    def moments(self, rng: Generator, slowest: float, fastest: float) -> np.ndarray:
        """Times at a random rate a second, either steady or scattered."""
        rate = _between(rng, slowest, fastest)
        count = max(round(rate * self.seconds), 1)
        looseness = rng.choice([0.02, 0.3, 1.0])
        turns = np.arange(count) + rng.random() * (1 - looseness) + rng.random(count) * looseness
        return self.start + turns * self.seconds / count


def flooding(window: Window, rng: Generator) -> Edit:
    """One id, mostly one that wins arbitration, as fast as the bus allows or a fraction of that."""
    lowest = int(window.frames["key"].min())
    key = int(rng.choice(np.array([0, rng.integers(lowest + 1), lowest, rng.integers(0x800)])))
    added = made_up(window.moments(rng, 300, 1 / FRAME_SECONDS), key)
    payloads = [np.zeros(1, np.uint64), noise(rng, 1), noise(rng, len(added))]
    added["data"] = payloads[rng.choice(3, p=[0.4, 0.4, 0.2])]
    return Edit(added)


def id_fuzzing(window: Window, rng: Generator) -> Edit:
    """Random payloads under random ids, some of which the vehicle uses."""
    times = window.moments(rng, 10, 2500)
    if rng.random() < np.mean(window.frames["key"] & EXTENDED > 0):
        keys = rng.integers(ID_MASK, size=len(times)) | EXTENDED
    else:
        keys = rng.integers(0x800, size=len(times))
    used = rng.random(len(times)) < rng.choice([0, 0, 0.3])
    added = made_up(times, np.where(used, rng.choice(window.frames["key"], len(times)), keys))
    added["key"] &= ~np.uint32(REMOTE)
    if rng.random() < 0.4:
        added["length"] = rng.integers(1, 9, len(added))
    added["data"] = noise(rng, len(added)) & payload_mask(added["length"])
    return Edit(added)


def payload_fuzzing(window: Window, rng: Generator) -> Edit:
    """Extra frames of real ids, with some or all of their bytes random."""
    victim = window.victim(rng) if rng.random() < 0.5 else window.frames
    added = _copies(victim, window.moments(rng, 5, 400))
    scrambled = _some_bytes(rng, added["length"].max(), rng.choice([2, 4, 8, 8]))
    added["data"] ^= noise(rng, len(added)) & scrambled & payload_mask(added["length"])
    return Edit(added[added["key"] & REMOTE == 0])


def spoofing(window: Window, rng: Generator) -> Edit:
    """Extra frames of one id with a forged value, to outvote the genuine ones."""
    victim = window.victim(rng)
    if rng.random() < 0.25:
        # Each one just after a genuine frame, as in ROAD's fabrication attacks.
        times = victim["time"] + FRAME_SECONDS * rng.uniform(1, 4, len(victim))
    else:
        rate = len(victim) / max(window.seconds, FRAME_SECONDS)
        times = window.moments(rng, rate / 4, min(rate * 20, 2000))
    added = _copies(victim, times)
    added["data"] = _forged(added, window, rng, care=0.7)
    if rng.random() < 0.5:
        added["data"] = added["data"][0]
    return Edit(added)


def replay(window: Window, rng: Generator) -> Edit:
    """Recorded frames sent again: of one id, in short sequences, or a whole stretch of the bus."""
    heard = window.overheard
    style = rng.choice(["id", "sequences", "stretch"], p=[0.4, 0.5, 0.1])
    if style == "stretch":
        added = heard.compress(heard["time"] - heard["time"][0] <= window.seconds)
        added["time"] += window.start - added["time"][0]
        return Edit(added)
    looped = rng.random() < 0.4
    if style == "id":
        same = heard.compress(heard["key"] == window.victim(rng)["key"][0])
        heard = same if len(same) else heard
        times = window.moments(rng, 4, 100)
        places = np.full(len(times), rng.integers(len(heard)))
        if not looped:
            places += np.arange(len(times))
        added = heard[places % len(heard)]
        added["time"] = times
        return Edit(added)
    starts = window.moments(rng, 4, 25)[:, None]
    places = np.arange(rng.integers(2, 11))
    firsts = np.resize(rng.integers(len(heard), size=1 if looped else len(starts)), starts.shape)
    added = heard[(firsts + places).ravel() % len(heard)]
    # Loggers that stamp frames in batches show them closer together than the bus can carry them.
    added["time"] = (starts + places * _between(rng, 1e-6, 2 * FRAME_SECONDS)).ravel()
    return Edit(added)


def masquerade(window: Window, rng: Generator) -> Edit:
    """The genuine sender is silenced, and forged frames take its place, on time."""
    victim = window.victim_with_signals(rng)
    changed = victim.copy()
    changed["data"] = _forged(victim, window, rng, care=1)
    return Edit(changed=changed[changed["data"] != victim["data"]])


def suspension(window: Window, rng: Generator) -> Edit:
    """One id falls silent."""
    keys, counts = np.unique(window.frames["key"], return_counts=True)
    busy = set(keys[counts >= np.median(counts)].tolist())
    return Edit(dropped=window.victim(rng, lambda key: key in busy))


Attack = Callable[[Window, Generator], Edit]

ATTACKS: dict[str, Attack] = {
    "flooding": flooding,
    "id-fuzzing": id_fuzzing,
    "payload-fuzzing": payload_fuzzing,
    "spoofing": spoofing,
    "replay": replay,
    "masquerade": masquerade,
    "suspension": suspension,
}


def made_up(times: np.ndarray, keys: np.ndarray | int) -> np.ndarray:
    frames = np.zeros(len(times), TRAFFIC)
    frames["time"], frames["key"] = times, keys
    frames["length"] = 8
    frames["row"] = -1
    return frames


def noise(rng: Generator, count: int) -> np.ndarray:
    return rng.integers(2**64, size=count, dtype=np.uint64)


def _forged(frames: np.ndarray, window: Window, rng: Generator, care: float) -> np.ndarray:
    """One message's payloads, with false values in one or all of its signals or bytes.

    `care` is the chance that the attacker keeps the counter and the checksum right.
    """
    length, data = int(frames["length"][0]), frames["data"]
    layout = window.layout_of(frames)
    if not length:
        return data
    fields = list(layout.signals)
    if not fields or rng.random() < 0.25:
        every = [Field(56 - 8 * place, 8) for place in range(min(length, 8))]
        moving = [
            byte for byte in every if np.count_nonzero(np.diff(byte.read(data))) * 5 > len(data)
        ]
        fields = moving or list(layout.signals) or every
    if rng.random() < 0.65:
        fields = [fields[rng.integers(len(fields))]]
    style = rng.choice(list(FORGERY_STYLES), p=list(FORGERY_STYLES.values()))
    forged = data
    for target in fields:
        values = target.read(data)
        span = 1 << target.width
        shift = rng.uniform(0.1, 0.5) * span * rng.choice([-1, 1])
        by_style = {
            "fixed": np.full(len(data), values[0] + shift),
            "limit": np.full(len(data), span - 1 if values[0] < span * 0.9 else 0),
            "held": np.full(len(data), values[0]),
            "offset": values + shift,
            "ramp": values + shift * np.linspace(0.2, 1, len(data)),
            "random": rng.integers(span, size=len(data)),
        }
        forged = target.write(forged, by_style[style])
    if rng.random() < care:
        forged = layout.mend(layout.counter.field.write(forged, layout.counter.field.read(data)))
    return forged


def _copies(frames: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The latest of `frames` at each of `times`, to be sent then."""
    copies = frames[np.maximum(np.searchsorted(frames["time"], times) - 1, 0)]
    copies["time"] = times
    return copies


def _some_bytes(rng: Generator, length: int, count: int) -> np.uint64:
    places = rng.permutation(min(length, 8))[:count].tolist()
    return np.uint64(sum(0xFF << 56 - 8 * place for place in places))


def _between(rng: Generator, low: float, high: float) -> float:
    """A random number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())
