"""What a vehicle's profile holds of each id, which checks cover it, and what none does."""

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from roadsentry.domains.can.layout import Layout
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder, name_of_bits
from roadsentry.domains.can.profiles.learning.signals import NEVER
from roadsentry.domains.can.profiles.observing.observations import FAR, Observed
from roadsentry.domains.can.profiles.signals import bits_of, in_frame
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile, Role, layout_of
from roadsentry.domains.can.traffic import name_of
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


def describe(
    buses: list[BusProfile], policy: Policy, database: Database, curve: list[dict[str, Any]]
) -> Description:
    ids = [
        _of_id(bus, int(n), policy, database)
        for bus in buses
        for n in bus.messages["key"].argsort()
    ]
    helps, advice = _advice(curve)
    counts = {key: sum(bool(own[key]) for own in ids) for key in ("period", "counter", "checksum")}
    sentences = [
        f"It knows {len(ids):,} ids on {len(buses)} bus{'es' * (len(buses) > 1)}. Of those, "
        f"{counts['period']} are periodic, {counts['counter']} have a counter, and "
        f"{counts['checksum']} have a checksum.",
        *advice,
        "Every id is checked for extra frames, for its length and for values that are new. Any "
        "other id, and diagnostic and J1939 services, are checked on the whole bus.",
    ]
    facts = {"ids": ids, "seen": curve[-1] if curve else None, "learning_curve": curve}
    tables = [*_curve_table(curve), *_tables(ids, named_buses=len(buses) > 1)]
    return Description(facts | {"more_data_would_help": helps}, sentences, tables)


def _of_id(bus: BusProfile, number: int, policy: Policy, database: Database) -> dict[str, Any]:
    message, timing = bus.messages[number], bus.timing[SECONDS, number]
    key, periodic = int(message["key"]), bool(timing["jitter"]) and bus.timed
    words = bus.words_of(number)
    signals = bus.signals[message["first_signal"] :][: message["signals"]]
    signals = signals[signals["role"] != Role.CONDITION]
    counter, checksum = (
        next(filter(None, map(find, range(len(words)), map(layout_of, words))), None)
        for find in (_counter, _checksum)
    )
    quantities = signals[signals["role"] == Role.QUANTITY]
    has_partner = (quantities["partner"] >= 0) & (quantities["second"] >= 0)
    has_partner |= quantities["tight"] > 0
    observable = {
        Observed.ODD_LENGTH: True,
        Observed.EXTRA_FRAME: True,
        Observed.CONTRADICTION: timing["jitter"],
        Observed.LATE_FRAMES: periodic,
        Observed.SILENCE: message["steady"] and bus.timed,
        Observed.STARVATION: message["steady"] and bus.timed,
        Observed.BROKEN_COUNTER: counter,
        Observed.BROKEN_CHECKSUM: checksum,
        Observed.JUMP: len(quantities),
        Observed.STEP: len(quantities),
        Observed.OUTLIER: quantities["far_step"].any(),
        Observed.DRIFT: quantities["far_drift"][has_partner].any(),
        Observed.FAST_CHANGE: quantities["far_drift"][~has_partner].any(),
        Observed.NEW_STATE: (signals["role"] == Role.STATE).any(),
        Observed.STANDSTILL: (quantities["longest_hold"] < NEVER).any(),
        Observed.DIVERGENCE: (quantities["partner"] >= 0).any(),
        Observed.LONE_FLAG: ((signals["role"] == Role.FLAG) & (signals["partner"] >= 0)).any(),
        Observed.NEW_VALUE: True,
        Observed.OUTSIDE_DBC_RANGE: (signals["role"] == Role.DECLARED).any(),
        Observed.OUTSIDE_RULE: (signals["role"] == Role.RULE).any(),
    }
    limits = {
        check: limit
        for check, limit in zip(policy.checks, policy.limits(bus)[number + 1], strict=True)
        if observable.get(check.observes)
        and check.only_if in (0, FAR * quantities["far_step"].any())
    }
    moving = sum(in_frame(int(w["content"] & ~w["still_bits"]), 8 * p) for p, w in enumerate(words))
    followed = reduce(or_, map(bits_of, signals[signals["role"] != Role.DECLARED]), 0)
    free = Database().place(key, moving & ~followed, bus.j1939) if moving & ~followed else None
    gaps = {
        "a silence": not observable[Observed.SILENCE],
        "a few extra frames": not observable[Observed.CONTRADICTION],
        f"a forged value in {free}": free,
        "a jump of a signal that training moved too little": not quantities["far_step"].all(),
        "a gradual forgery of a signal without a partner": not has_partner.all(),
    }
    return {
        "bus": bus.name,
        "id": name_of(key),
        "name": (database.find(key, bus.j1939) or [None, None])[1],
        "frames": int(message["frames"]),
        "length": int(message["length"]),
        "period": float(f"{timing['period']:.4g}") if periodic else None,
        "counter": counter,
        "checksum": checksum,
        "signals": [_of_signal(signal, bus, database) for signal in signals],
        "checks": [check.name for check in limits],
        "raised_limits": {
            check.name: round(float(limit), 1)
            for check, limit in limits.items()
            if limit > check.limit
        },
        "unprotected": [gap for gap, holds in gaps.items() if holds],
    }


