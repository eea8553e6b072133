"""The checks. Each row says what it observes, its limit, what excuses it, and how it is worded.

A bundle holds its own copy of each row's `NUMBERS`, by name. So a change here retunes no detector
that is already trained, and a new row gives each of them one more check.
"""

from collections.abc import Callable
from math import inf
from typing import Literal, NamedTuple

from roadsentry.domains.can.profiles.checks import measurements as measure
from roadsentry.domains.can.profiles.checks.causes import Cause, Values
from roadsentry.domains.can.profiles.observing.observations import (
    ALLOWED,
    AS_IN_TRAINING,
    BLANK,
    BRISK,
    CERTAIN,
    COARSE,
    DECLARED,
    ENDED,
    FAR,
    KEY_OFF,
    LOSSY,
    OUT_OF_RANGE,
    OVERSTAYED,
    PARKED,
    POWER_CHANGE,
    SCATTERED,
    SHARED_STEP,
    STANDING,
    UNAVAILABLE,
    WAKING,
    Observed,
)
from roadsentry.reading.recordings import UNKNOWN


class Check(NamedTuple):
    """A leaky bucket, for each id or for the bus. It fires when its level passes `limit`.

    Parameters
    ----------
    observes
        The kind of observation whose amounts fill it. With `each`, they all count as that much.
    reason
        Words the `measure`, as `{observed}` and `{expected}`, with `{place}`, `{partner}` and
        `{detail}`.
    strength
        A strong check opens an incident, and a weak one gives a notice. A backing one does neither.
    classes
        Of its attack. A model may choose among them, and the first is the default.
    ceiling
        Calibration may raise the limit up to this.
    leak
        What the level loses each second, or `by_frames` for each frame of the id in between. At
        infinity, the level is the latest amount.
    lasts
        Seconds for which the evidence must have gone on.
    hold
        Seconds for which its notice waits for more, and its incident at the least.
    backed_by
        It is strong while one of these checks holds on the same frame. For that, each of the two
        need only pass its `hint`, if it has one.
    yields_to
        It does not fire where this check, which is earlier in the table, does.
    only_if, notice_if, strong_if, excused_by
        The conditions under which it counts an observation, gives a notice, is strong by itself,
        and passes over one.
    counts_frames
        The rule `incident_frames` sets its limit.
    blames_frame
        The frame at which it fires is itself the attack's.
    """

    name: str
    observes: Observed
    about: str
    reason: str
    measure: Callable[[Cause], Values]
    strength: Literal["strong", "weak", "backing"]
    classes: tuple[str, ...]
    per_bus: bool = False
    limit: float = 0
    ceiling: float = 0
    leak: float = inf
    by_frames: bool = False
    each: float = 0
    lasts: float = 0
    hold: float = 0
    hint: float = inf
    backed_by: tuple[str, ...] = ()
    yields_to: str = ""
    only_if: int = 0
    notice_if: int = 0
    strong_if: int = 0
    excused_by: int = 0
    counts_frames: bool = False
    blames_frame: bool = True


NUMBERS = ("limit", "ceiling", "leak", "each", "lasts", "hold", "hint")

FLOODING = "flooding"
INJECTION = ("spoofing", "replay", "payload-fuzzing")
MASQUERADE, SUSPENSION = ("masquerade",), ("suspension",)
DIAGNOSTIC, PROTOCOL = ("diagnostic",), ("protocol",)
# These are attacks of their own. All others forge frames, and one attack may look like several.
SEPARATE_CLASSES = ("suspension", "diagnostic", "bus-error")

UNSETTLED = WAKING | POWER_CHANGE
DELIBERATE = 10.0  # seconds that an incident waits for the next step of something done by hand
CONFIRMED = 0.5  # seconds; a real signal's glitch is over sooner

