"""Attacks that a tester has aimed: at an id or a signal, with a value, a start and a length."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field as Limits
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from roadsentry.domains.can.injector.attacks import FRAME_SECONDS, Edit, made_up
from roadsentry.domains.can.injector.injection import CleanRecording, Episode, layout_of_message
from roadsentry.domains.can.layout import Layout
from roadsentry.domains.can.profiles.dbc import Database, locate
from roadsentry.domains.can.profiles.decoding import Decoder, name_of_bits
from roadsentry.domains.can.profiles.protocols.j1939 import is_j1939
from roadsentry.domains.can.profiles.rules import Hex, Number
from roadsentry.domains.can.profiles.signals import as_sent, bits_of, field_of, new_signal, raw_ends
from roadsentry.domains.can.profiles.tables import MOST_SIGNAL_BITS, BusProfile
from roadsentry.domains.can.traffic import has_times, key_of, name_of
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
    bits: Annotated[str, Limits(pattern=f"^{BITS}$")] | None = None
    value: Number | None = None
    ramp: Annotated[list[Number], Limits(min_length=1, max_length=2)] | None = None
    data: Annotated[str, Limits(pattern=r"^([0-9A-Fa-f]{2} ?){1,8}$")] | None = None
    rate: Annotated[float, Limits(gt=0, le=1 / FRAME_SECONDS)] | None = None
    start: NonNegativeFloat
    length: PositiveFloat

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        forges = (self.value is not None) + (self.ramp is not None)
        faults = {
            "give an id, or a signal of the DBC file": not (self.id or self.signal),
            "give a signal or bits, and not both": self.signal and self.bits,
            "give a value or a ramp, and not both": forges > 1,
            "a value or a ramp needs a signal or bits": forges and not (self.signal or self.bits),
            "a suspension takes no value, data or rate": self.attack == "suspension"
            and (forges or self.data or self.rate),
            "a masquerade keeps its sender's rate": self.attack == "masquerade" and self.rate,
            "give a value, a ramp or data to send": not (forges or self.data)
            and (self.attack in ("masquerade", "spoofing") or self.bits),
        }
        if fault := next((text for text, holds in faults.items() if holds), None):
            raise ValueError(fault)
        return self


@dataclass
class BusScenario(Scenario):
    aims: list[Aim]
    database: Database
    learned: list[BusProfile]
    origin: float | None = None
    seconds: float = 0
    layouts: dict[int, Layout] = field(default_factory=dict)
    hits: dict[int, list[str]] = field(default_factory=dict)
    first_values: dict[int, float] = field(default_factory=dict)

    def apply(self, records: pl.DataFrame) -> pl.DataFrame:
        if not has_times(records):
            raise DataError("The frames have no times, so no attack can be aimed at a moment.")
        original = CleanRecording(records, {})
        self.origin = records["time"][0] if self.origin is None else self.origin
        offset, since = records["time"][0] - self.origin, self.seconds
        self.seconds = offset + original.clock[-1]
        episodes = [self._episode(n, original, offset, since) for n in range(len(self.aims))]
        return original.with_episodes([own for own in episodes if len(own.edit.frames)])

    def finish(self) -> list[str]:
        for number, aim in enumerate(self.aims):
            if number not in self.hits:
                raise SettingsError(
                    f"{self._title(number)} changes no frame. The recording lasts "
                    f"{self.seconds:.1f} s: check that {aim.signal or aim.id} is sent from "
                    f"{aim.start:g} s after its start, with another value than yours."
                )
        return [f"{self._title(n)}: {', '.join(self.hits[n])}" for n in sorted(self.hits)]

    @property
    def named(self) -> list[tuple[str, float, float]]:
        first = self.origin or 0
        return [(a.name, first + a.start, first + a.start + a.length) for a in self.aims if a.name]

    def _title(self, number: int) -> str:
        return self.aims[number].name or f"Attack {number + 1}"

    def _episode(
        self, number: int, original: CleanRecording, offset: float, since: float
    ) -> Episode:
        """Of one piece of the recording, which begins `offset` seconds in and follows `since`."""
        aim, traffic, buses = self.aims[number], original.traffic, original.records["bus"]
        key, decoder = self._target(aim, np.unique(traffic["key"]), is_j1939(traffic["key"]))
        carriers = buses.filter(traffic["key"] == key)
        bus = aim.bus or (carriers if len(carriers) else buses)[0]
        genuine = traffic[(traffic["key"] == key) & (buses == bus).to_numpy()]
        start, end = aim.start - offset, aim.start + aim.length - offset
        during = genuine[(start <= genuine["time"]) & (genuine["time"] < end)]
        if len(genuine) and key not in self.layouts:
            self.layouts[key] = layout_of_message(genuine, self.learned)
        layout = self.layouts.get(key, Layout())
        if aim.attack == "suspension":
            edit = Edit(dropped=during)
        elif aim.attack == "masquerade":
            forged = self._forge(number, during.copy(), decoder, layout, start)
            edit = Edit(changed=forged[forged["data"] != during["data"]])
        else:
            times = during["time"] + FRAME_SECONDS  # each just after a genuine frame, to outvote it
            if aim.rate or aim.attack == "flooding" or not len(genuine):
                step = 1 / (aim.rate or FLOOD_RATE)
                first = max(np.floor((since - offset - start) / step) + (since > 0), 0)
                times = start + step * np.arange(
                    first, (min(end, original.clock[-1]) - start) / step
                )
            edit = Edit(
                self._forge(
                    number, _next_frames(genuine, times, key, layout), decoder, layout, start
                )
            )
        if len(edit.frames):
            kept = {"counter": layout.counter.field.width, "checksum": layout.can_mend}
            said = [f"{'with a valid' if has else 'found no'} {part}" for part, has in kept.items()]
            self.hits[number] = [
                f"{aim.attack} of {name_of(key)}",
                *said * (aim.attack != "suspension"),
            ]
        return Episode(aim.attack, bus, edit)

    def _target(self, aim: Aim, keys: np.ndarray, j1939: bool) -> tuple[int, Decoder | None]:
        if aim.signal is None:
            if not (match := re.fullmatch(BITS, aim.bits or "")):
                return key_of(str(aim.id)), None
            start, length = int(match[1]), int(match[2])
            if start >= 64 or not 0 < length <= MOST_SIGNAL_BITS:
                raise SettingsError(
                    f"The bits {aim.bits} must start under 64, and number 1 to {MOST_SIGNAL_BITS}."
                )
            signal = new_signal(*locate(start, length, match[3] == "0"))
            signal["signed"] = match[4] == "-"
            return key_of(str(aim.id)), Decoder(name_of_bits(bits_of(signal)), signal)
        declared = [message[0] for message in self.database.messages]
        for candidates in [[key_of(aim.id)]] if aim.id else [keys.tolist(), declared]:
            found = {
                key: Decoder.declared(self.database, row)
                for key in candidates
                for row in self.database.rows_of(key, j1939)
                if self.database.units[row][0].casefold() == aim.signal.casefold()
            }
            if len(found) > 1:
                raise SettingsError(
                    f"{aim.signal} is in {', '.join(map(name_of, found))}. Give its id."
                )
            if found:
                return found.popitem()
        raise SettingsError(f"There is no signal {aim.signal}. Check its spelling, and give --dbc.")

    def _forge(
        self, number: int, frames: np.ndarray, decoder: Decoder | None, layout: Layout, start: float
    ) -> np.ndarray:
        aim, data = self.aims[number], frames["data"]
        if aim.data:
            stated = bytes.fromhex(aim.data)
            whole = np.full(len(frames), int.from_bytes(stated.ljust(8, b"\0")), np.uint64)
            data = layout.counter.field.write(whole, layout.counter.field.read(data))
            frames["length"][frames["row"] < 0] = len(stated)
        if decoder and len(frames) and (aim.ramp or aim.value is not None):
            sent, true = decoder.read(data[:, None])
            ends = aim.ramp or [aim.value or 0] * 2
            first = self.first_values.setdefault(number, true[0]) if len(true) else 0
            values = np.interp(
                frames["time"][sent], [start, start + aim.length], [first, *ends][-2:]
            )
            data = data.copy()
            data[sent] = _write(decoder, data[sent], values, int(frames["length"].min()))
        frames["data"] = layout.mend(data)
        return frames


def _next_frames(genuine: np.ndarray, times: np.ndarray, key: int, layout: Layout) -> np.ndarray:
    """Copies of the latest genuine frame at each time, whose counter goes on from that one's."""
    if not len(genuine):
        return made_up(times, key)
    latest = np.maximum(np.searchsorted(genuine["time"], times) - 1, 0)
    frames, turn = genuine[latest], np.arange(len(times)) - latest.searchsorted(latest) + 1
    frames["time"], frames["data"] = times, layout.counter.advanced(frames["data"], turn)
    return frames


def _write(decoder: Decoder, data: np.ndarray, values: np.ndarray, length: int) -> np.ndarray:
    signal, raw = decoder.signal, np.rint((values - decoder.offset) / (decoder.scale or 1))
    where, into = field_of(signal), np.uint64(8 * min(int(signal["offset"]), 7))
    if signal["offset"] > 7 or where.mask % (1 << int(into) + 8 * max(8 - length, 0)):
        raise SettingsError(
            f"{decoder.name} lies past byte {min(length, 8) - 1}, so it cannot be forged."
        )
    ends = np.array(raw_ends(signal))
    if ((raw < ends[0]) | (raw > ends[1])).any():
        low, high = sorted(ends * decoder.scale + decoder.offset)
        raise SettingsError(f"{decoder.name} holds {low:g} to {high:g}. Give a value within that.")
    return data & ~(np.uint64(where.mask) >> into) | as_sent(signal, raw) >> into
