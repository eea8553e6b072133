"""A simulated vehicle: the sample of the first run, and whole days for counting false alarms."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from roadsentry.domains.can.checksums import CRC_J1850, Checksum, Sum
from roadsentry.domains.can.frame_arrays import frame_columns, payload_mask, queued
from roadsentry.domains.can.injector.attacks import ATTACKS, FRAME_SECONDS, made_up
from roadsentry.domains.can.injector.injection import CleanRecording, Episode, layouts_of
from roadsentry.domains.can.payload_layout import Field, Layout
from roadsentry.domains.can.reader.frames import FRAME
from roadsentry.domains.can.reader.writing import write, write_car_hacking
from roadsentry.reading.recordings import NORMAL

STEP_SECONDS = 0.05  # of the vehicle's motion; messages interpolate between steps
EPOCH = 1_700_000_000.0
RPM_ID, GEAR_ID = 0x316, 0x43F  # as in Car-Hacking

Motion = dict[str, np.ndarray]  # each quantity's values, and under "time" the moments of those


class Message(NamedTuple):
    """`signals` holds each quantity's name, field, scale and noise. No period means on change."""

    key: int
    period: float | None
    signals: tuple[tuple[str, Field, float, float], ...] = ()
    counter: Field | None = None
    checksum: Checksum = Checksum()
    length: int = 8
    lingers: float = 0  # seconds for which its sender stays awake after key-off


def _word(byte: int, *, little: bool = False) -> Field:
    return Field(8 * byte, 16, swapped=True) if little else Field(48 - 8 * byte, 16)


def _byte(byte: int, width: int = 8) -> Field:
    return Field(56 - 8 * byte, width)


XOR, ADD, CRC = (Checksum(int(kind), 7, covered=0x7F) for kind in (Sum.XOR, Sum.ADD, CRC_J1850))
WHEELS = tuple(("speed", _word(2 * wheel), 115, 2) for wheel in range(4))
MESSAGES = (
    Message(0x0A0, 0.01, (("steering", _word(0, little=True), 10, 0.4),), _byte(4, 4), XOR),
    Message(0x130, 0.02, (("yaw", _word(0), 60, 3), ("push", _word(2), 200, 6)), _byte(6, 4), CRC),
    Message(0x153, 0.02, (("brake", _byte(1), 60, 0), ("braking", _byte(0, 1), 1, 0))),
    Message(0x18F, 0.02, (("pedal", _byte(2), 250, 0.3), ("warmth", _byte(4), 1, 0)), _byte(6, 2)),
    Message(0x1F1, 0.02, WHEELS, lingers=0.6),
    Message(0x260, 0.02, (("pedal", _word(0), 900, 3), ("rpm", _byte(3), 0.03, 0)), checksum=ADD),
    Message(0x2C0, 0.05, length=4, lingers=1.5),
    Message(RPM_ID, 0.01, (("rpm", _word(2, little=True), 4, 6), ("speed", _byte(6), 3.6, 0))),
    Message(0x329, 0.05, (("warmth", _byte(1), 2, 0.3), ("pedal", _byte(5), 100, 0)), _byte(0, 2)),
    Message(0x350, 0.04, (("push", _byte(2), 12, 0.5),), _byte(3, 8), XOR, lingers=0.6),
    Message(0x3D0, None, (("indicator", _byte(0, 2), 1, 0),), length=2),
    Message(GEAR_ID, 0.01, (("gear", _byte(1, 4), 1, 0), ("rpm", _word(4), 2, 4))),
    Message(0x4B1, 0.05, (("speed", _word(0), 360, 1),), _byte(2, 4), length=6, lingers=1.5),
    Message(0x4F0, 0.1, (("distance", _word(0), 0.1, 0), ("braking", _byte(4, 1), 1, 0))),
    Message(0x545, 0.1, (("volts", _byte(3), 10, 0.6),), lingers=8),
    Message(0x5A0, 0.5, (("indicator", _byte(2, 2), 1, 0),), lingers=8),
    Message(0x690, 1.0, (("warmth", _byte(0), 1, 0),), lingers=8),
)

