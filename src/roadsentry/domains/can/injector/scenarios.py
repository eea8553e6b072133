"""Attacks that a tester has aimed: at an id or a signal, with a value, a start and a length."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from roadsentry.domains.can.frame_arrays import has_times, key_of, name_of
from roadsentry.domains.can.injector.attacks import FRAME_SECONDS, Edit, made_up
from roadsentry.domains.can.injector.injection import CleanRecording, Episode, layout_of_message
from roadsentry.domains.can.payload_layout import Layout
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder
from roadsentry.domains.can.profiles.protocols.j1939 import is_j1939
from roadsentry.domains.can.profiles.rules import Hex, Number
from roadsentry.domains.can.profiles.signals import as_sent, field_of, raw_ends
from roadsentry.domains.can.profiles.tables import MOST_SIGNAL_BITS, BusProfile
from roadsentry.domains.contracts.injector import Scenario
from roadsentry.domains.options import Options
from roadsentry.errors import DataError, SettingsError

FLOOD_RATE = 1000.0  # frames a second
BITS = r"(\d+)\|(\d+)@([01])([+-])"  # as in a DBC file: start, length, 1 for little-endian, sign


class Aim(Options):
    """Times are in seconds from the recording's first frame, and values in the signal's units."""

    name: str = ""
    attack: Literal["masquerade", "spoofing", "flooding", "suspension"] = "masquerade"
    id: Hex | None = None
    bus: str | None = None
    signal: str | None = None
    bits: Annotated[str, Field(pattern=f"^{BITS}$")] | None = None
    value: Number | None = None
    ramp: Annotated[list[Number], Field(min_length=1, max_length=2)] | None = None
    data: Annotated[str, Field(pattern=r"^([0-9A-Fa-f]{2} ?){1,8}$")] | None = None
    rate: Annotated[float, Field(gt=0, le=1 / FRAME_SECONDS)] | None = None
    start: NonNegativeFloat
    length: PositiveFloat

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        has_value, has_ramp = self.value is not None, self.ramp is not None
        forges = has_value or has_ramp
        faults = {
            "give an id, or a signal of the DBC file": not (self.id or self.signal),
            "give a signal or bits, and not both": self.signal and self.bits,
            "give a value or a ramp, and not both": has_value and has_ramp,
            "a value or a ramp needs a signal or bits": forges and not (self.signal or self.bits),
            "a suspension takes no value, data or rate": self.attack == "suspension"
            and (forges or self.data or self.rate),
            "a masquerade keeps its sender's rate": self.attack == "masquerade" and self.rate,
            "give a value, a ramp or data to send": not (forges or self.data)
            and (self.attack in ("masquerade", "spoofing") or self.bits),
        }
        for fault, holds in faults.items():
            if holds:
                raise ValueError(fault)
        return self


class Piece(NamedTuple):
    """A piece of the recording, which starts `offset` seconds in. The last ended at `since`."""

    original: CleanRecording
    offset: float
    since: float


class Target(NamedTuple):
    """The message that is attacked, the signal to forge in it, and its frames in one piece."""

    key: int
    decoder: Decoder | None
    bus: str
    genuine: np.ndarray
    layout: Layout


@dataclass
class AimedAttack:
    """One attack on its way through the pieces. It has an `outcome` once it has changed a frame."""

    aim: Aim
    title: str
    outcome: str | None = None
    first_value: float | None = None  # the true one, from which a ramp with one end starts

    def episode(self, piece: Piece, target: Target) -> Episode:
        aim, genuine = self.aim, target.genuine
        start, end = aim.start - piece.offset, aim.start + aim.length - piece.offset
        during = genuine[(start <= genuine["time"]) & (genuine["time"] < end)]
        if aim.attack == "suspension":
            edit = Edit(dropped=during)
        elif aim.attack == "masquerade":
            forged = self._forge(during.copy(), target, start)
            edit = Edit(changed=forged[forged["data"] != during["data"]])
        else:
            if aim.rate or aim.attack == "flooding" or not len(genuine):
                times = _steady_times(piece, start, end, aim.rate or FLOOD_RATE)
            else:  # Each comes just after a genuine frame, to outvote it.
                times = during["time"] + FRAME_SECONDS
            edit = Edit(added=self._forge(_next_frames(target, times), target, start))
        if len(edit.frames):
            self.outcome = self._outcome(target)
        return Episode(aim.attack, target.bus, edit)

    def _outcome(self, target: Target) -> str:
        attack = f"{self.aim.attack} of {name_of(target.key)}"
        if self.aim.attack == "suspension":
            return attack
        counter = "with a valid" if target.layout.counter.field.width else "found no"
        checksum = "with a valid" if target.layout.can_mend else "found no"
        return f"{attack}, {counter} counter, {checksum} checksum"

    def _forge(self, frames: np.ndarray, target: Target, start: float) -> np.ndarray:
        aim, data = self.aim, frames["data"]
        if aim.data:
            stated = bytes.fromhex(aim.data)
            whole = np.full(len(frames), int.from_bytes(stated.ljust(8, b"\0")), np.uint64)
            counter = target.layout.counter.field
            data = counter.write(whole, counter.read(data))
            frames["length"][frames["row"] < 0] = len(stated)
        if target.decoder and len(frames) and (aim.ramp or aim.value is not None):
            sent, true_values = target.decoder.read(data[:, None])
            if self.first_value is None and len(true_values):
                self.first_value = true_values[0]
            values = np.interp(frames["time"][sent], [start, start + aim.length], self._ends())
            data = data.copy()
            data[sent] = _write(target.decoder, data[sent], values, int(frames["length"].min()))
        frames["data"] = target.layout.mend(data)
        return frames

    def _ends(self) -> list[float]:
        """The forged value at the attack's start and at its end."""
        if self.aim.value is not None:
            return [self.aim.value, self.aim.value]
        assert self.aim.ramp
        return self.aim.ramp if len(self.aim.ramp) == 2 else [self.first_value or 0, *self.aim.ramp]


