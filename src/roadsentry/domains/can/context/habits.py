"""What is learned about one bus, and what is remembered while it is watched.

Both are NumPy records, which compiled loops read by name and a bundle holds as plain arrays.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadsentry.domains.can.context.compiling import compiled
from roadsentry.domains.can.layout import MOST_SIGNAL_BITS, MOST_SIGNALS, Sum
from roadsentry.parts import Part

MOST_MESSAGES = 1024  # a busy bus has about 200
STRANGERS = 2048  # ids outside the profile that are remembered at a time
INDEX_SIZE = 4 * MOST_MESSAGES
COST_UNIT = 8  # the tables hold bits of surprise, in eighths
LAG_SECONDS = 1.0  # signals move together if their changes over this long do
SECONDS, COUNTED = 0, 1  # the two clocks: the logger's, and a count of frames where it has none


def _record(*others: tuple, integers: str = "", floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype([*fields, *others])


# An id that is not sent on a period has no jitter, and `period` is then its shortest gap.
RHYTHM = _record(
    floats="period jitter"
    " edge"  # the jitter on the early side
    " pace"  # the mean gap when it is sent at its fastest
    " patience"  # the silence that makes it absent; infinite if it comes and goes
    " lead"  # the usual gap on the bus before it
)
MESSAGE = _record(
    # For each byte, its most common value, and the longest that it kept any other.
    ("rest", "i8", 8),
    ("longest_hold", "f8", 8),
    # The surprise of each step of each byte: from the frame before, and over a few missed frames.
    ("step_costs", "u1", (2, 8, 256)),
    integers="key frames length lengths still_bits counter_shift counter_mask counter_step"
    " sum_kind sum_place sum_residue signals",
    floats="usual_cost",
)
SIGNAL = _record(
    integers="shift width swapped bits"  # where it stands; `bits` is its mask in the payload
    " unsigned"  # whether its values stayed clear of wrapping round
    " proven"  # whether it was watched for long enough to know its largest step
    " middle rest"  # of its range, and its most common value
    " partner partner_place"  # the message and signal that it moves with; -1 for none
    " tight",  # whether the two are so alike that they are surely one quantity
    floats="reach largest_step longest_hold slope slack",
)

# One reading of a sender's latest genuine frame. Two are kept, in case the later was an impostor.
BELIEF = _record(
    ("still", "f8", MOST_SIGNALS),
    ("stride", "f8", MOST_SIGNALS),
    ("drift", "f8", MOST_SIGNALS),
    ("partner_value", "i8", MOST_SIGNALS),
    integers="epoch data hold_bits jump_place jump_from",
    floats="slot_time lateness doubt surprise misfit unrest shock hold hold_limit jump jump_time",
)
SENDER = _record(
    integers="epoch latest moved_bits heard fitting absence dismissed frozen"
    " loser forged forged_bits votes",
    floats="last_time surplus contested",
)
STRANGER = _record(integers="key heard", floats="last_time surplus")
ABSENCE = _record(integers="message news", floats="start end")
BUS = _record(
    integers="epoch sweeps previous frames strangers diagnostics excused transfer absences resting",
    floats="last_time next_sweep unsettled_until suspicion alarm diagnostic_load",
)


@dataclass
class Habits(Part, kind="can-bus"):
    """`rhythms` and `hole` have a row for each clock. `order` holds surprises: [id, id before]."""

    name: str
    timed: bool
    hole: list[float]  # a silence of the whole bus this long means that frames are missing
    messages: np.ndarray
    rhythms: np.ndarray
    signals: np.ndarray
    order: np.ndarray

    def __post_init__(self) -> None:
        count = len(self.messages)
        expected = [
            (self.messages, MESSAGE, (min(count, MOST_MESSAGES),)),
            (self.rhythms, RHYTHM, (2, count)),
            (self.signals, SIGNAL, (count, MOST_SIGNALS)),
            (self.order, np.uint8, (count, count)),
        ]
        if len(self.hole) != 2 or any((a.dtype, a.shape) != tuple(form) for a, *form in expected):
            raise ValueError("the arrays of a CAN profile do not fit each other")
        bounds = [
            (self.messages["signals"], 0, MOST_SIGNALS),
            (self.messages["sum_kind"], 0, max(Sum)),
            (self.messages["sum_place"], 0, 7),
            (self.signals["width"], 0, MOST_SIGNAL_BITS),
            (self.signals["partner"], -1, count - 1),
            (self.signals["partner_place"], 0, MOST_SIGNALS - 1),
            (self.rhythms["period"], 1e-9, np.inf),
            (self.rhythms["pace"], 1e-9, np.inf),
        ]
        if not all(((low <= values) & (values <= high)).all() for values, low, high in bounds):
            raise ValueError("a CAN profile holds a value that is out of range")

    @cached_property
    def index(self) -> np.ndarray:
        """A hash table of (key, message), which `find` searches."""
        index = np.full((INDEX_SIZE, 2), -1, np.int32)
        for number, key in enumerate(self.messages["key"].tolist()):
            index[find(index, key)] = key, number
        return index


@compiled
def find(index: np.ndarray, key: int) -> int:
    """The row of `index` that holds `key`, or else the empty one where it would go."""
    row = scatter(key) & INDEX_SIZE - 1
    while index[row, 0] != key and index[row, 1] >= 0:
        row = row + 1 & INDEX_SIZE - 1
    return row


@compiled
def scatter(key: int) -> int:
    """A hash under which no two 11-bit ids meet."""
    return key + (key >> 11) * 0x9E3779B1 + (key >> 22) * 0x85EBCA6B


@compiled
def known(index: np.ndarray, keys: np.ndarray) -> np.ndarray:
    found = np.empty(len(keys), np.bool_)
    for i in range(len(keys)):
        found[i] = index[find(index, np.int64(keys[i])), 1] >= 0
    return found
