"""What an analyst is shown of an incident on a bus: signals, gaps, and the frames themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from operator import or_

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import Frames, keys_of, name_of
from roadsentry.domains.can.profiles.checks.causes import Cause
from roadsentry.domains.can.profiles.checks.check import FLOODING
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.signals import FRAME_BITS, bits_of, byte_masks
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile, Role
from roadsentry.domains.evidence import (
    Explanation,
    Figure,
    IncidentContext,
    Marked,
    Plot,
    Series,
    Table,
    measurement,
)

IDS_SHOWN, SIGNALS_SHOWN, BYTES_SHOWN = 2, 2, 4
RATE_BINS = 200
STRAY = 0.05  # of the flagged frames of the commonest id, below which another is left out
FRAMES_BEFORE = 3

# What a model that has no check to go by saw in the frames, by the feature that stands out.
SEEN = {
    F.UNKNOWN_ID: "was never seen in training",
    F.SLOT_CONFLICT: "has extra frames, out of step with its sender",
    F.PHASE_ERROR: "comes out of step with its sender",
    F.CHECKSUM: "fails its checksum",
    F.COUNTER: "breaks its counter",
    F.SURPRISE: "changes in a way that it normally does not",
    F.ANOMALY_SCORE: "is unlike its usual frames",
}
STANDS_OUT = 0.4


def explain_verdicts(
    records: pl.DataFrame, features: np.ndarray, glossary: Database, j1939: bool
) -> Explanation:
    """Why a model flagged these frames, told of the commonest id among them."""
    keys = keys_of(records)
    distinct, counts = np.unique(keys, return_counts=True)
    key = int(distinct[counts.argmax()])
    typical = np.median(features[keys == key], axis=0)
    feature = next((column for column in SEEN if typical[column] > STANDS_OUT), F.ANOMALY_SCORE)
    reason = f"{glossary.describe(key, j1939)} {SEEN[feature]}"
    if len(distinct) > 1:
        reason += f", and {len(distinct) - 1} more ids are flagged"
    measured = measurement("model", name_of(key), feature.name.lower(), typical[feature], 0)
    return Explanation(reason, [measured])


@dataclass
class IncidentFigures:
    """The plots and the table of one incident. `context` holds the frames of its bus alone."""

    context: IncidentContext
    profile: BusProfile | None
    database: Database

    def show(self) -> Iterator[Figure]:
        causes: dict[int, list[Cause]] = {}
        for finding in self.context.findings:
            causes.setdefault(finding.cause.key, []).append(finding.cause)
        flagged = self._flagged_keys()
        keys = dict.fromkeys([*causes, *flagged])
        heard = [key for key in keys if key >= 0 and len(self._rows(key)) > 1]
        is_wide = len(keys) > IDS_SHOWN or not heard
        is_flood = any(FLOODING in finding.classes for finding in self.context.findings)
        if (is_wide or is_flood) and self.context.timed:
            yield self._bus_load()
        for key in heard[: 1 if is_wide else IDS_SHOWN]:
            yield from self._signal_plots(key, causes.get(key, []))
            if self.context.timed:
                yield self._gaps(key)
        bits = {key: _suspect_bits(causes[key]) for key in causes}
        if len(flagged) > IDS_SHOWN or not heard:
            yield self._table("The frames on the bus", np.arange(len(self.context.x)), bits)
        else:
            yield self._table(f"The frames of {self._title(heard[0])}", self._rows(heard[0]), bits)

    @cached_property
    def frames(self) -> Frames:
        return Frames.of(self.context.records, self.context.x)

    @property
    def j1939(self) -> bool:
        return bool(self.profile and self.profile.j1939)

    def _number(self, key: int) -> int:
        return self.profile.number_of(key) if self.profile else -1

    def _title(self, key: int) -> str:
        return self.database.describe(key, self.j1939)

    def _rows(self, key: int) -> np.ndarray:
        return np.flatnonzero(self.frames.keys == key)

    def _flagged_keys(self) -> list[int]:
        """The commonest first, and without the strays."""
        keys, counts = np.unique(self.frames.keys[self.context.flagged], return_counts=True)
        common = np.sum(counts > counts.max(initial=0) * STRAY)
        return keys[(-counts).argsort()][:common].tolist()

    def _words(self, rows: np.ndarray) -> np.ndarray:
        frames = self.frames.take(rows)
        words = np.c_[frames.data, frames.tails] if len(frames.tails) else frames.data[:, None]
        return words.view(np.uint64)

    def _signal_plots(self, key: int, causes: list[Cause]) -> Iterator[Plot]:
        """The signals that a check blames, or those in the suspect bits, or whatever moves."""
        blamed = {int(cause.seen["signal"]): cause for cause in causes if cause.signal is not None}
        for cause in list(blamed.values())[:SIGNALS_SHOWN]:
            yield from self._learned_signal(cause.signal, key)
            if (partner := cause.partner) is not None:
                yield from self._learned_signal(partner, cause.key_of(partner), "Its partner: ")
        if not blamed:
            yield from self._plots_of_bits(key, _suspect_bits(causes) or self._moving_bits(key))

    def _moving_bits(self, key: int) -> int:
        words = self._words(self._rows(key))
        changes = np.bitwise_or.reduce(words ^ words[0]).astype(">u8").tobytes()
        return int.from_bytes(changes.ljust(FRAME_BITS // 8, b"\0"))

    def _plots_of_bits(self, key: int, bits: int) -> Iterator[Plot]:
        """A learned quantity that holds some of the bits, or a DBC file's signals, or the bytes."""
        if self.profile:
            signals = self.profile.signals
            is_quantity = signals["role"] == Role.QUANTITY
            for signal in signals[is_quantity & (signals["message"] == self._number(key))]:
                if bits_of(signal) & bits:
                    yield from self._learned_signal(signal, key)
                    return
        rows = self._rows(key)
        declared = self.database.rows_of(key, self.j1939)
        decoders = [Decoder.declared(self.database, row) for row in declared]
        named = [decoder for decoder in decoders if bits_of(decoder.signal) & bits]
        for decoder in named[:SIGNALS_SHOWN]:
            title = f"{decoder.name} of {self._title(key)}"
            yield Plot(title, decoder.unit or "value", self._series(decoder, rows))
        if bits and not named:
            places = list(byte_masks(bits))[:BYTES_SHOWN]
            series = [self._series(Decoder.byte(place), rows)[0] for place in places]
            yield Plot(f"The bytes of {self._title(key)} that change", "value", series)

    def _learned_signal(self, signal: np.void | None, key: int, lead: str = "") -> Iterator[Plot]:
        assert signal is not None
        decoder = Decoder.of(signal, key, self.database, self.j1939)
        rows = self._rows(key)
        if len(rows):
            name = "range in training" if signal["role"] == Role.QUANTITY else "allowed range"
            ends = decoder.range_of(signal)
            yield Plot(
                f"{lead}{decoder.name} of {self._title(key)}",
                decoder.unit or "value",
                self._series(decoder, rows),
                band=(name, *ends) if ends else None,
            )

    def _series(self, decoder: Decoder, rows: np.ndarray) -> list[Series]:
        sent, values = decoder.read(self._words(rows))
        x, flagged = self.context.x[rows[sent]], self.context.flagged[rows[sent]]
        return [
            Series(decoder.name, x, values),
            Series("flagged", x[flagged], values[flagged], "flagged"),
        ]

    def _gaps(self, key: int) -> Plot:
        rows = self._rows(key)
        x, flagged = self.context.x[rows[1:]], self.context.flagged[rows[1:]]
        gaps = 1000 * np.diff(self.context.x[rows])
        series = [
            Series("gap before a frame", x[~flagged], gaps[~flagged], "points"),
            Series("flagged", x[flagged], gaps[flagged], "flagged"),
        ]
        title = f"Gaps between the frames of {name_of(key)}"
        return Plot(title, "ms", series, band=self._usual_gaps(key))

    def _usual_gaps(self, key: int) -> tuple[str, float, float] | None:
        number = self._number(key)
        if not (self.profile and self.profile.timed and number >= 0):
            return None
        timing = self.profile.timing[SECONDS, number]
        if timing["jitter"]:
            low = timing["period"] - 2 * timing["jitter"]
            high = timing["period"] + 2 * timing["jitter"]
        else:
            low, high = timing["sustained"], timing["interval"]
        return "usual in training", 1000 * max(low, 0), 1000 * high

    def _bus_load(self) -> Plot:
        x = self.context.x
        edges = np.linspace(x.min(), x.max() + 1e-6, min(RATE_BINS, len(x) // 50 + 1) + 1)
        every = np.histogram(x, edges)[0] / np.diff(edges)
        flagged = np.histogram(x[self.context.flagged], edges)[0] / np.diff(edges)
        series = [
            Series("all frames", edges[:-1], every),
            Series("flagged", edges[:-1][flagged > 0], flagged[flagged > 0], "flagged"),
        ]
        return Plot("Frames on the bus", "frames a second", series)

    def _table(self, title: str, rows: np.ndarray, bits: dict[int, int]) -> Table:
        """These rows from just before the first that is flagged, or from the incident's start."""
        context = self.context
        flagged = context.flagged[rows]
        if flagged.any():
            first = flagged.argmax()
        else:
            first = np.searchsorted(context.x[rows], context.span[0])
        shown = rows[max(first - FRAMES_BEFORE, 0) :][: context.rows].tolist()
        cells: list[list[str | Marked]] = []
        for row in shown:
            key = int(self.frames.keys[row])
            is_suspect = context.flagged[row] or not flagged.any()
            payload = _highlighted(self.frames.payload(row), bits.get(key, 0) if is_suspect else 0)
            seconds = [f"{context.x[row]:+.4f}"] if context.timed else []
            cells.append([f"{context.records['line'][row]:,}", *seconds, name_of(key), payload])
        headers = ["Line", "Seconds", "<Id", "<Data"] if context.timed else ["Line", "<Id", "<Data"]
        note = "The digits that hold the suspect bits are marked." if any(bits.values()) else ""
        return Table(title, headers, cells, note, flagged=context.flagged[shown].tolist())


def _suspect_bits(causes: list[Cause]) -> int:
    return reduce(or_, (cause.bits for cause in causes), 0)


def _highlighted(payload: bytes, bits: int) -> Marked:
    """A payload in hexadecimal, in which the digits that hold these bits stand out."""
    digits = payload.hex(" ").upper()
    masks = bits.to_bytes(FRAME_BITS // 8).hex(" ")
    pieces: list[str] = []
    for stands_out, pairs in groupby(
        zip(digits, masks, strict=False), lambda pair: pair[1] not in "0 "
    ):
        if stands_out and not pieces:
            pieces.append("")  # The first piece is always a plain one.
        pieces.append("".join(digit for digit, _ in pairs))
    return Marked(pieces)
