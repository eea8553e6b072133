"""What can be observed on a bus, and under which conditions."""

from enum import IntEnum, auto

from roadsentry.domains.can.profiles.tables import record


class Observed(IntEnum):
    """The kinds of observation. Each has an `amount`, which is 1 unless it is given here."""

    UNKNOWN_FRAME = 0
    UNKNOWN_IDS = auto()  # how many different ones came of late
    FORBIDDEN_FRAME = auto()
    STRAY_FRAME = auto()  # of a known id, on another bus
    ODD_LENGTH = auto()  # such frames in a row

    EXTRA_FRAME = auto()
    CONTRADICTION = auto()  # the frames that broke a payload off
    LATE_FRAMES = auto()  # how many of the last ten or so were late
    COARSE_TIMES = auto()  # their resolution

    SILENCE = auto()  # the periods that were missed
    ABSENCE = auto()  # the periods for which an id has not come at all
    STARVATION = auto()  # the share of the time in which frames were missing
    DROPOUT = auto()
    LONG_BURST = auto()  # its length, in multiples of the id's longest
    POWER_CHANGE = auto()
    BUS_SILENCE = auto()  # seconds
    BUS_GAP = auto()  # seconds, up to 1

    BROKEN_COUNTER = auto()
    BROKEN_CHECKSUM = auto()
    BLANK_FRAME = auto()  # the seconds that it stands for
    PARKED_COUNTER = auto()  # the seconds that it stands for
    NEW_VALUE = auto()  # the constant bits that flipped with it

    JUMP = auto()  # in multiples of the signal's largest step, for as long as it stays away
    STEP = auto()  # each jump by itself
    OUTLIER = auto()  # frames with a far value, between those with the usual one
    DRIFT = auto()  # a change beyond its partners', or short of both, in multiples of its limit
    FAST_CHANGE = auto()  # a change of a signal without partners, in multiples of its limit
    STANDSTILL = auto()  # in multiples of the signal's longest
    DIVERGENCE = auto()  # from its partner, in multiples of what training showed
    LONE_FLAG = auto()  # the seconds since a bit switched without its partner
    NEW_STATE = auto()
    OUTSIDE_DBC_RANGE = auto()
    OUTSIDE_RULE = auto()

    PROTOCOL_FRAME = auto()
    ANSWER = auto()
    MOVED_MESSAGE = auto()
    TRANSPORT_FAULT = auto()
    ODD_TRANSFER = auto()
    REQUEST = auto()  # by the weight of its protocol
    INTRUSIVE_REQUEST = auto()
    MEMORY_READ = auto()
    CLEARED_CODES = auto()
    UNLOCK_ATTEMPT = auto()  # less what is given back when a key is accepted
    PROBE = auto()  # less what is given back when an address answers
    RIVAL_CLAIM = auto()
    NEW_CLAIM = auto()
    ERROR_FRAME = auto()


# The conditions of an observation, as bits. checks/excuses.py says which of them excuse anything.
WAKING = 1 << 0  # its own id has just started
POWER_CHANGE = 1 << 1  # many ids have just started or stopped
KEY_OFF = 1 << 2  # many ids are silent
AS_IN_TRAINING = 1 << 3  # training had its id silent while the same others went on
LOSSY = 1 << 4  # many ids lack frames
STANDING = 1 << 5  # many ids have a signal that stands still
COARSE = 1 << 6  # the times are coarser than in training
BLANK = 1 << 7  # the payload is all zeros or all ones
UNAVAILABLE = 1 << 8  # the value means "not available"
ALLOWED = 1 << 9  # a rule allows its id
DECLARED = 1 << 10  # the DBC file has its id
SCATTERED = 1 << 11  # its id is one of many that are hit
ENDED = 1 << 12  # the id is back, so no more of this will come
CERTAIN = 1 << 13  # no signal of this kind does that by itself
OUT_OF_RANGE = 1 << 14  # training never held the value
PARKED = 1 << 15  # its counter rests at an end
OVERSTAYED = 1 << 16  # its silence is as in training, but for its length
FAR = 1 << 17  # the signal never jumped so far alone on clean time
SHARED_STEP = 1 << 18  # another message has stepped with it, or several change faster than usual
OTHERS_FAST = 1 << 19  # another message changes faster than it did in training
CONDITIONS = 20

# `number` is the id's row in the profile, or -1. It is the id's `frame`-th, and `frames` of those
# have come since the evidence began. `word` and `bits` say where in a payload it lies, unless a
# `signal` does. `before` is that word in the frame that was contradicted, or the signal's value
# before it jumped. `observed` and `expected` are raw values, where the amount does not say all.
# `detail` indexes a list of texts.
OBSERVATION = record(
    integers="row kind conditions key number frame frames signal word bits before detail",
    floats="time since amount observed expected",
)

# What the protocols have made of a frame, before it is observed.
ORDINARY = 0
PROTOCOL = 1  # it belongs to diagnostics or to one of J1939's services
LIKE_PROTOCOL = 2  # it does, unless a fuzzer has formed it by chance
ANSWER = 3  # it was asked for
MOVED = 4  # it ends a transfer that carries a periodic message
ALLOWED_ID = 5
DECLARED_ID = 6