IDENTITY = (
    Check(
        "unknown_id",
        Observed.UNKNOWN_FRAME,
        about="Frames of an id that training lacked, beyond five a second.",
        reason="was never seen in training and arrives every {observed}",
        measure=measure.frame_gap,
        strength="strong",
        classes=("spoofing",),
        limit=16,
        ceiling=64,
        leak=5,
        excused_by=POWER_CHANGE | ALLOWED,
        counts_frames=True,
    ),
    Check(
        "recurring_id",
        Observed.UNKNOWN_FRAME,
        about="The same beyond about one a second, once that has lasted 10 s. Short bursts add up.",
        reason="was never seen in training and keeps arriving",
        measure=measure.frames_so_far,
        strength="strong",
        classes=(UNKNOWN,),
        limit=20,
        ceiling=200,
        leak=1.1,  # status messages often come each second
        lasts=10,  # a unit reports a fault for less
        hold=DELIBERATE,
        excused_by=ALLOWED,
    ),
    Check(
        "many_ids",
        Observed.UNKNOWN_IDS,
        about="Different unknown ids within a few seconds, as a fuzzer sends them.",
        reason="is one of {observed} ids in quick succession that were never seen in training",
        measure=measure.level_of("new ids in quick succession"),
        strength="strong",
        classes=("id-fuzzing",),
        per_bus=True,
        limit=16,
        ceiling=64,
        excused_by=POWER_CHANGE,
    ),
    Check(
        "rare_id",
        Observed.UNKNOWN_FRAME,
        about="Frames of one unknown id.",
        reason="was never seen in training",
        measure=measure.frames_so_far,
        strength="weak",
        classes=(UNKNOWN,),
        ceiling=8,
        leak=0,
        excused_by=UNSETTLED | ALLOWED | DECLARED,
    ),
    Check(
        "forbidden_id",
        Observed.FORBIDDEN_FRAME,
        about="A frame of an id that a rule forbids.",
        reason="is forbidden by a rule",
        measure=measure.frame_sent,
        strength="strong",
        classes=(UNKNOWN,),
        hold=DELIBERATE,
    ),
    Check(
        "wrong_bus",
        Observed.STRAY_FRAME,
        about="Frames of a known id under a new bus name, while its own bus is there too.",
        reason="belongs on another bus, and arrives on {detail}",
        measure=measure.level_of("frames in quick succession"),
        strength="strong",
        classes=("spoofing",),
        limit=16,
        leak=1,
        counts_frames=True,
    ),
    Check(
        "length",
        Observed.ODD_LENGTH,
        about="Frames in a row with a length that the id never had.",
        reason="has {observed}; normally {expected}",
        measure=measure.length,
        strength="weak",
        classes=MASQUERADE,
        limit=4,
        ceiling=1000,
        lasts=CONFIRMED,
        hint=0,
        excused_by=UNSETTLED,
    ),
)

TIMING = (
    Check(
        "extra_frames",
        Observed.EXTRA_FRAME,
        about="Frames beyond the id's learned rate, less 0.1 s of them for the logger's delay.",
        reason="arrives every {observed}; normally every {expected}",
        measure=measure.frame_gap,
        strength="strong",
        classes=INJECTION,
        limit=4,
        ceiling=200,
        leak=0.1,
        counts_frames=True,
        blames_frame=False,
    ),
    Check(
        "conflict",
        Observed.CONTRADICTION,
        about="Frames that come between two of the sender's, and differ from both. They add up "
        "for about a minute.",
        reason="has frames between those of its sender that contradict them in {place}",
        measure=measure.payloads,
        strength="strong",
        classes=INJECTION,
        limit=5,
        ceiling=200,
        leak=0.05,
        excused_by=COARSE | SCATTERED,
        counts_frames=True,
        blames_frame=False,
    ),
    Check(
        "many_conflicts",
        Observed.CONTRADICTION,
        about="The same where it is spread over many ids, as in a replay.",
        reason="is one of many ids with frames that contradict their sender's",
        measure=measure.payloads,
        strength="strong",
        classes=("replay", "payload-fuzzing", "id-fuzzing"),
        per_bus=True,
        limit=4,
        ceiling=200,
        leak=0.05,
        only_if=SCATTERED,
        excused_by=COARSE,
        counts_frames=True,
        blames_frame=False,
    ),
    Check(
        "long_burst",
        Observed.LONG_BURST,
        about="How long an id goes on that only came for moments, in multiples of its longest.",
        reason="has gone on for {observed}; normally it comes for {expected}",
        measure=measure.burst,
        strength="weak",
        classes=("spoofing",),
        limit=4,
        ceiling=60,
        blames_frame=False,
    ),
    Check(
        "irregular",
        Observed.LATE_FRAMES,
        about="Late frames of one id, while the others keep time.",
        reason="no longer keeps its sender's time",
        measure=measure.last_gap,
        strength="backing",
        classes=MASQUERADE,
        limit=1.5,
        ceiling=10,
    ),
    Check(
        "coarse_times",
        Observed.COARSE_TIMES,
        about="Times that come in batches, where training's did not.",
        reason="the times come in batches of {observed}, so frames are counted and not timed",
        measure=measure.resolution,
        strength="weak",
        classes=(UNKNOWN,),
        per_bus=True,
        limit=20,  # looks, ten a second
        leak=1,
        each=1,
        blames_frame=False,
    ),
)

