"""The checks on rolling counters and checksums."""

from roadsentry.domains.can.profiles.checks import measurements as measure
from roadsentry.domains.can.profiles.checks.check import MASQUERADE, Check
from roadsentry.domains.can.profiles.observing.observations import (
    BLANK,
    PARKED,
    WAKING,
    Observed,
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
