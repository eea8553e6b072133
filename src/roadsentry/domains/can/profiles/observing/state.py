"""What is remembered of a bus while it is observed, and how an observation is written."""

from typing import Any, NamedTuple, Self

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.observations import OBSERVATION
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.tables import COUNTED, SECONDS, UNKNOWN_IDS, BusProfile, record

# One row of a table, whose fields compiled code reads by name.
Record = Any

MOST_OBSERVATIONS = 16_384  # between two turns of the checks
SCRATCH = 2  # where a losing frame is worked out, beside an id's last two trusted ones

BUS = record(
    integers="timed"
    " row observed"  # the present frame, and the observations so far
    " frames odd_times coarse_frames unsettled_frames unknown_frames usual_stops"  # for the summary
    " epoch"  # one more after each hole or step of the clock
    " batch coarse"  # frames at the same moment; whether such batches are new
    " previous"  # the last id that was not suspect
    " steady overdue starved irregular frozen"  # how many ids are so
    " awake asleep"  # the steady ids are there, or none is
    " stops"  # how many units have stopped in turn
    " stepping jumping",  # the messages that made the latest abrupt step, and far jump
    floats=" ".join(TOLERANCES) + " hole usual_resolution"
    " time clock"  # the logger's, and one that skips holes and never steps back
    " first_time missing_seconds next_sweep resolution"
    " changes changed_at power_change_until stopped_at"
    " stepped_at jumped_at other_stepped_at"  # those, and another message's latest step
    " suspicion suspects",  # of the last frame, and of the last few
)
# `ids` is the sum of each hit id's weight, which fades from 1 after its latest hit.
SPREAD = record(floats="ids hits clock since")
UNKNOWN_SPREAD, KNOWN_SPREAD = 0, 1

SENDER = record(
    ("payload", "i8", 9),  # a word more than any frame has, for a signal near the end
    integers="heard fitting epoch odd_lengths overdue frozen stirred outlier_frame"
    " silence_conditions is_missed"  # what explains its silence; whether it never came
    " latest moved_bits loser forged forged_bits votes"  # of the contest for its slots
    " new_word new_bits new_count",  # bytes with values that training never held
    floats="time earlier_time clock present_time woke_at switched_at explained_at starved"
    " starved_since excess changed_at crowded irregular hits hit_at surplus contested odd_since"
    " new_since burst_clock burst_time brisk_at",
)
# Two are kept for each id, in case the later was an impostor.
TRUSTED = record(
    ("payload", "i8", 8),
    integers="epoch frame",
    floats="time slot_time lateness doubt surprise cost unrest",
)
UNKNOWN_ID = record(integers="key heard", floats="time surplus hits hit_at")
# Of a signal. `conditions` are those under which it last jumped or parted from its partner.
TRACE = record(
    integers="known value inside conditions"
    " origin jump_frame"  # its value before its jump, and the id's frame in which that came
    " far_length"  # of that jump, if it is further than clean time showed
    " lone shared"  # whether it came out of a calm, valid signal; and with another message's
    " forged_step"  # the latest that stood alone, until it is undone
    " partner_value held"  # the side to which it has parted from its partner for good
    " drifting",
    floats="time valid_since still moved_at stride"
    " jump jumped_at origin_time"  # the size of its jump, and the times of its two values
    " forged_at recent_step"  # the longest step of late
    " travel implied"  # its recent way, and the way that its partner's calls for
    " divergence apart_since agreed_at"
    " change change_since drifting_since"
    " origin_change returned_at"  # its change before its jump, and when it last came back from one
    " longest_jump largest_change largest_drift largest_lag",  # for calibration
)


def new_bus(tolerances: dict[str, float]) -> np.ndarray:
    bus = np.zeros(1, BUS)
    for name in TOLERANCES:
        bus[name] = tolerances[name]
    return bus