PRESENCE = (
    Check(
        "silence",
        Observed.SILENCE,
        about="Periods for which a periodic id is missing, and 1 s at the least.",
        reason="fell silent while the bus lived; normally it arrives every {expected}",
        measure=measure.last_gap,
        strength="strong",
        classes=SUSPENSION,
        limit=16,  # an overrun logger can miss a slow id several times in a row
        excused_by=KEY_OFF | AS_IN_TRAINING,
        blames_frame=False,
    ),
    Check(
        "starved",
        Observed.STARVATION,
        about="The share of the time in which a periodic id's frames are missing.",
        reason="is starved of frames: it arrives every {observed}; normally every {expected}",
        measure=measure.last_gap,
        strength="strong",
        classes=SUSPENSION,
        limit=0.4,
        ceiling=0.85,
        lasts=2.5,
        excused_by=LOSSY,
        blames_frame=False,
    ),
    Check(
        "thinned",
        Observed.STARVATION,
        about="A smaller share, for 10 s.",
        reason="lacks many of its frames; normally it arrives every {expected}",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        limit=0.25,
        ceiling=0.85,
        lasts=10,
        yields_to="starved",
        excused_by=LOSSY,
        blames_frame=False,
    ),
    Check(
        "pause",
        Observed.SILENCE,
        about="A shorter silence, of five periods and 1 s or more.",
        reason="paused for {observed}; normally it arrives every {expected}",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        yields_to="silence",
        only_if=ENDED,
        excused_by=KEY_OFF | AS_IN_TRAINING,
        blames_frame=False,
    ),
    Check(
        "dropout",
        Observed.DROPOUT,
        about="Still shorter gaps of one id, of four periods or more, over about a minute.",
        reason="dropped out for {observed}; normally it arrives every {expected}",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        limit=0.5,
        ceiling=8,
        leak=0.05,
        hold=DELIBERATE,
        excused_by=LOSSY,
        blames_frame=False,
    ),
    Check(
        "absent",
        Observed.ABSENCE,
        about="A periodic id that has not come in the first 5 s.",
        reason="has not come at all; normally it arrives every {expected}",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        hold=DELIBERATE,  # slower ids are missed later
        excused_by=AS_IN_TRAINING,
        blames_frame=False,
    ),
    Check(
        "power_down",
        Observed.SILENCE,
        about="Silences that key-off excuses.",
        reason="is one of {observed} ids that fell silent together, as at key-off",
        measure=measure.silent_ids,
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        only_if=KEY_OFF,
        excused_by=AS_IN_TRAINING,
        blames_frame=False,
    ),
    Check(
        "power_cycling",
        Observed.POWER_CHANGE,
        about="Times that several ids start or stop together, beyond three a minute.",
        reason="units keep stopping and starting",
        measure=measure.level_of("starts and stops of several ids"),
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        limit=5,
        ceiling=12,
        leak=0.05,
        blames_frame=False,
    ),
    Check(
        "repeated_stops",
        Observed.SILENCE,
        about="Silences of one id that training showed too, beyond one a minute.",
        reason="keeps stopping and starting",
        measure=measure.level_of("stops"),
        strength="weak",
        classes=SUSPENSION,
        limit=3,
        ceiling=12,
        leak=1 / 60,
        each=1,
        only_if=AS_IN_TRAINING | ENDED,
        blames_frame=False,
    ),
    Check(
        "long_stop",
        Observed.SILENCE,
        about="One such silence that lasts twice as long as any in training.",
        reason="has been silent for {observed}, which is longer than it ever was in training",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        only_if=AS_IN_TRAINING | OVERSTAYED,
        blames_frame=False,
    ),
    Check(
        "lost_frames",
        Observed.STARVATION,
        about="As `starved`, of many ids at once.",
        reason="is one of many ids that lack frames, as when a logger is overrun",
        measure=measure.last_gap,
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        limit=0.4,
        lasts=2.5,
        only_if=LOSSY,
        blames_frame=False,
    ),
    Check(
        "bus_silent",
        Observed.BUS_SILENCE,
        about="Seconds without any frame, after the vehicle was fully awake.",
        reason="the whole bus fell silent for {observed} while the vehicle was awake",
        measure=measure.bus_silence,
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        limit=1,
        blames_frame=False,
    ),
    Check(
        "bus_gaps",
        Observed.BUS_GAP,
        about="Seconds in shorter gaps of the whole bus, beyond a tenth of the time. A step back "
        "of the clock counts as one.",
        reason="the whole bus keeps pausing, or its clock keeps stepping back",
        measure=measure.level_of("recent seconds without frames"),
        strength="weak",
        classes=SUSPENSION,
        per_bus=True,
        limit=2,
        ceiling=10,
        leak=0.1,
        blames_frame=False,
    ),
)

