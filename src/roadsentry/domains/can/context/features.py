"""The features. Each lies between -1 and 1, and 0 means that nothing speaks against the frame."""

from enum import IntEnum, auto

import numpy as np

from roadsentry.domains.can.context.compiling import compiled


class F(IntEnum):
    # The plain sum of the evidence below, which a model with few examples can lean on.
    MISFIT = 0
    # The id
    UNFAMILIAR = auto()  # absent from training, or rare there and now with another payload
    ODD_LENGTH = auto()
    # Its timing
    HASTE = auto()  # (usual gap - gap) / (usual gap + gap), since any frame of the id
    EARLINESS = auto()  # against the slot that the sender's clock predicts, in jitters
    CROWDING = auto()  # frames beyond the id's rate of late; negative after missed ones
    OUTBID = auto()  # two frames claim one slot: positive for the worse fit, negative the better
    CONTESTED = auto()  # how often that has happened of late
    KINSHIP = auto()  # the payload is more like the losers' than like the sender's
    # The bus
    ORDER = auto()  # how seldom this id follows the one before
    CLOSENESS = auto()  # to the frame before, against what is usual for this id
    AFTER_SUSPECT = auto()
    BUS_ALARM = auto()  # suspect frames of late
    # The payload, against the last one believed genuine
    SURPRISE = auto()  # of its bytes' steps, beyond that of the last few frames
    STILL_BITS = auto()  # changes in bits that never changed before
    COUNTER = auto()
    CHECKSUM = auto()
    JUMP = auto()  # the largest step of a signal, against its usual largest
    # What lasts through a masquerade
    DISPLACED = auto()  # a signal jumped, and has not come back
    OUT_OF_RANGE = auto()  # and is outside the values that it took in training
    SHOCK = auto()  # bytes took a surprising value, and still have it
    HELD = auto()  # for how long, against the longest that they used to stand still
    FROZEN = auto()  # the same for a signal that stopped without a jump
    DISAGREEMENT = auto()  # a signal has left the one in another message that it moves with


NAMES = [feature.name.lower() for feature in F]

# Anything smaller than this is written as 0. So an ordinary frame is all zeros on any vehicle, and
# a model can tell neither ids by their noise nor an attacked file by what is left of an alarm.
FLOORS = np.full(len(F), 0.1, np.float32)
FLOORS[[F.EARLINESS, F.CLOSENESS, F.MISFIT]] = 0.2
FLOORS[F.JUMP] = 0.4
FLOORS[[F.OUTBID, F.OUT_OF_RANGE]] = 0.01


@compiled
def squash(value: float, half: float) -> float:
    """Into -1 to 1, with `half` at 0.5. Far cheaper than a logarithm, and as good for a model."""
    return value / (abs(value) + half)