class BusScenario(Scenario):
    def __init__(self, aims: list[Aim], database: Database, learned: list[BusProfile]) -> None:
        self.attacks = [
            AimedAttack(aim, aim.name or f"Attack {number}") for number, aim in enumerate(aims, 1)
        ]
        self.database, self.learned = database, learned
        self.origin: float | None = None  # the time of the recording's first frame
        self.seconds = 0.0
        self.layouts: dict[int, Layout] = {}

    def apply(self, records: pl.DataFrame) -> pl.DataFrame:
        if not has_times(records):
            raise DataError("The frames have no times, so no attack can be aimed at a moment.")
        if self.origin is None:
            self.origin = records["time"][0]
        original = CleanRecording(records, layouts={})
        piece = Piece(original, offset=records["time"][0] - self.origin, since=self.seconds)
        self.seconds = piece.offset + original.clock[-1]
        episodes = [
            attack.episode(piece, self._target(attack.aim, original)) for attack in self.attacks
        ]
        return original.with_episodes([episode for episode in episodes if len(episode.edit.frames)])

    def finish(self) -> list[str]:
        for attack in self.attacks:
            if not attack.outcome:
                aim = attack.aim
                raise SettingsError(
                    f"{attack.title} changes no frame. The recording lasts "
                    f"{self.seconds:.1f} s: check that {aim.signal or aim.id} is sent from "
                    f"{aim.start:g} s after its start, with another value than yours."
                )
        return [f"{attack.title}: {attack.outcome}" for attack in self.attacks]

    @property
    def named(self) -> list[tuple[str, float, float]]:
        origin = self.origin or 0
        aims = [attack.aim for attack in self.attacks if attack.aim.name]
        return [(aim.name, origin + aim.start, origin + aim.start + aim.length) for aim in aims]

    def _target(self, aim: Aim, original: CleanRecording) -> Target:
        traffic, buses = original.traffic, original.records["bus"]
        decoder: Decoder | None
        if aim.signal is None:
            key = key_of(str(aim.id))
            decoder = _decoder_of_bits(aim.bits) if aim.bits else None
        else:
            key, decoder = _find_signal(aim.signal, aim.id, traffic["key"], self.database)
        carriers = buses.filter(traffic["key"] == key)
        bus = aim.bus or (carriers if len(carriers) else buses)[0]
        genuine = traffic[(traffic["key"] == key) & (buses == bus).to_numpy()]
        if len(genuine) and key not in self.layouts:
            self.layouts[key] = layout_of_message(genuine, self.learned)
        return Target(key, decoder, bus, genuine, self.layouts.get(key, Layout()))