INTEGRITY = (
    Check(
        "counter",
        Observed.BROKEN_COUNTER,
        about="Frames that break a learned rolling counter, less a tenth of those that keep it.",
        reason="breaks its counter",
        measure=measure.counter,
        strength="strong",
        classes=MASQUERADE,
        limit=12,
        ceiling=1000,
        leak=0.1,
        by_frames=True,
        excused_by=WAKING | BLANK | PARKED,
        counts_frames=True,
    ),
    Check(
        "checksum",
        Observed.BROKEN_CHECKSUM,
        about="The same for a learned sum or CRC.",
        reason="fails its checksum",
        measure=measure.checksum,
        strength="strong",
        classes=MASQUERADE,
        limit=8,
        ceiling=1000,
        leak=0.1,
        by_frames=True,
        excused_by=WAKING | BLANK,
        counts_frames=True,
    ),
    Check(
        "blank_frames",
        Observed.BLANK_FRAME,
        about="Seconds of blank frames in place of those with a counter or a checksum, or of "
        "zeros where eight bits beside a moving signal were always set. A tenth of the time is "
        "free.",
        reason="has sent blank frames for {observed}",
        measure=measure.level_of("blank frames", "s"),
        strength="strong",
        classes=MASQUERADE,
        limit=2,
        ceiling=120,
        leak=0.1,
    ),
    Check(
        "parked_counter",
        Observed.PARKED_COUNTER,
        about="The same of frames whose counter rests at an end, as some do with the ignition off.",
        reason="has parked its counter for {observed}",
        measure=measure.level_of("frames with a parked counter", "s"),
        strength="weak",
        classes=MASQUERADE,
        limit=2,
        ceiling=120,
        leak=0.1,
    ),
)

