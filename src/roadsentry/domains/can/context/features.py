"""The features. Each lies between -1 and 1, and 0 means that nothing speaks against the frame."""

from enum import IntEnum, auto

from numba import njit


class F(IntEnum):
    # The id
    UNFAMILIAR = 0  # rare in training, absent from it, or never heard until now
    ODD_LENGTH = auto()
    # Its timing
    HASTE = auto()  # (usual gap - gap) / (usual gap + gap), since any frame of the id
    EARLINESS = auto()  # against the slot that the sender's clock predicts, in jitters
    CROWDING = auto()  # frames beyond the id's rate of late; negative after missed ones
    OUTBID = auto()  # two frames claim one slot: positive for the worse fit, negative the better
    CONTESTED = auto()  # how often that has happened of late
    KINSHIP = auto()  # the payload follows on from the last loser's better than from the sender's
    # The bus
    ORDER = auto()  # how seldom this id follows the one before
    CLOSENESS = auto()  # to the frame before, against what is usual for this id
    AFTER_SUSPECT = auto()
    BUS_ALARM = auto()  # suspect frames of late
    # The payload, against the last one believed genuine
    SURPRISE = auto()  # of its bytes' steps
    UNREST = auto()  # the surprise of the last few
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


@njit(cache=True, nogil=True, error_model="numpy")
def squash(value: float, half: float) -> float:
    """Into -1 to 1, with `half` at 0.5. Far cheaper than a logarithm, and as good for a model."""
    return value / (abs(value) + half)