def _decoder_of_bits(bits: str) -> Decoder:
    start, length, order, sign = re.findall(BITS, bits)[0]
    if int(start) >= 64 or not 0 < int(length) <= MOST_SIGNAL_BITS:
        raise SettingsError(
            f"The bits {bits} must start under 64, and number 1 to {MOST_SIGNAL_BITS}."
        )
    return Decoder.raw(int(start), int(length), big_endian=order == "0", signed=sign == "-")


def _find_signal(
    name: str, stated_id: str | None, keys: np.ndarray, database: Database
) -> tuple[int, Decoder]:
    """Without an id, it is looked for among the `keys` that are sent, then in the whole file."""
    j1939 = is_j1939(keys)
    if stated_id:
        searches = [[key_of(stated_id)]]
    else:
        searches = [np.unique(keys).tolist(), [message[0] for message in database.messages]]
    for candidates in searches:
        decoders = {
            key: Decoder.declared(database, row)
            for key in candidates
            for row in database.rows_named(name, key, j1939)
        }
        if len(decoders) > 1:
            raise SettingsError(f"{name} is in {', '.join(map(name_of, decoders))}. Give its id.")
        if decoders:
            return decoders.popitem()
    raise SettingsError(f"There is no signal {name}. Check its spelling, and give --dbc.")


def _steady_times(piece: Piece, start: float, end: float, rate: float) -> np.ndarray:
    """The times at this rate from `start` to `end` that no earlier piece has had."""
    step = 1 / rate
    first = 0
    if piece.since > 0:
        first = max(np.floor((piece.since - piece.offset - start) / step) + 1, 0)
    return start + step * np.arange(first, (min(end, piece.original.clock[-1]) - start) / step)


def _next_frames(target: Target, times: np.ndarray) -> np.ndarray:
    """Copies of the latest genuine frame at each time, whose counter goes on from that one's."""
    genuine = target.genuine
    if not len(genuine):
        return made_up(times, target.key)
    latest = np.maximum(np.searchsorted(genuine["time"], times) - 1, 0)
    copies_so_far = np.arange(len(times)) - latest.searchsorted(latest) + 1
    frames = genuine[latest]
    frames["time"] = times
    frames["data"] = target.layout.counter.advanced(frames["data"], copies_so_far)
    return frames


def _write(decoder: Decoder, data: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
    """Payloads of `length` bytes, with these values in the signal."""
    signal = decoder.signal
    raw = np.rint((values - decoder.offset) / (decoder.scale or 1))
    mask = field_of(signal).mask
    shift = 8 * int(signal["offset"])
    bits_past_end = shift + 8 * max(8 - length, 0)
    if signal["offset"] > 7 or mask % (1 << bits_past_end):
        raise SettingsError(
            f"{decoder.name} lies past byte {min(length, 8) - 1}, so it cannot be forged."
        )
    ends = np.array(raw_ends(signal))
    if ((raw < ends[0]) | (raw > ends[1])).any():
        low, high = sorted(ends * decoder.scale + decoder.offset)
        raise SettingsError(f"{decoder.name} holds {low:g} to {high:g}. Give a value within that.")
    return (data & ~np.uint64(mask >> shift)) | (as_sent(signal, raw) >> shift)
