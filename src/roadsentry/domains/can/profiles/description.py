"""What `describe` shows of a vehicle: each id, the checks that cover it, and what may pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from roadsentry.domains.can.frame_arrays import name_of
from roadsentry.domains.can.profiles.checks.check import Check
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder, name_of_bits
from roadsentry.domains.can.profiles.learning.signals import NEVER
from roadsentry.domains.can.profiles.observing.drift import has_enough_partners
from roadsentry.domains.can.profiles.observing.observations import FAR, Observed
from roadsentry.domains.can.profiles.signals import bits_of, in_frame, name_of_bytes
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile, Role, layout_of
from roadsentry.domains.evidence import Bar, Description, Table, spell_value

LATE_STEPS = 3  # of the learning curve's ten
SETTLED_SHARE = 0.01  # of the changing bits; if those steps brought fewer, little is left to see
KINDS = {
    Role.QUANTITY: "learned",
    Role.DECLARED: "DBC file",
    Role.STATE: "DBC file",
    Role.RULE: "rule",
    Role.FLAG: "flag",
}
CHECKS_OF_EVERY_ID = ("length", "extra_frames", "new_value")


def describe(
    buses: list[BusProfile], policy: Policy, database: Database, curve: list[dict[str, Any]]
) -> Description:
    ids = [
        LearnedId(bus, int(number), database).facts(policy)
        for bus in buses
        for number in bus.messages["key"].argsort()
    ]
    helps, advice = _advice(curve)
    periodic, counters, checksums = (
        sum(bool(facts[key]) for facts in ids) for key in ("period", "counter", "checksum")
    )
    has_several_buses = len(buses) > 1
    sentences = [
        f"It knows {len(ids):,} ids on {len(buses)} {'buses' if has_several_buses else 'bus'}. "
        f"Of those, {periodic} are periodic, {counters} have a counter, and {checksums} have a "
        "checksum.",
        *advice,
        "Every id is checked for extra frames, for its length and for values that are new. Any "
        "other id, and diagnostic and J1939 services, are checked on the whole bus.",
    ]
    facts = {
        "ids": ids,
        "seen": curve[-1] if curve else None,
        "learning_curve": curve,
        "more_data_would_help": helps,
    }
    titles = [_title(id_facts, with_bus=has_several_buses) for id_facts in ids]
    tables = [_ids_table(titles, ids), _signals_table(titles, ids)]
    if curve:
        tables.insert(0, _curve_table(curve))
    return Description(facts, sentences, tables)


@dataclass
class LearnedId:
    """What the profile of a bus holds of the message with this `number`."""

    bus: BusProfile
    number: int
    database: Database

    def __post_init__(self) -> None:
        self.message = self.bus.messages[self.number]
        self.key = int(self.message["key"])
        self.timing = self.bus.timing[SECONDS, self.number]
        self.is_periodic = bool(self.timing["jitter"]) and self.bus.timed
        self.words = self.bus.words_of(self.number)
        signals = self.bus.signals[self.message["first_signal"] :][: self.message["signals"]]
        self.signals = signals[signals["role"] != Role.CONDITION]
        self.quantities = signals[signals["role"] == Role.QUANTITY]

    def facts(self, policy: Policy) -> dict[str, Any]:
        declared = self.database.find(self.key, self.bus.j1939)
        limits = dict(self._limits(policy))
        return {
            "bus": self.bus.name,
            "id": name_of(self.key),
            "name": declared[1] if declared else None,
            "frames": int(self.message["frames"]),
            "length": int(self.message["length"]),
            "period": float(f"{self.timing['period']:.4g}") if self.is_periodic else None,
            "counter": self._counter,
            "checksum": self._checksum,
            "signals": [self._signal_facts(signal) for signal in self.signals],
            "checks": [check.name for check in limits],
            "raised_limits": {
                check.name: round(float(limit), 1)
                for check, limit in limits.items()
                if limit > check.limit
            },
            "unprotected": list(self._unprotected()),
        }

    @cached_property
    def _counter(self) -> str | None:
        for place, word in enumerate(self.words):
            field = layout_of(word).counter.field
            if field.width:
                return name_of_bits(in_frame(field.mask, 8 * place))
        return None

    @cached_property
    def _checksum(self) -> str | None:
        for place, word in enumerate(self.words):
            layout = layout_of(word)
            checksum = layout.checksum
            if checksum.kind:
                surely_covered = checksum.covered & ~checksum.doubtful
                covered = [byte for byte in range(64) if surely_covered >> byte & 1]
                where = name_of_bits(in_frame(layout.checksum_field.mask, 8 * place))
                return f"{checksum.name} in {where}, over bytes {covered[0]} to {covered[-1]}"
        return None

    @cached_property
    def _has_partner(self) -> np.ndarray:
        """For each quantity, whether other signals can tell its drift from a true change."""
        return has_enough_partners(self.quantities)

    @cached_property
    def _observable(self) -> set[Observed]:
        """What can be observed of this id, given what was learned of it."""
        quantities, roles = self.quantities, self.signals["role"]
        is_watched_for_silence = self.message["steady"] and self.bus.timed
        conditions = {
            Observed.ODD_LENGTH: True,
            Observed.EXTRA_FRAME: True,
            Observed.CONTRADICTION: self.timing["jitter"],
            Observed.LATE_FRAMES: self.is_periodic,
            Observed.SILENCE: is_watched_for_silence,
            Observed.STARVATION: is_watched_for_silence,
            Observed.BROKEN_COUNTER: self._counter,
            Observed.BROKEN_CHECKSUM: self._checksum,
            Observed.JUMP: len(quantities),
            Observed.STEP: len(quantities),
            Observed.OUTLIER: quantities["far_step"].any(),
            Observed.DRIFT: quantities["far_drift"][self._has_partner].any(),
            Observed.FAST_CHANGE: quantities["far_drift"][~self._has_partner].any(),
            Observed.NEW_STATE: (roles == Role.STATE).any(),
            Observed.STANDSTILL: (quantities["longest_hold"] < NEVER).any(),
            Observed.DIVERGENCE: (quantities["partner"] >= 0).any(),
            Observed.LONE_FLAG: ((roles == Role.FLAG) & (self.signals["partner"] >= 0)).any(),
            Observed.NEW_VALUE: True,
            Observed.OUTSIDE_DBC_RANGE: (roles == Role.DECLARED).any(),
            Observed.OUTSIDE_RULE: (roles == Role.RULE).any(),
        }
        return {observed for observed, holds in conditions.items() if holds}

    def _limits(self, policy: Policy) -> Iterator[tuple[Check, float]]:
        """Each check that can fire on this id, with its limit."""
        limits = policy.limits(self.bus)[self.number + 1]
        can_jump_far = self.quantities["far_step"].any()
        for check, limit in zip(policy.checks, limits, strict=True):
            applies = not check.only_if or (check.only_if == FAR and can_jump_far)
            if applies and check.observes in self._observable:
                yield check, limit

    def _unprotected(self) -> Iterator[str]:
        if Observed.SILENCE not in self._observable:
            yield "a silence"
        if Observed.CONTRADICTION not in self._observable:
            yield "a few extra frames"
        moving = sum(
            in_frame(int(word["content"] & ~word["still_bits"]), 8 * place)
            for place, word in enumerate(self.words)
        )
        followed = reduce(or_, map(bits_of, self.signals[self.signals["role"] != Role.DECLARED]), 0)
        if moving & ~followed:
            yield f"a forged value in {name_of_bytes(moving & ~followed)}"
        if not self.quantities["far_step"].all():
            yield "a jump of a signal that training moved too little"
        if not self._has_partner.all():
            yield "a gradual forgery of a signal without a partner"

    def _signal_facts(self, signal: np.void) -> dict[str, Any]:
        decoder = Decoder.of(signal, self.key, self.database, self.bus.j1939)
        partners = [self._partner(row) for row in (signal["partner"], signal["second"]) if row >= 0]
        ends = decoder.range_of(signal)
        far_step = float(f"{signal['far_step'] * abs(decoder.step_of(signal)):.4g}")
        return {
            "name": decoder.name,
            "kind": KINDS[Role(signal["role"])],
            "range": [float(f"{end:.6g}") for end in ends] if ends else None,
            "unit": decoder.unit,
            "far_step": far_step or None,
            "partner": partners[0] if partners else None,
            "partners": partners,
        }

    def _partner(self, row: int) -> str:
        signal = self.bus.signals[row]
        key = int(self.bus.messages["key"][signal["message"]])
        return f"{Decoder.of(signal, key, self.database, self.bus.j1939).name} of {name_of(key)}"


def _advice(curve: list[dict[str, Any]]) -> tuple[bool | None, list[str]]:
    """Whether more driving would help, and the sentences that say so."""
    if len(curve) <= LATE_STEPS:  # No upgrade can make up the curve that an older bundle lacks.
        return None, ["How much driving it has seen is not in this bundle. Train it again to know."]
    last, earlier = curve[-1], curve[-1 - LATE_STEPS]
    ids, bits = last["ids"] - earlier["ids"], last["bits"] - earlier["bits"]
    helps = ids > 0 or bits > SETTLED_SHARE * last["bits"]
    time = f"{last['seconds']:,.0f} s of driving, " if last["seconds"] else ""
    noun = "recordings" if last["recordings"] > 1 else "recording"
    verdict = (
        "More driving would help."
        if helps
        else "More of the same driving would add little, though driving of another kind may."
    )
    return helps, [
        f"It learned from {time}{last['frames']:,} frames in {last['recordings']:,} {noun}.",
        f"{verdict} The last {10 * LATE_STEPS}% of it brought {ids:,} of the {last['ids']:,} ids, "
        f"and {bits:,} of the {last['bits']:,} bits that change.",
    ]


def _curve_table(curve: list[dict[str, Any]]) -> Table:
    rows: list[list[str | Bar]] = []
    for before, step in pairwise([{"ids": 0, "bits": 0}, *curve]):
        share = step["bits"] / max(curve[-1]["bits"], 1)
        rows.append(
            [
                f"{step['frames']:,}",
                spell_value(step["seconds"]),
                f"+{step['ids'] - before['ids']:,}",
                f"+{step['bits'] - before['bits']:,}",
                Bar(f"{step['bits']:,}", -share),
            ]
        )
    headers = ["Frames", "Seconds", "New ids", "Bits that first changed", "<Bits so far"]
    return Table("The learning curve", headers, rows)


def _title(facts: dict[str, Any], *, with_bus: bool) -> str:
    words = [facts["bus"] if with_bus else None, facts["id"], facts["name"]]
    return " ".join(filter(None, words))


def _ids_table(titles: list[str], ids: list[dict[str, Any]]) -> Table:
    rows = [
        [
            title,
            spell_value(1000 * facts["period"] if facts["period"] else None, "ms"),
            facts["counter"] or "",
            facts["checksum"] or "",
            ", ".join(check for check in facts["checks"] if check not in CHECKS_OF_EVERY_ID),
            "; ".join(facts["unprotected"]),
        ]
        for title, facts in zip(titles, ids, strict=True)
    ]
    headers = ["<Id", "Period", "<Counter", "<Checksum", "<Further checks", "<What may pass"]
    note = "An attacker who replaces a sender can keep its counter and checksum right."
    return Table("The ids", headers, rows, note)


def _signals_table(titles: list[str], ids: list[dict[str, Any]]) -> Table:
    rows = [
        [
            title,
            signal["name"],
            spell_value(signal["range"], signal["unit"]),
            spell_value(signal["far_step"], signal["unit"]),
            signal["kind"],
            "; ".join(signal["partners"]),
        ]
        for title, facts in zip(titles, ids, strict=True)
        for signal in facts["signals"]
    ]
    headers = ["<Id", "<Signal", "Range", "Alerts on a jump of", "<From", "<Moves with"]
    return Table("The signals", headers, rows)