SIGNALS = (
    Check(
        "far_jump",
        Observed.JUMP,
        about="An abrupt step to a value that the signal keeps, over a quarter of its range and "
        "half as far again as it ever stepped alone.",
        reason="jumped in {place}, further than it ever did in training",
        measure=measure.jump,
        strength="strong",
        classes=MASQUERADE,
        lasts=CONFIRMED,
        backed_by=("disagreement", "frozen"),
        only_if=FAR,
        excused_by=UNSETTLED | SHARED_STEP,
    ),
    Check(
        "shared_jump",
        Observed.JUMP,
        about="The same while other messages move too.",
        reason="jumped in {place}, further than it ever did in training, as other messages moved",
        measure=measure.jump,
        strength="weak",
        classes=MASQUERADE,
        lasts=CONFIRMED,
        only_if=FAR | SHARED_STEP,
        excused_by=UNSETTLED,
    ),
    Check(
        "outliers",
        Observed.OUTLIER,
        about="Frames with such a value between those with the usual one. They add up for about "
        "a minute.",
        reason="has frames with a value in {place} that is far from those around them",
        measure=measure.level_of("recent frames with such a value"),
        strength="strong",
        classes=INJECTION,
        limit=5,
        ceiling=200,
        leak=0.05,
        counts_frames=True,
        blames_frame=False,
    ),
    Check(
        "drift",
        Observed.DRIFT,
        about="A change within about 4 s that two partners, or a tight one, do not explain, or "
        "that both make without it, in multiples of the signal's own limit.",
        reason="drifts away in {place} from {partner}",
        measure=measure.divergence,
        strength="strong",
        classes=MASQUERADE,
        limit=1,
        ceiling=1000,
        lasts=CONFIRMED,
        excused_by=BRISK,
    ),
    Check(
        "shared_drift",
        Observed.DRIFT,
        about="The same for 4 s, while another message changes faster than in training.",
        reason="drifts away in {place} from {partner}, while the vehicle does something new",
        measure=measure.divergence,
        strength="weak",
        classes=MASQUERADE,
        limit=1,
        ceiling=1000,
        lasts=4,
        only_if=BRISK,
    ),
    Check(
        "fast_change",
        Observed.FAST_CHANGE,
        about="The same of a signal without such partners, against its fastest in training.",
        reason="changes in {place} far faster than it ever did in training",
        measure=measure.change,
        strength="weak",
        classes=MASQUERADE,
        limit=1,
    ),
    Check(
        "jump",
        Observed.JUMP,
        about="A step, in multiples of the signal's largest in training, to a value that it keeps.",
        reason="jumped in {place}, further than it ever did in training",
        measure=measure.jump,
        strength="weak",
        classes=MASQUERADE,
        limit=6,
        ceiling=1000,
        lasts=CONFIRMED,
        backed_by=("disagreement", "frozen", "irregular", "length"),
        yields_to="far_jump",
        notice_if=OUT_OF_RANGE,
        excused_by=UNSETTLED,
    ),
    Check(
        "erratic",
        Observed.STEP,
        about="Frames that jump, less half of those that do not.",
        reason="keeps jumping in {place}",
        measure=measure.level_of("recent frames that jumped"),
        strength="weak",
        classes=MASQUERADE,
        limit=12,
        ceiling=1000,
        leak=0.5,
        by_frames=True,
        strong_if=CERTAIN,
        excused_by=UNSETTLED,
    ),
    Check(
        "frozen",
        Observed.STANDSTILL,
        about="A standstill, in multiples of the signal's longest, away from zero and its usual "
        "value.",
        reason="is stuck in {place}, which normally keeps moving",
        measure=measure.standstill,
        strength="weak",
        classes=MASQUERADE,
        limit=6,
        ceiling=1000,
        lasts=CONFIRMED,
        hint=1,
        strong_if=CERTAIN,
        excused_by=UNSETTLED | STANDING,
    ),
    Check(
        "many_frozen",
        Observed.STANDSTILL,
        about="The same in many ids, for a minute.",
        reason="is one of several ids with a signal that is stuck, here {place}",
        measure=measure.standstill,
        strength="weak",
        classes=MASQUERADE,
        per_bus=True,
        limit=6,
        lasts=60,
        hold=60,
        only_if=STANDING | CERTAIN,
    ),
    Check(
        "disagreement",
        Observed.DIVERGENCE,
        about="How far a signal moves without its partner, in multiples of what training showed.",
        reason="no longer agrees in {place} with {partner}",
        measure=measure.divergence,
        strength="backing",
        classes=MASQUERADE,
        limit=3,
        ceiling=1000,
        lasts=CONFIRMED,
        backed_by=("frozen", "irregular", "length"),
        strong_if=CERTAIN,
        excused_by=UNSETTLED,
    ),
    Check(
        "flag",
        Observed.LONE_FLAG,
        about="Seconds since a bit switched without the bit in another message that always "
        "switches with it.",
        reason="switched {place} without {partner}",
        measure=measure.flag,
        strength="weak",
        classes=MASQUERADE,
        limit=1,
        ceiling=1000,
        lasts=CONFIRMED,
        hint=0,
        backed_by=("irregular", "length"),
        excused_by=UNSETTLED,
    ),
    Check(
        "new_value",
        Observed.NEW_VALUE,
        about="Bits that never changed and now change at once.",
        reason="took a value in {place} that training never held",
        measure=measure.new_value,
        strength="weak",
        classes=MASQUERADE,
        limit=17,
        ceiling=513,
        lasts=CONFIRMED,
        hint=0,
        backed_by=("irregular", "length"),
        excused_by=UNSETTLED,
    ),
    Check(
        "new_state",
        Observed.NEW_STATE,
        about="Another value of a state or a flag that the DBC file names, and that training "
        "never moved.",
        reason="has {place} in a state that training never held",
        measure=measure.signal_value,
        strength="weak",
        classes=MASQUERADE,
        lasts=CONFIRMED,
        excused_by=UNSETTLED,
    ),
    Check(
        "dbc_range",
        Observed.OUTSIDE_DBC_RANGE,
        about="A value outside the range that the DBC file declares and training kept to.",
        reason="has {place} outside the range of the DBC file",
        measure=measure.signal_value,
        strength="weak",
        classes=MASQUERADE,
        excused_by=UNSETTLED | UNAVAILABLE,
    ),
    Check(
        "unavailable",
        Observed.OUTSIDE_DBC_RANGE,
        about='Such a value that means "not available", for 5 s.',
        reason="has {place} unavailable, which it never was in training",
        measure=measure.signal_value,
        strength="weak",
        classes=MASQUERADE,
        lasts=5,
        only_if=UNAVAILABLE,
    ),
    Check(
        "signal_rule",
        Observed.OUTSIDE_RULE,
        about="A value outside the range that a rule states.",
        reason="has {place} outside the range that a rule allows",
        measure=measure.signal_value,
        strength="strong",
        classes=MASQUERADE,
    ),
)