def _counter(place: int, layout: Layout) -> str | None:
    field = layout.counter.field
    return name_of_bits(in_frame(field.mask, 8 * place)) if field.width else None


def _checksum(place: int, layout: Layout) -> str | None:
    if not (checksum := layout.checksum).kind:
        return None
    sure = [index for index in range(64) if (checksum.covered & ~checksum.doubtful) >> index & 1]
    where = name_of_bits(in_frame(layout.checksum_field.mask, 8 * place))
    return f"{checksum.name} in {where}, over bytes {sure[0]} to {sure[-1]}"


def _of_signal(signal: np.void, bus: BusProfile, database: Database) -> dict[str, Any]:
    def decode(own: np.void) -> tuple[int, Decoder]:
        key = int(bus.messages["key"][own["message"]])
        return key, Decoder.of(own, key, database, bus.j1939)

    decoder = decode(signal)[1]
    others = [decode(bus.signals[row]) for row in (signal["partner"], signal["second"]) if row >= 0]
    partners = [f"{other.name} of {name_of(key)}" for key, other in others]
    ends = decoder.range_of(signal)
    return {
        "name": decoder.name,
        "kind": KINDS[Role(signal["role"])],
        "range": ends and [float(f"{end:.6g}") for end in ends],
        "unit": decoder.unit,
        "far_step": float(f"{signal['far_step'] * abs(decoder.step_of(signal)):.4g}") or None,
        "partner": next(iter(partners), None),
        "partners": partners,
    }


def _advice(curve: list[dict[str, Any]]) -> tuple[bool | None, list[str]]:
    if len(curve) <= LATE_STEPS:
        return None, ["How much driving it has seen is not in this bundle. Train it again to know."]
    last, earlier = curve[-1], curve[-1 - LATE_STEPS]
    ids, bits = last["ids"] - earlier["ids"], last["bits"] - earlier["bits"]
    helps = ids > 0 or bits > SETTLED_SHARE * last["bits"]
    time = f"{last['seconds']:,.0f} s of driving, " if last["seconds"] else ""
    verdict = (
        "More driving would help."
        if helps
        else "More of the same driving would add little, though driving of another kind may."
    )
    return helps, [
        f"It learned from {time}{last['frames']:,} frames in {last['recordings']:,} "
        f"recording{'s' * (last['recordings'] > 1)}.",
        f"{verdict} The last {10 * LATE_STEPS}% of it brought {ids:,} of the {last['ids']:,} ids, "
        f"and {bits:,} of the {last['bits']:,} bits that change.",
    ]


def _curve_table(curve: list[dict[str, Any]]) -> Iterator[Table]:
    rows: list[list[str | Bar]] = []
    for before, step in zip([{"ids": 0, "bits": 0}, *curve], curve, strict=False):
        seconds, share = spell_value(step["seconds"]), step["bits"] / max(curve[-1]["bits"], 1)
        new = (f"+{step[key] - before[key]:,}" for key in ("ids", "bits"))
        rows.append([f"{step['frames']:,}", seconds, *new, Bar(f"{step['bits']:,}", -share)])
    if rows:
        headers = ["Frames", "Seconds", "New ids", "Bits that first changed", "<Bits so far"]
        yield Table("The learning curve", headers, rows)


def _tables(ids: list[dict[str, Any]], named_buses: bool) -> Iterator[Table]:
    def title(own: dict[str, Any]) -> str:
        return " ".join(filter(None, [own["bus"] * named_buses, own["id"], own["name"]]))

    always = ("length", "extra_frames", "new_value")
    yield Table(
        "The ids",
        ["<Id", "Period", "<Counter", "<Checksum", "<Further checks", "<What may pass"],
        [
            [
                title(own),
                spell_value(own["period"] and 1000 * own["period"], "ms"),
                *(own[key] or "" for key in ("counter", "checksum")),
                ", ".join(check for check in own["checks"] if check not in always),
                "; ".join(own["unprotected"]),
            ]
            for own in ids
        ],
        "An attacker who replaces a sender can keep its counter and checksum right.",
    )
    rows = [
        [
            title(own),
            signal["name"],
            spell_value(signal["range"], signal["unit"]),
            spell_value(signal["far_step"], signal["unit"]),
            signal["kind"],
            "; ".join(signal["partners"]),
        ]
        for own in ids
        for signal in own["signals"]
    ]
    headers = ["<Id", "<Signal", "Range", "Alerts on a jump of", "<From", "<Moves with"]
    yield Table("The signals", headers, rows)
