"""The checks: what each measures, its default limit, and how a finding is worded.

A bundle holds its own copy of every limit and tolerance, so a change here alters no detector that
is already trained. Unless a standard is named, a default was chosen on held-out time of the
training recordings of six vehicles, as docs/can-checks.md describes.
"""

from enum import IntEnum
from typing import Any, NamedTuple, cast

from roadsentry.reading.recordings import UNKNOWN


class Check(NamedTuple):
    """A check fires when its level passes `limit`, which calibration may raise up to `ceiling`.

    A strong one opens an incident of the class `label`. A weak one is a notice, unless it is a
    check of the payload and a second one holds on the same id.
    """

    name: str
    strong: bool
    label: str
    reason: str
    limit: float = 0
    ceiling: float = 0
    counts_frames: bool = False
    measures: str = ""


# fmt: off
CHECKS = (
    # Identity
    Check("unknown_id", True, "flooding", "was never seen in training and arrives {gap}",
          16, 64, counts_frames=True,
          measures="Frames of an id that training lacked, beyond five a second."),
    Check("recurring_id", True, UNKNOWN, "was never seen in training and keeps arriving",
          20, 200, counts_frames=True,
          measures="The same beyond about one a second, once that has lasted 10 s. Short "
          "bursts add up."),
    Check("many_ids", True, "id-fuzzing",
          "is one of {observed:.0f} ids in quick succession that were never seen in training",
          16, 64,
          measures="Different unknown ids within a few seconds, as a fuzzer sends them."),
    Check("rare_id", False, UNKNOWN, "was never seen in training", 0, 8,
          measures="Frames of one unknown id. Ids of the DBC file are left out."),
    Check("forbidden_id", True, UNKNOWN, "is forbidden by a rule",
          measures="A frame of an id that a rule forbids."),
    Check("wrong_bus", True, "spoofing", "belongs on another bus, and arrives on {detail}",
          16, counts_frames=True,
          measures="Frames of a known id under a new bus name, while its own bus is there too."),
    Check("length", False, "masquerade", "has {observed:.0f} bytes; normally {expected:.0f}",
          4, 1000,
          measures="Frames in a row with a length that the id never had."),
    # Timing
    Check("extra_frames", True, "spoofing", "arrives {gap}; normally {period}",
          5, 200, counts_frames=True,
          measures="Frames beyond the id's learned rate, less 0.1 s of them for the logger's "
          "delay."),
    Check("conflict", True, "spoofing",
          "has frames between those of its sender that contradict them in {place}",
          6, 200, counts_frames=True,
          measures="Frames that break off a payload which resumes one period later, added up "
          "over the bus for about a minute."),
    Check("irregular", False, "masquerade", "no longer keeps its sender's time", 1.5, 10,
          measures="Late frames of one id, while the others keep time. It only ever backs up "
          "another check."),
    Check("silence", True, "suspension",
          "fell silent while the bus lived; normally it arrives {period}", 16,
          measures="Periods for which a periodic id is missing, and 1 s at the least."),
    Check("pause", False, "suspension",
          "paused for {observed:.1f} s; normally it arrives {period}",
          measures="A shorter silence, of five periods and 1 s or more."),
    Check("power_down", False, "suspension",
          "is one of {observed:.0f} ids that fell silent together, as at key-off", 0.3,
          measures="The share of periodic ids that are silent. Three units that stop in turn "
          "count too."),
    Check("bus_silent", False, "suspension",
          "the whole bus fell silent for {observed:.1f} s while the vehicle was awake", 2,
          measures="Seconds without any frame, after the vehicle was fully awake."),
    # Sequence and integrity
    Check("counter", True, "masquerade", "breaks its counter", 12, 1000, counts_frames=True,
          measures="Frames that break a learned rolling counter, less those that keep it."),
    Check("checksum", True, "masquerade", "fails its checksum", 8, 1000, counts_frames=True,
          measures="The same for a learned XOR, sum or CRC-8."),
    # Signals
    Check("jump", False, "masquerade", "jumped in {place}, further than it ever did in training",
          6, 1000,
          measures="A step, in multiples of the signal's largest in training, to a value that "
          "it keeps."),
    Check("erratic", False, "masquerade", "keeps jumping in {place}", 12, 1000,
          measures="Jumps in about 30 frames."),
    Check("frozen", False, "masquerade", "is stuck in {place}, which normally keeps moving",
          6, 1000,
          measures="A standstill, in multiples of the signal's longest, away from zero and its"
          " usual value."),
    Check("disagreement", False, "masquerade", "no longer agrees in {place} with {partner}",
          3, 1000,
          measures="How far a signal moves without its partner, in multiples of what training "
          "showed."),
    Check("flag", False, "masquerade", "switched {place} without {partner}", 1, 1000,
          measures="Seconds since a bit switched without the bit in another message that "
          "always switches with it."),
    Check("new_value", False, "masquerade", "took a value in {place} that training never held",
          16, 512,
          measures="Bits that never changed and now change at once."),
    Check("dbc_range", False, "masquerade", "has {place} outside the range of the DBC file",
          measures="A value outside the range that the DBC file declares and training kept to."),
    Check("signal_rule", True, "masquerade", "has {place} outside the range that a rule allows",
          measures="A value outside the range that a rule states."),
    # Protocol
    Check("transport", True, "protocol", "breaks its transport protocol: {detail}",
          8, counts_frames=True,
          measures="Frames that break ISO-TP or J1939's transport protocol. Frames that a "
          "logger lost do not count."),
    Check("request_flood", True, "flooding", "is part of a flood of requests", 50,
          measures="Diagnostic messages beyond 500 a second, or J1939 requests beyond 50."),
    Check("service", True, "diagnostic", "asks for {detail}",
          measures="A UDS request that resets, reprograms, silences or actuates a unit; "
          "J1939's DM13, DM14 or commanded address."),
    Check("key_guessing", True, "diagnostic", "keeps trying to unlock a unit", 3,
          measures="Keys that are sent to one unit within minutes, or seeds that are requested"
          " within seconds."),
    Check("scan", True, "diagnostic", "is part of a scan of {detail}", 16,
          measures="New addresses, services or sessions that are tried in quick succession. "
          "Four data identifiers in a row count as one."),
    Check("address_claim", True, "protocol", "claims the address of a unit in service: {detail}",
          measures="A claim of a working unit's address under another NAME, or one that makes "
          "the unit give up."),
    # ISO 11898-1: 16 failed frames make a sender error-passive, and 32 take it off the bus.
    Check("error_frames", True, "bus-error", "a storm of error frames", 16,
          measures="Error frames beyond ten a second."),
)
# fmt: on

