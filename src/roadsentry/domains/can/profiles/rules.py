"""What a user states about a vehicle, under `datasets.NAME.rules`."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, model_validator

from roadsentry.domains.can.frame_arrays import key_of, name_of
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.dbc import Database, raw_range
from roadsentry.domains.can.profiles.decoding import Decoder
from roadsentry.domains.can.profiles.signals import lay_out
from roadsentry.domains.can.profiles.tables import MOST_SIGNAL_BITS, BusProfile, Role
from roadsentry.domains.options import Options
from roadsentry.errors import SettingsError


def _hexadecimal(value: Any) -> str:
    """Settings keep 0x316 as that text. A bare 316 may be meant as hexadecimal or not."""
    if not (isinstance(value, str) and value.lower().startswith("0x")):
        raise ValueError("write it in hexadecimal, starting with 0x")
    key_of(value)
    return value


def _number(value: Any) -> Any:
    return int(value, 16) if str(value).startswith("0x") else value


def _check_name(name: str) -> str:
    if name not in BY_NAME:
        raise ValueError(f"there is no such check. Choose from: {', '.join(BY_NAME)}")
    return name


Hex = Annotated[str, BeforeValidator(_hexadecimal)]
Number = Annotated[float, BeforeValidator(_number)]
CheckName = Annotated[str, AfterValidator(_check_name)]


class Range(Options):
    """A signal of the DBC file, in its units; or raw bits of an id, counted as a DBC file does."""

    range: tuple[Number, Number]
    signal: str | None = None
    id: Hex | None = None
    start: Annotated[int, Field(ge=0, lt=512)] | None = None
    length: Annotated[int, Field(ge=1, le=MOST_SIGNAL_BITS)] = 8
    order: Literal["little", "big"] = "little"
    signed: bool = False

    @model_validator(mode="after")
    def _names_one_signal(self) -> Self:
        if (self.signal is None) == (self.start is None) or not (self.signal or self.id):
            raise ValueError("give either a signal of the DBC file, or an id and a start bit")
        if self.range[0] > self.range[1]:
            raise ValueError("give the range with its lower end first")
        return self


class SignalRule(Range):
    when: Range | None = None


class Rules(Options):
    """What a user knows of the vehicle.

    Parameters
    ----------
    allow_ids
        These ids are harmless though training lacked them, up to 200 frames a second.
    forbid_ids
        One frame of these ids is an incident.
    diagnostic_ids
        Further ids that carry ISO-TP.
    allow_services, forbid_services
        Diagnostic services, such as `0x11`, that are never an incident, or always.
    signals
        Signals that must keep to a `range`, always or `when` another signal is in its own.
    incident_frames
        The frames of evidence that make an incident, for every check that counts frames.
    limits
        A check's limit on every id, in place of the calibrated one, as in `{unknown_id: 40}`.
    incidents
        Weak checks that open an incident all the same, as in `[rare_id, flag]`.
    """

    allow_ids: list[Hex] = Field(default=[])
    forbid_ids: list[Hex] = Field(default=[])
    diagnostic_ids: list[Hex] = Field(default=[])
    allow_services: list[Hex] = Field(default=[])
    forbid_services: list[Hex] = Field(default=[])
    signals: list[SignalRule] = Field(default=[])
    incident_frames: Annotated[int, Field(ge=1)] | None = None
    limits: dict[CheckName, NonNegativeFloat] = Field(default={})
    incidents: list[CheckName] = Field(default=[])

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        for allowed, forbidden in (
            ("allow_ids", "forbid_ids"),
            ("allow_services", "forbid_services"),
        ):
            if both := set(self.keys(allowed)) & set(self.keys(forbidden)):
                raise ValueError(f"0x{min(both):X} is in {allowed} and {forbidden}. Keep it in one")
        return self

    def keys(self, name: str) -> list[int]:
        return list(map(key_of, getattr(self, name)))


def check_rules(buses: list[BusProfile], rules: Rules, database: Database) -> None:
    """Refuse a rule on a signal that no bus carries."""
    for number, rule in enumerate(rules.signals):
        if not any(_rule_rows(rule, bus, database) for bus in buses):
            ranges = [rule, rule.when] if rule.when else [rule]
            names = " and ".join(
                stated.signal or name_of(key_of(str(stated.id))) for stated in ranges
            )
            raise SettingsError(
                f"rules.signals.{number}: no bus of the training data carries {names}. Check the "
                "spelling, and that `train --dbc` was given a DBC file with each named signal."
            )


def apply_rules(buses: list[BusProfile], rules: Rules, database: Database) -> list[BusProfile]:
    """The profiles with the rules' ranges among their signals."""
    ruled = []
    for bus in buses:
        messages, signals = bus.messages.copy(), list(bus.signals)
        for rule in rules.signals:
            rows = _rule_rows(rule, bus, database)
            if rule.when:
                for signal in rows[1:]:
                    signal["partner"] = len(signals)
            signals += rows
        table = lay_out(signals, messages)
        ruled.append(replace(bus, messages=messages, signals=table))
    return ruled


def _rule_rows(rule: SignalRule, bus: BusProfile, database: Database) -> list[np.void]:
    """The row of its condition, if it has one, then those that it guards. Both must be there."""
    guarded = _rows(rule, Role.RULE, bus, database)
    if not rule.when:
        return guarded
    conditions = _rows(rule.when, Role.CONDITION, bus, database)
    return [conditions[0], *guarded] if guarded and conditions else []


def _rows(rule: Range, role: Role, bus: BusProfile, database: Database) -> list[np.void]:
    """A row of the table of signals for each message of the bus that carries the signal."""
    wanted = bus.number_of(key_of(rule.id)) if rule.id else None
    rows = []
    for number, key in enumerate(bus.messages["key"].tolist()):
        if wanted not in (None, number):
            continue
        for decoder in _decoders(rule, key, bus, database):
            signal = decoder.signal.copy()
            signal["role"], signal["message"] = role, number
            signal["low"], signal["high"] = raw_range(*rule.range, decoder.scale, decoder.offset)
            rows.append(signal)
    return rows


def _decoders(rule: Range, key: int, bus: BusProfile, database: Database) -> list[Decoder]:
    if rule.start is not None:
        is_big = rule.order == "big"
        return [Decoder.raw(rule.start, rule.length, big_endian=is_big, signed=rule.signed)]
    rows = database.rows_named(str(rule.signal), key, bus.j1939)
    return [Decoder.declared(database, row) for row in rows]
