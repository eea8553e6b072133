"""What an analyst is shown of an incident on a bus: signals, gaps, and the frames themselves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from operator import or_

import numpy as np
import polars as pl

from roadsentry.domains.can.profiles.checks.causes import Cause
from roadsentry.domains.can.profiles.checks.table import FLOODING
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.signals import FRAME_BITS, bits_of
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile, Role
from roadsentry.domains.can.traffic import Frames, keys_of, name_of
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
    """By the commonest id among these flagged frames."""
    keys = keys_of(records)
    distinct, counts = np.unique(keys, return_counts=True)
    key = int(distinct[counts.argmax()])
    typical = np.median(features[keys == key], axis=0)
    feature = next((own for own in SEEN if typical[own] > STANDS_OUT), F.ANOMALY_SCORE)
    reason = f"{glossary.describe(key, j1939)} {SEEN[feature]}"
    if len(distinct) > 1:
        reason += f", and {len(distinct) - 1} more ids are flagged"
    measured = measurement("model", name_of(key), feature.name.lower(), typical[feature], 0)
    return Explanation(reason, [measured])


@dataclass
class BusCase:
    """`case` holds the frames of the incident's bus alone."""

    case: IncidentContext
    profile: BusProfile | None
    database: Database

    def show(self) -> Iterator[Figure]:
        causes: dict[int, list[Cause]] = {}
        for finding in self.case.findings:
            causes.setdefault(finding.cause.key, []).append(finding.cause)
        flagged, counts = np.unique(self.frames.keys[self.case.flagged], return_counts=True)
        flagged = flagged[(-counts).argsort()][: np.sum(counts > counts.max(initial=0) * STRAY)]
        keys = dict.fromkeys([*causes, *flagged.tolist()])
        heard = [key for key in keys if key >= 0 and (self.frames.keys == key).sum() > 1]
        is_wide = len(keys) > IDS_SHOWN or not heard
        is_flood = any(FLOODING in finding.classes for finding in self.case.findings)
        if (is_wide or is_flood) and self.case.timed:
            yield self._load()
        for key in heard[: 1 if is_wide else IDS_SHOWN]:
            rows = np.flatnonzero(self.frames.keys == key)
            yield from self._signals(key, rows, causes.get(key, []))
            yield from [self._gaps(key, rows)] if self.case.timed else []
        bits = {key: reduce(or_, (cause.bits for cause in own)) for key, own in causes.items()}
        if len(flagged) > IDS_SHOWN or not heard:
            yield self._table("The frames on the bus", np.arange(len(self.case.x)), bits)
        else:
            rows = np.flatnonzero(self.frames.keys == heard[0])
            yield self._table(f"The frames of {self._title(heard[0])}", rows, bits)

    @cached_property
    def frames(self) -> Frames:
        return Frames.of(self.case.records, self.case.x)

    @property
    def j1939(self) -> bool:
        return bool(self.profile and self.profile.j1939)

    def _number(self, key: int) -> int:
        return self.profile.number_of(key) if self.profile else -1

    def _title(self, key: int) -> str:
        return self.database.describe(key, self.j1939)

    def _words(self, rows: np.ndarray) -> np.ndarray:
        own = self.frames.take(rows)
        return (np.c_[own.data, own.tails] if len(own.tails) else own.data[:, None]).view(np.uint64)

    def _signals(self, key: int, rows: np.ndarray, causes: list[Cause]) -> Iterator[Plot]:
        """Those that a check blames, or else those in the suspect bits, or else whatever moves."""
        blamed = {int(c.seen["signal"]): c for c in causes if c.signal is not None}
        for cause in list(blamed.values())[:SIGNALS_SHOWN]:
            yield from self._learned(cause.signal, key)
            if (partner := cause.partner) is not None:
                yield from self._learned(partner, cause.key_of(partner), "Its partner: ")
        if blamed:
            return
        words = self._words(rows)
        changes = np.bitwise_or.reduce(words ^ words[0]).astype(">u8").tobytes()
        bits = reduce(or_, (cause.bits for cause in causes), 0)
        bits = bits or int.from_bytes(changes.ljust(FRAME_BITS // 8, b"\0"))
        if self.profile and (number := self._number(key)) >= 0:
            signals = self.profile.signals
            for signal in signals[
                (signals["message"] == number) & (signals["role"] == Role.QUANTITY)
            ]:
                if bits_of(signal) & bits:
                    yield from self._learned(signal, key)
                    return
        declared = [
            Decoder.declared(self.database, r) for r in self.database.rows_of(key, self.j1939)
        ]
        if named := [decoder for decoder in declared if bits_of(decoder.signal) & bits]:
            for decoder in named[:SIGNALS_SHOWN]:
                title = f"{decoder.name} of {self._title(key)}"
                yield Plot(title, decoder.unit or "value", self._series(decoder, rows))
        elif places := [i for i, byte in enumerate(bits.to_bytes(FRAME_BITS // 8)) if byte]:
            series = [self._series(Decoder.byte(place), rows)[0] for place in places[:BYTES_SHOWN]]
            yield Plot(f"The bytes of {self._title(key)} that change", "value", series)

    def _learned(self, signal: np.void | None, key: int, lead: str = "") -> Iterator[Plot]:
        assert signal is not None
        decoder = Decoder.of(signal, key, self.database, self.j1939)
        if len(rows := np.flatnonzero(self.frames.keys == key)):
            name = "range in training" if signal["role"] == Role.QUANTITY else "allowed range"
            ends = decoder.range_of(signal)
            yield Plot(
                f"{lead}{decoder.name} of {self._title(key)}",
                decoder.unit or "value",
                self._series(decoder, rows),
                (name, *ends) if ends else None,
            )

    def _series(self, decoder: Decoder, rows: np.ndarray) -> list[Series]:
        sent, values = decoder.read(self._words(rows))
        x, flagged = self.case.x[rows[sent]], self.case.flagged[rows[sent]]
        return [
            Series(decoder.name, x, values),
            Series("flagged", x[flagged], values[flagged], "flagged"),
        ]

    def _gaps(self, key: int, rows: np.ndarray) -> Plot:
        x, flagged, band = self.case.x[rows], self.case.flagged[rows[1:]], None
        if self.profile and self.profile.timed and (number := self._number(key)) >= 0:
            timing = self.profile.timing[SECONDS, number]
            low, high = (
                timing["period"] - 2 * timing["jitter"],
                timing["period"] + 2 * timing["jitter"],
            )
            ends = (low, high) if timing["jitter"] else (timing["sustained"], timing["interval"])
            band = "usual in training", 1000 * max(ends[0], 0), 1000 * ends[1]
        x, gaps = x[1:], 1000 * np.diff(x)
        series = [
            Series("gap before a frame", x[~flagged], gaps[~flagged], "points"),
            Series("flagged", x[flagged], gaps[flagged], "flagged"),
        ]
        return Plot(f"Gaps between the frames of {name_of(key)}", "ms", series, band)

    def _load(self) -> Plot:
        x = self.case.x
        edges = np.linspace(x.min(), x.max() + 1e-6, min(RATE_BINS, len(x) // 50 + 1) + 1)
        every, flagged = (
            np.histogram(own, edges)[0] / np.diff(edges) for own in (x, x[self.case.flagged])
        )
        series = [
            Series("all frames", edges[:-1], every),
            Series("flagged", edges[:-1][flagged > 0], flagged[flagged > 0], "flagged"),
        ]
        return Plot("Frames on the bus", "frames a second", series)

    def _table(self, title: str, rows: np.ndarray, bits: dict[int, int]) -> Table:
        """From just before the first that is flagged, or else around the incident's start."""
        case, flagged = self.case, self.case.flagged[rows]
        first = flagged.argmax() if flagged.any() else np.searchsorted(case.x[rows], case.span[0])
        shown = rows[max(first - FRAMES_BEFORE, 0) :][: case.rows].tolist()
        lines, keys = case.records["line"], self.frames.keys
        cells: list[list[str | Marked]] = []
        for row in shown:
            mask = bits.get(int(keys[row]), 0) if case.flagged[row] or not flagged.any() else 0
            when = [f"{case.x[row]:+.4f}"] * case.timed
            payload = _marked(self.frames.payload(row), mask)
            cells.append([f"{lines[row]:,}", *when, name_of(int(keys[row])), payload])
        return Table(
            title,
            ["Line", *["Seconds"] * case.timed, "<Id", "<Data"],
            cells,
            "The digits that hold the suspect bits are marked." * any(bits.values()),
            case.flagged[shown].tolist(),
        )


def _marked(payload: bytes, bits: int) -> Marked:
    digits = payload.hex(" ").upper()
    masks = bits.to_bytes(FRAME_BITS // 8).hex(" ")
    runs = groupby(zip(digits, masks, strict=False), lambda pair: pair[1] not in "0 ")
    pieces = [(is_marked, "".join(digit for digit, _ in run)) for is_marked, run in runs]
    return Marked([""] * bool(pieces and pieces[0][0]) + [text for _, text in pieces])