PROTOCOLS = (
    Check(
        "protocol_flood",
        Observed.PROTOCOL_FRAME,
        about="Frames of diagnostics and network services, beyond 250 a second. Those that a "
        "transfer has announced count a quarter.",
        reason="is part of a flood of diagnostic or transport frames",
        measure=measure.level_of("frames in quick succession"),
        strength="strong",
        classes=(FLOODING,),
        per_bus=True,
        limit=1000,
        ceiling=10_000,
        leak=250,
    ),
    Check(
        "busy_protocol",
        Observed.PROTOCOL_FRAME,
        about="The same beyond 60 a second.",
        reason="is part of diagnostic or transport traffic that is busy for long",
        measure=measure.level_of("frames in quick succession"),
        strength="weak",
        classes=(UNKNOWN,),
        per_bus=True,
        limit=500,
        ceiling=10_000,
        leak=60,
    ),
    Check(
        "answers",
        Observed.ANSWER,
        about="Answers to J1939 requests, or acknowledgements, on one id, beyond twelve a second.",
        reason="is asked for, and answered, far more often than a tool needs",
        measure=measure.level_of("answers in quick succession"),
        strength="strong",
        classes=("spoofing",),
        limit=64,  # two of NMEA 2000's longest fast packets
        ceiling=1000,
        leak=12,
    ),
    Check(
        "polled",
        Observed.ANSWER,
        about="The same beyond two a second, for 10 s.",
        reason="keeps being asked for and answered, and what it says is not watched",
        measure=measure.level_of("answers in quick succession"),
        strength="weak",
        classes=("spoofing",),
        limit=64,
        ceiling=1000,
        leak=2,  # J1939-21 recommends two or three a second for one group
        lasts=10,
        yields_to="answers",
    ),
    Check(
        "moved",
        Observed.MOVED_MESSAGE,
        about="A periodic J1939 message, other than DM1, that now comes in several packets.",
        reason="now comes in several packets, whose payload is not watched",
        measure=measure.frame_sent,
        strength="weak",
        classes=(UNKNOWN,),
    ),
    Check(
        "transport",
        Observed.TRANSPORT_FAULT,
        about="Frames that break ISO-TP or J1939's transport protocols, beyond one a second.",
        reason="breaks its transport protocol: {detail}",
        measure=measure.level_of("frames in quick succession"),
        strength="strong",
        classes=PROTOCOL,
        limit=8,
        leak=1,
        counts_frames=True,
    ),
    Check(
        "odd_transfer",
        Observed.ODD_TRANSFER,
        about="A J1939 transfer whose sizes are impossible, or of a message that fits one frame.",
        reason="belongs to a transfer that no unit makes: {detail}",
        measure=measure.frame_sent,
        strength="weak",
        classes=PROTOCOL,
    ),
    Check(
        "request_flood",
        Observed.REQUEST,
        about="J1939 requests beyond 50 a second, or diagnostic ones beyond 400.",
        reason="is part of a flood of requests",
        measure=measure.level_of("requests in quick succession"),
        strength="strong",
        classes=(FLOODING,),
        per_bus=True,
        limit=50,
        leak=50,  # J1939-21 recommends two or three a second for one group
    ),
    Check(
        "service",
        Observed.INTRUSIVE_REQUEST,
        about="A request that resets, reprograms, reads out, silences or actuates a unit.",
        reason="asks for {detail}",
        measure=measure.frame_sent,
        strength="strong",
        classes=DIAGNOSTIC,
        hold=DELIBERATE,
    ),
    Check(
        "memory_dump",
        Observed.MEMORY_READ,
        about="Requests to read memory by its address, beyond one in two seconds.",
        reason="reads out a unit's memory",
        measure=measure.level_of("requests in quick succession"),
        strength="strong",
        classes=DIAGNOSTIC,
        limit=16,
        leak=0.5,
    ),
    Check(
        "memory_read",
        Observed.MEMORY_READ,
        about="One such request.",
        reason="reads a unit's memory by its address",
        measure=measure.frame_sent,
        strength="weak",
        classes=DIAGNOSTIC,
    ),
    Check(
        "cleared_codes",
        Observed.CLEARED_CODES,
        about="A request to erase fault codes.",
        reason="asks for fault codes to be erased",
        measure=measure.frame_sent,
        strength="weak",
        classes=DIAGNOSTIC,
    ),
    Check(
        "key_guessing",
        Observed.UNLOCK_ATTEMPT,
        about="Keys or proofs that are sent to one unit, beyond one a minute. One that is accepted "
        "counts a quarter, and a request for a seed an eighth.",
        reason="keeps trying to unlock a unit",
        measure=measure.level_of("recent attempts"),
        strength="strong",
        classes=DIAGNOSTIC,
        limit=3,
        leak=1 / 60,
    ),
    Check(
        "scan",
        Observed.PROBE,
        about="New addresses, services or sessions that are tried, beyond one in two seconds. An "
        "address that answers, or a data identifier in a row of them, counts a quarter.",
        reason="is part of a scan of {detail}",
        measure=measure.level_of("tries in quick succession"),
        strength="strong",
        classes=DIAGNOSTIC,
        per_bus=True,
        limit=16,
        leak=0.5,
    ),
    Check(
        "address_claim",
        Observed.RIVAL_CLAIM,
        about="A claim of a working unit's address under another NAME, or one that makes the unit "
        "give up.",
        reason="claims the address of a unit in service: {detail}",
        measure=measure.frame_sent,
        strength="strong",
        classes=PROTOCOL,
        hold=DELIBERATE,
    ),
    Check(
        "new_claim",
        Observed.NEW_CLAIM,
        about="A claim of such an address that nobody asked for, where training held none.",
        reason="claims an address under a NAME that training never held: {detail}",
        measure=measure.frame_sent,
        strength="weak",
        classes=PROTOCOL,
    ),
    Check(
        "error_frames",
        Observed.ERROR_FRAME,
        about="Error frames beyond ten a second.",
        reason="a storm of error frames",
        measure=measure.level_of("frames in quick succession"),
        strength="strong",
        classes=("bus-error",),
        per_bus=True,
        limit=16,  # ISO 11898-1: so many failed frames make a sender error-passive
        leak=10,
        blames_frame=False,
    ),
    Check(
        "some_errors",
        Observed.ERROR_FRAME,
        about="The same beyond one a second.",
        reason="error frames keep coming",
        measure=measure.level_of("frames in quick succession"),
        strength="weak",
        classes=("bus-error",),
        per_bus=True,
        limit=16,
        leak=1,
        yields_to="error_frames",
        blames_frame=False,
    ),
)

CHECKS = (*IDENTITY, *TIMING, *PRESENCE, *INTEGRITY, *SIGNALS, *PROTOCOLS)
BY_NAME = {check.name: check for check in CHECKS}
