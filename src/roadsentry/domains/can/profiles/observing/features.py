"""The features. Each lies between -1 and 1, and 0 means that nothing speaks against the frame."""

from enum import IntEnum, auto

import numpy as np

from roadsentry.domains.can.compiling import compiled


class F(IntEnum):
    """The columns. Those of the payload see its first eight bytes.

    Attributes
    ----------
    ANOMALY_SCORE
        The plain sum of the evidence below, which a model with few examples can lean on.
    UNKNOWN_ID
        Training never held the frame's id.
    ODD_LENGTH
        The id never had this length in training.
    INTER_ARRIVAL
        (usual gap - gap) / (usual gap + gap), where the gap is since any frame of the id.
    PHASE_ERROR
        How early the frame is for the slot that its sender's clock predicts.
    EXCESS_RATE
        Frames beyond the id's rate of late. It is negative after missed ones.
    SLOT_CONFLICT
        Two frames claim one slot. It is positive for the worse fit, and negative for the better.
    RECENT_CONFLICTS
        How often that has happened on the id of late.
    INJECTED_SIMILARITY
        The payload is more like those that lost such conflicts than like the sender's.
    ORDER
        How seldom this id follows the one before.
    BUS_GAP
        How soon it comes after the frame before, against what is usual for this id.
    AFTER_SUSPECT
        How suspect the frame before it was.
    RECENT_SUSPECTS
        How suspect the bus's recent frames were.
    SURPRISE
        How unusual its bytes' steps from the last trusted payload are, beyond those of the last few
        frames.
    STILL_BITS
        Changes in bits that never changed before.
    COUNTER
        The frame breaks the id's rolling counter.
    CHECKSUM
        The frame fails the id's checksum.
    STEP_SIZE
        The largest step of a signal, against its largest in training.
    WEAK_CHECK
        A weak check of the payload holds.
    FAILED_CHECK
        1 for the evidence of a strong check, and -1 if the checks excuse the frame.
    SCATTERED
        The frame's id is one of many unknown ones that come together.
    """

    ANOMALY_SCORE = 0
    UNKNOWN_ID = auto()
    ODD_LENGTH = auto()
    INTER_ARRIVAL = auto()
    PHASE_ERROR = auto()
    EXCESS_RATE = auto()
    SLOT_CONFLICT = auto()
    RECENT_CONFLICTS = auto()
    INJECTED_SIMILARITY = auto()
    ORDER = auto()
    BUS_GAP = auto()
    AFTER_SUSPECT = auto()
    RECENT_SUSPECTS = auto()
    SURPRISE = auto()
    STILL_BITS = auto()
    COUNTER = auto()
    CHECKSUM = auto()
    STEP_SIZE = auto()
    WEAK_CHECK = auto()
    FAILED_CHECK = auto()
    SCATTERED = auto()


NAMES = [feature.name.lower() for feature in F]

# Anything smaller than this is written as 0. So an ordinary frame is all zeros on any vehicle, and
# a model can tell neither ids by their noise nor an attacked file by what is left of an alarm.
FLOORS = np.full(len(F), 0.1, np.float32)
FLOORS[[F.PHASE_ERROR, F.BUS_GAP, F.ANOMALY_SCORE]] = 0.2
FLOORS[F.STEP_SIZE] = 0.4
FLOORS[F.SLOT_CONFLICT] = 0.01


@compiled
def squash(value: float, half: float) -> float:
    """Map a value into -1 to 1, with `half` at 0.5. A logarithm would be slower and no better."""
    return value / (abs(value) + half)