# The sample's files: the attack in each, and its target.
SAMPLE = {
    "DoS": ("flooding", None),
    "Fuzzy": ("id-fuzzing", None),
    "gear": ("spoofing", GEAR_ID),
    "RPM": ("spoofing", RPM_ID),
    "replay": ("replay", None),
}
SAMPLE_SECONDS = 16
BURST_SECONDS = 0.9


def simulate(folder: Path, seed: int, scale: float) -> None:
    """Write one drive for each attack, in which it comes in bursts at varied rates."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, (kind, target)) in enumerate(SAMPLE.items()):
        rng = np.random.default_rng([seed, number])
        records = drive(max(SAMPLE_SECONDS * scale, 2), rng, EPOCH + 3600 * scale * number)
        original = CleanRecording(records, layouts_of(records))
        episodes = []
        for begin in np.arange(0.5, original.clock[-1] - BURST_SECONDS, BURST_SECONDS):
            seconds = rng.uniform(0.3, 0.6)
            if kind in ("flooding", "id-fuzzing"):  # These add frames far faster than the others.
                seconds /= 3
            start, stop = np.searchsorted(original.clock, [begin, begin + seconds])
            earlier = int(rng.integers(start // 2))
            bus, window = original.window(slice(start, stop), slice(earlier, earlier + 300), rng)
            episodes.append(Episode(name, bus, ATTACKS[kind](replace(window, target=target), rng)))
        path = folder / f"simulated_{name}_dataset.csv"
        write_car_hacking(original.with_episodes(episodes), path)


def simulate_drive(folder: Path, seed: int, scale: float) -> None:
    """Write a drive without attacks, of a minute at scale 1. Each seed has another day."""
    frames = drive(60 * scale, np.random.default_rng(seed), EPOCH + 86400 * seed)
    write(frames.with_columns(bus=pl.lit("can0"), label=None), folder / "simulated-drive.log")


def drive(
    seconds: float, rng: Generator, start: float = EPOCH, key_cycle: bool = False
) -> pl.DataFrame:
    """Clean frames of one drive. A key cycle adds waking up, a scan tool, and falling asleep."""
    moments = np.arange(0, seconds + 10, STEP_SECONDS)
    motion = _motion(moments, rng, parked_at=seconds if key_cycle else None)
    sent = []
    for message in MESSAGES:
        first = rng.uniform(0, 0.8) if key_cycle else 0
        lingering = message.lingers + rng.uniform(0, 0.2)
        last = seconds + lingering if key_cycle else seconds
        sent.append(_send(message, motion, first, last, rng))
    if key_cycle:
        sent += [_wake_up(rng), _diagnostics(rng.uniform(0, seconds * 0.8), seconds / 10, rng)]
    traffic = np.concatenate(sent)
    traffic = traffic[np.argsort(traffic["time"])]
    records = pl.DataFrame(frame_columns(traffic)).with_columns(
        line=pl.int_range(1, pl.len() + 1),
        time=np.round(start + queued(traffic["time"], FRAME_SECONDS), 6),
        label=pl.lit(NORMAL),
        bus=pl.lit(""),
        problem=None,
        tail=None,
    )
    return records.select(FRAME.names()).cast(FRAME)


def _motion(moments: np.ndarray, rng: Generator, parked_at: float | None) -> Motion:
    def wander(seconds: float) -> np.ndarray:
        """A smooth random curve between -1 and 1, which turns about every `seconds`."""
        knots = rng.uniform(-1, 1, int(moments[-1] / seconds) + 3)
        index, fraction = np.divmod(moments / seconds + rng.random(), 1)
        before, after = knots[index.astype(int)], knots[index.astype(int) + 1]
        return before + (after - before) * fraction**2 * (3 - 2 * fraction)

    speed = np.maximum(13 + 16 * wander(35) + 4 * wander(7), 0)
    if parked_at:
        speed *= np.clip(np.minimum(moments - 3, parked_at - 3 - moments) / 15, 0, 1)
    push = np.gradient(speed, STEP_SECONDS)
    gear = np.digitize(speed, [0.1, 5, 10, 16, 23])
    ratio = np.array([0, 420, 240, 160, 115, 88])[gear]
    ratio = np.convolve(np.pad(ratio, 4, "edge"), np.ones(9) / 9, "valid")
    steering = 200 * wander(3) ** 3 / (1 + speed / 4)
    return {
        "time": moments,
        "speed": speed,
        "push": 10 + push,
        "gear": gear,
        "rpm": 780 + speed * ratio * 0.8 + 25 * wander(0.4),
        "pedal": np.clip(push / 5 + speed / 120 + 0.02 * wander(0.6), 0, 1) * (speed > 0),
        "brake": np.clip(-push - 0.3, 0, 4),
        "braking": (push < -0.3) | (speed == 0),
        "steering": steering,
        "yaw": 500 + steering * speed / 45,
        "distance": rng.uniform(0, 500_000) + np.cumsum(speed) * STEP_SECONDS,
        "warmth": 90 - rng.uniform(0, 60) * np.exp(-moments / 300) + 2 * wander(40),
        "volts": 14 + 0.3 * wander(10),
        "indicator": (np.abs(steering) > 8) * (1 + (steering > 0)) * (moments % 0.8 < 0.4),
    }


def _send(
    message: Message, motion: Motion, first: float, last: float, rng: Generator
) -> np.ndarray:
    if message.period:
        # Each sender has a crystal of its own, and a task that sometimes runs late.
        period = message.period * (1 + rng.normal(0, 1e-4))
        times = np.arange(first + rng.uniform(0, period), last, period)
        times += rng.exponential(0.00012 * (1 + message.key % 4), len(times))
    else:
        times = motion["time"][1:][np.diff(motion[message.signals[0][0]]) != 0]
        times = times[(first < times) & (times < last)]
    frames = made_up(times, message.key)
    frames["length"] = message.length
    filler = np.random.default_rng(message.key).integers(2**64, size=2, dtype=np.uint64)
    data = np.full(len(times), filler[0] & filler[1])
    for name, field, scale, spread in message.signals:
        values = np.interp(times, motion["time"], motion[name]) * scale
        noise = np.where(values != 0, rng.normal(0, spread, len(times)), 0)
        data = field.write(data, np.rint(values + noise))
    if message.counter:
        data = message.counter.write(data, np.arange(len(times)) + rng.integers(256))
    frames["data"] = Layout(checksum=message.checksum).mend(data) & payload_mask(frames["length"])
    return frames


def _wake_up(rng: Generator) -> np.ndarray:
    """Network management: each node announces itself once."""
    frames = made_up(rng.uniform(0, 0.5, 6), 0x500 + np.arange(6))
    frames["data"] = np.arange(1, 7, dtype=np.uint64) << 56
    return frames


def _diagnostics(start: float, seconds: float, rng: Generator) -> np.ndarray:
    """A scan tool reads the VIN, then polls the engine speed (ISO 15765-4)."""
    polls = start + np.arange(0.2, seconds, 0.1)
    answers = 0x04410C << 40 | rng.integers(3000, 12000, len(polls)) << 24
    exchange: list[tuple[np.ndarray | float, int, np.ndarray | int]] = [
        (start, 0x7DF, 0x020902 << 40),
        (start + 0.01, 0x7E8, 0x1014490201_53494D),
        (start + 0.012, 0x7E0, 0x30 << 56),
        (start + 0.014, 0x7E8, 0x21_554C4154454430),
        (start + 0.015, 0x7E8, 0x22_30303030303031),
        (polls, 0x7DF, 0x02010C << 40),
        (polls + rng.uniform(0.003, 0.02, len(polls)), 0x7E8, answers),
    ]
    sent = [made_up(np.atleast_1d(times), key) for times, key, _ in exchange]
    for frames, (*_, data) in zip(sent, exchange, strict=True):
        frames["data"] = data
    return np.concatenate(sent)