# Each check's place in the table, which compiled code can use.
C = cast(Any, IntEnum)("C", [check.name.upper() for check in CHECKS], start=0, module=__name__)
BY_NAME = {check.name: check for check in CHECKS}

# Times are in seconds.
TOLERANCES = {
    "margin": 2.0,  # a calibrated limit is this many times the highest level on clean time
    "unknown_gap": 0.2,  # frames of an unknown id count while they come sooner than this
    "recurring_gap": 0.9,  # and add up slowly under this; status messages often come each second
    "sustained": 10.0,  # but only for longer than a unit reports a fault
    "allowed_gap": 0.005,  # an id that a rule allows is still a flood under this
    "waking_weight": 0.1,  # of an unknown id's frame while units wake or stop
    "event_gap": 0.015,  # the fastest that a sender announces changes
    "event_bits": 16,  # the most that one such change flips
    "drift": 0.01,  # of a sender's clock; ISO 11898-1 allows an oscillator up to 1.58%
    "counted_drift": 0.4,  # the same where frames are counted, and the load stands in for time
    "latency": 0.1,  # by which a logger's delay may vary
    "memory": 2.0,  # over which a logger's backlog, or two signals' difference, fades
    "long_memory": 60.0,  # over which slow evidence adds up
    "surprise": 8.0,  # bits, from which a payload does not follow on from the one before
    "confirm": 0.5,  # for which evidence in a payload must last
    "settle": 1.5,  # after ids start or stop, while signals become valid
    "key_off": 4.0,  # over which units stop one after another
    "together": 3,  # ids that stand still, or units that stop in turn, are the vehicle's doing
    "longest": 120.0,  # after which any value is the new normal
    "diagnostic_gap": 0.002,  # a tester and the units start some 400 messages a second at most
    "request_gap": 0.02,  # J1939-21 recommends two or three requests a second for one group
}
