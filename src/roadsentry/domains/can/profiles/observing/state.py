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
SCRATCH = 2  # the place of a frame that has lost its slot, beside an id's two trusted ones

BUS = record(
    integers="timed"
    " row"  # the present frame's, in its chunk
    " observed"  # how many observations wait for the checks
    " frames odd_times coarse_frames unsettled_frames unknown_frames usual_stops"  # for the summary
    " epoch"  # grows by one after each hole or step of the clock
    " batch"  # how many frames have shared the latest time stamp
    " coarse"  # whether such batches are longer than they were in training
    " previous"  # the last id that was not suspect
    " steady overdue starved irregular frozen"  # how many ids were in each state at the last sweep
    " awake asleep"  # whether the steady ids are there, and whether none is
    " stops"  # how many units have stopped in turn
    " stepping_message jumping_message",  # which made the latest abrupt step, and far jump
    floats=" ".join(TOLERANCES) + " hole usual_resolution"
    " time"  # the present frame's, as the logger gave it
    " clock"  # skips holes and never steps back
    " lead"  # the gap on the bus before the present frame
    " first_time missing_seconds next_sweep resolution"
    " changes changed_at"  # how many ids have started or stopped together, and since when
    " power_change_until stopped_at"
    " stepped_at jumped_at"  # when `stepping_message` and `jumping_message` did so
    " other_stepped_at"  # when another message than `stepping_message` last stepped
    " suspicion"  # how suspect the last frame was, from 0 to 1
    " suspects",  # a fading count of the frames that were wholly suspect
)
# `ids` is the sum of each hit id's weight, which fades from 1 after its latest hit.
SPREAD = record(floats="ids hits clock since")
UNKNOWN_SPREAD, KNOWN_SPREAD = 0, 1

# What is remembered of each known id.
SENDER = record(
    ("payload", "i8", 9),  # a word more than any frame has, for a signal near the end
    integers="heard epoch overdue frozen"
    " usual_frames"  # those that had the length and roughly the rate of training
    " odd_lengths"  # how many frames in a row had a length that training lacked
    " flipped_constant_bits"  # how many bits that never changed in training the last frame flipped
    " moved_bits"  # such bits that a trusted frame has flipped, which count as a feature no more
    " outlier_frame"  # the last frame that was counted as an outlier
    " silence_conditions"  # what explains its silence
    " is_missed"  # whether it has been observed that the id never came
    " latest"  # which of its two trusted frames is the later one
    " loser"  # the payload of the last frame that lost a slot
    " forged forged_bits votes"  # what such payloads have in common, in which bits, and how surely
    " new_word new_bits"  # the bytes that hold values that training never held
    " new_constant_bits",  # how many constant bits flipped when they took those
    floats="time earlier_time"  # of its last two frames
    " clock present_time"  # when it was last heard, in a frame or in a transfer
    " woke_at switched_at explained_at"
    " starved starved_since"  # the share of the time in which its frames were missing
    " excess surplus"  # frames beyond its rate, for the checks and for the features
    " crowded irregular"  # the share of frames that came three to a period; a count of late ones
    " hits hit_at"  # a fading count of its extra and contradicting frames
    " contested"  # a fading count of the conflicts over its slots
    " changed_at odd_since new_since burst_clock burst_time fast_change_at",
)
# A frame that is taken for its sender's. Each id keeps two, in case the later was an impostor.
TRUSTED = record(
    ("payload", "i8", 8),
    integers="epoch frame",
    floats="time slot_time lateness doubt surprise cost recent_surprise",
)
UNKNOWN_ID = record(integers="key heard", floats="time surplus hits hit_at")
# What is remembered of each signal.
TRACE = record(
    integers="known value in_range drifting partner_value"
    " conditions"  # those under which it last jumped or diverged from its partner
    " origin jump_frame"  # its value before its jump, and the id's frame in which that came
    " far_jump"  # the length of that jump if clean time had none so long, and otherwise 0
    " from_calm"  # whether that jump came out of a calm, valid signal
    " shared"  # whether another message moved with it
    " forged_step"  # the latest far jump that no other message shared, until it is undone
    " divergence_sign",  # 1 or -1 once a divergence has lasted, for the side on which it lies
    floats="time valid_since unchanged_frames moved_at forged_at"
    " stride"  # the largest step that is usual at present, which a lively drive raises
    " recent_step"  # the longest step of late
    " jump jumped_at origin_time"  # the size of its jump, and the times of its two values
    " movement implied_movement"  # the sum of its recent steps, and what its partner implies
    " divergence diverged_since agreed_at"
    " change change_since drifting_since"  # `change` is the sum of its steps over a longer time
    " origin_change returned_at"  # its change before its jump, and when it last came back from one
    " longest_jump largest_change largest_drift largest_lag",  # for calibration
)