class Tables(NamedTuple):
    """A bus's profile, and then what is remembered.

    `payload` is the present frame's, and `trial` is room for a changed copy of it.
    """

    messages: np.ndarray
    timings: np.ndarray
    words: np.ndarray
    signals: np.ndarray
    order: np.ndarray
    outlived: np.ndarray
    bus: np.ndarray
    spreads: np.ndarray
    senders: np.ndarray
    trusted: np.ndarray
    traces: np.ndarray
    unknown: np.ndarray
    payload: np.ndarray
    trial: np.ndarray
    observations: np.ndarray

    @classmethod
    def of(cls, profile: BusProfile, timed: bool, tolerances: dict[str, float]) -> Self:
        clock = SECONDS if timed else COUNTED
        timings = profile.timing[clock]
        bus = new_bus(tolerances)
        bus["timed"], bus["hole"], bus["previous"], bus["epoch"] = timed, profile.hole[clock], -1, 1
        bus["stepped_at"] = bus["jumped_at"] = bus["other_stepped_at"] = -np.inf
        if not timed:
            bus["drift"] = tolerances["counted_drift"]
        jitters = timings["jitter"][timings["jitter"] > 0]
        usual = tolerances["jitters"] * np.median(jitters) if len(jitters) else np.inf
        if np.median(timings["lead"]) < tolerances["same_moment"]:  # training came in batches too
            usual = max(usual, profile.hole[clock] / 3)
        bus["usual_resolution"] = usual
        senders = np.zeros(len(profile.messages), SENDER)
        for never in "woke_at", "switched_at", "changed_at", "hit_at", "brisk_at":
            senders[never] = -np.inf
        traces = np.zeros(len(profile.signals), TRACE)
        traces["agreed_at"] = -np.inf
        traces["valid_since"] = np.inf
        return cls(
            messages=profile.messages,
            timings=timings,
            words=profile.words,
            signals=profile.signals,
            order=profile.order,
            outlived=profile.outlived,
            bus=bus,
            spreads=np.zeros(2, SPREAD),
            senders=senders,
            trusted=np.zeros((len(senders), SCRATCH + 1), TRUSTED),
            traces=traces,
            unknown=np.zeros(UNKNOWN_IDS, UNKNOWN_ID),
            payload=np.zeros(9, np.int64),
            trial=np.zeros(9, np.int64),
            observations=np.empty(MOST_OBSERVATIONS, OBSERVATION),
        )


@inlined
def observe(on: Tables, kind: int, number: int, amount: float = 1.0, conditions: int = 0) -> Record:
    """An observation at the present frame, for the caller to add to. -1 stands for the bus."""
    bus = on.bus[0]
    seen = on.observations[bus.observed]
    bus.observed = min(bus.observed + 1, MOST_OBSERVATIONS - 1)
    seen.row, seen.time, seen.since = bus.row, bus.time, bus.time
    seen.kind, seen.amount, seen.conditions = kind, amount, conditions
    seen.number = number
    seen.key = on.messages[number].key if number >= 0 else -1
    seen.frame = on.senders[number].heard if number >= 0 else 0
    seen.signal = seen.detail = -1
    seen.frames = seen.word = seen.bits = seen.before = 0
    seen.observed = seen.expected = 0.0
    return seen


@compiled
def faded(level: float, seconds: float, memory: float) -> float:
    """Near enough to an exponential decay, and far cheaper."""
    return level * memory / (memory + seconds)


@compiled
def observe_signal(
    on: Tables, kind: int, row: int, amount: float, conditions: int, since: float
) -> Record:
    seen = observe(on, kind, on.signals[row].message, amount, conditions)
    seen.signal, seen.since = row, since
    return seen


@compiled
def restart(bus: Record, trace: Record) -> None:
    """Forget what a signal has done."""
    trace.jump = trace.still = trace.implied = trace.travel = trace.stride = trace.divergence = 0.0
    trace.partner_value, trace.apart_since, trace.moved_at = -1, np.inf, bus.time
    trace.conditions = trace.held = trace.far_length = 0
