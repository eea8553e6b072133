"""The features. Each lies between -1 and 1, and 0 means that nothing speaks against the frame."""

from enum import IntEnum, auto

import numpy as np

from roadsentry.domains.can.compiling import compiled


class F(IntEnum):
    # The plain sum of the evidence below, which a model with few examples can lean on.
    ANOMALY_SCORE = 0
    # The id
    UNKNOWN_ID = auto()
    ODD_LENGTH = auto()
    # Its timing
    INTER_ARRIVAL = auto()  # (usual gap - gap) / (usual gap + gap), since any frame of the id
    PHASE_ERROR = auto()  # how early it is for the slot that the sender's clock predicts
    EXCESS_RATE = auto()  # frames beyond the id's rate of late; negative after missed ones
    SLOT_CONFLICT = auto()  # two frames in one slot: positive for the worse fit, else negative
    RECENT_CONFLICTS = auto()
    INJECTED_SIMILARITY = auto()  # the payload is more like the losers' than like the sender's
    # The bus
    ORDER = auto()  # how seldom this id follows the one before
    BUS_GAP = auto()  # how soon after the frame before, against what is usual for this id
    AFTER_SUSPECT = auto()
    RECENT_SUSPECTS = auto()
    # The payload, against the last trusted one
    SURPRISE = auto()  # of its bytes' steps, beyond that of the last few frames
    STILL_BITS = auto()  # changes in bits that never changed before
    COUNTER = auto()
    CHECKSUM = auto()
    STEP_SIZE = auto()  # the largest step of a signal, against its largest in training
    # The checks
    WEAK_CHECK = auto()  # a weak check of the payload holds
    FAILED_CHECK = auto()  # 1 for the evidence of a strong check; -1 if the checks excuse it


NAMES = [feature.name.lower() for feature in F]

# Anything smaller than this is written as 0. So an ordinary frame is all zeros on any vehicle, and
# a model can tell neither ids by their noise nor an attacked file by what is left of an alarm.
FLOORS = np.full(len(F), 0.1, np.float32)
FLOORS[[F.PHASE_ERROR, F.BUS_GAP, F.ANOMALY_SCORE]] = 0.2
FLOORS[F.STEP_SIZE], FLOORS[F.SLOT_CONFLICT] = 0.4, 0.01


@compiled
def squash(value: float, half: float) -> float:
    """Into -1 to 1, with `half` at 0.5. Far cheaper than a logarithm, and as good for a model."""
    return value / (abs(value) + half)