def new_bus(tolerances: dict[str, float]) -> np.ndarray:
    bus = np.zeros(1, BUS)
    for name in TOLERANCES:
        bus[name] = tolerances[name]
    return bus


def _start_bus(profile: BusProfile, timed: bool, tolerances: dict[str, float]) -> np.ndarray:
    clock = SECONDS if timed else COUNTED
    timings = profile.timing[clock]
    bus = new_bus(tolerances)
    bus["timed"] = timed
    bus["hole"] = profile.hole[clock]
    bus["previous"] = -1
    bus["epoch"] = 1
    bus["stepped_at"] = bus["jumped_at"] = bus["other_stepped_at"] = -np.inf
    if not timed:
        bus["drift"] = tolerances["counted_drift"]
    jitters = timings["jitter"][timings["jitter"] > 0]
    resolution = tolerances["jitters"] * np.median(jitters) if len(jitters) else np.inf
    if np.median(timings["lead"]) < tolerances["same_moment"]:  # training came in batches too
        resolution = max(resolution, profile.hole[clock] / 3)
    bus["usual_resolution"] = resolution
    return bus


class Tables(NamedTuple):
    """All that the pass reads and writes: a bus's profile, and from `bus` on, what it remembers.

    `silent_while` has the most seconds for which training had one id silent while another was sent.
    `payload` is the present frame's, and `trial` is room for a changed copy of it.
    """

    messages: np.ndarray
    timings: np.ndarray
    words: np.ndarray
    signals: np.ndarray
    order: np.ndarray
    silent_while: np.ndarray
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
        senders = np.zeros(len(profile.messages), SENDER)
        for name in "woke_at", "switched_at", "changed_at", "hit_at", "fast_change_at":
            senders[name] = -np.inf
        traces = np.zeros(len(profile.signals), TRACE)
        traces["agreed_at"] = -np.inf
        traces["valid_since"] = np.inf
        return cls(
            messages=profile.messages,
            timings=profile.timing[SECONDS if timed else COUNTED],
            words=profile.words,
            signals=profile.signals,
            order=profile.order,
            silent_while=profile.outlived,
            bus=_start_bus(profile, timed, tolerances),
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
def observe(
    tables: Tables, kind: int, number: int, amount: float = 1.0, conditions: int = 0
) -> Record:
    """Write an observation at the present frame, and return it for the caller to add to.

    A `number` of -1 stands for the whole bus.
    """
    bus = tables.bus[0]
    observation = tables.observations[bus.observed]
    bus.observed = min(bus.observed + 1, MOST_OBSERVATIONS - 1)
    observation.row = bus.row
    observation.time = bus.time
    observation.since = bus.time
    observation.kind = kind
    observation.amount = amount
    observation.conditions = conditions
    observation.number = number
    observation.key = tables.messages[number].key if number >= 0 else -1
    observation.frame = tables.senders[number].heard if number >= 0 else 0
    observation.signal = observation.detail = -1
    observation.frames = observation.word = observation.bits = observation.before = 0
    observation.observed = observation.expected = 0.0
    return observation


@compiled
def faded(level: float, seconds: float, memory: float) -> float:
    """Return what is left of a level. This is near an exponential decay, and far cheaper."""
    return level * memory / (memory + seconds)


@compiled
def observe_signal(tables: Tables, kind: int, row: int, amount: float, conditions: int) -> Record:
    observation = observe(tables, kind, tables.signals[row].message, amount, conditions)
    observation.signal = row
    return observation


@compiled
def forget_signal(bus: Record, trace: Record) -> None:
    """Forget a signal's jump, its standstill and its divergence."""
    trace.jump = trace.unchanged_frames = trace.stride = 0.0
    trace.movement = trace.implied_movement = trace.divergence = 0.0
    trace.conditions = trace.divergence_sign = trace.far_jump = 0
    trace.partner_value = -1
    trace.diverged_since = np.inf
    trace.moved_at = bus.time
