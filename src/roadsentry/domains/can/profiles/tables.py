"""The tables that are learned of one bus, as NumPy records.

Compiled loops read them by name, and a bundle holds them as plain arrays.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from roadsentry.components import Component
from roadsentry.domains.can.checksums import E2E_PROFILE_6, MOST_RESIDUES, Checksum, Sum
from roadsentry.domains.can.frame_arrays import EXTENDED, REMOTE, name_of
from roadsentry.domains.can.payload_layout import Counter, Field, Layout

MOST_MESSAGES = 1024  # a busy bus has about 200
UNKNOWN_IDS = 2048  # ids outside the profile that are remembered at a time
COST_UNIT = 8  # the tables hold bits of surprise, in eighths
SECONDS, COUNTED = 0, 1  # the two clocks: the logger's, and a count of frames where it has none
BUS_WIDE = "bus"
PRIORITY = 7 << 26  # J1939-21: these bits of an id say nothing about which message it is


def record(*others: tuple, integers: str = "", floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype([*fields, *others])


# An id that is not sent on a period has no jitter, and `period` is then its shortest gap.
TIMING = record(
    floats="period jitter"
    " edge"  # the jitter on the early side
    " pace"  # the mean gap in its fastest burst
    " sustained"  # and in its fastest long stretch
    " interval"  # the gap that it seldom exceeds
    " crowded"  # the share of its frames that a logger's jitter put three to a period
    " lead"  # the usual gap on the bus before it
)
MESSAGE = record(
    integers="key frames length"
    " lengths"  # a bit for each length that it had
    " steady"  # whether it is always there while the vehicle is awake
    " on_change"  # whether it is the kind that senders repeat at once when it changes
    " ordinary"  # whether it has the id of a protocol, and clean traffic showed that it is none
    " first_word words first_signal signals",
    floats="longest_burst",  # seconds, if it only ever came for moments
)
# Eight bytes of a message. A CAN FD frame has up to eight words.
WORD = record(
    # The surprise of each step of each byte: from the frame before, and over a few missed frames.
    ("step_costs", "u1", (2, 8, 256)),
    ("seen", "u1", (8, 256)),
    ("sum_residues", "i8", MOST_RESIDUES),
    integers="still_bits usual"  # the bits that never changed, and a payload that has them
    " content"  # the bits that are neither counter nor checksum
    " length counter_shift counter_mask counter_step counter_values"
    " counter_guard"  # the counter is only judged while these bits stay the same
    " sum_kind sum_place sum_period sum_covered sum_doubtful",  # as in a `Checksum`
    floats="usual_cost",
)


def store_layout(word: np.void, layout: Layout) -> None:
    counter, checksum = layout.counter, layout.checksum
    word["content"] = (~np.uint64(layout.reserved)).view(np.int64)
    word["counter_shift"] = counter.field.shift
    word["counter_mask"] = (1 << counter.field.width) - 1
    word["counter_step"], word["counter_values"] = counter.step, counter.values
    # Another byte that counts along may be the counter, and this one its checksum.
    steady_bits = np.uint64(~(layout.reserved | counter.rivals) % 2**64).view(np.int64)
    word["counter_guard"] = 0 if counter.certain else steady_bits
    word["sum_kind"], word["sum_place"] = checksum.kind, checksum.place
    word["sum_covered"], word["sum_doubtful"] = checksum.covered, checksum.doubtful
    word["sum_period"] = len(checksum.residues)
    word["sum_residues"][: len(checksum.residues)] = checksum.residues


def layout_of(word: np.void) -> Layout:
    """The counter and the checksum of a word. Its signals are in a table of their own."""
    field = Field(int(word["counter_shift"]), int(word["counter_mask"]).bit_length())
    counter = Counter(field, int(word["counter_step"]), int(word["counter_values"]))
    checksum = Checksum(
        kind=int(word["sum_kind"]),
        place=int(word["sum_place"]),
        residues=tuple(word["sum_residues"][: word["sum_period"]].tolist()),
        covered=int(word["sum_covered"]),
        doubtful=int(word["sum_doubtful"]),
    )
    return Layout(counter, checksum)


class Role(IntEnum):
    QUANTITY = 0  # moves smoothly, perhaps with a partner
    FLAG = 1  # one bit that switches with its partner
    DECLARED = 2  # has a range in the DBC file
    RULE = 3  # has a range in a rule, which holds while its partner, if any, is in its own
    CONDITION = 4  # the partner of a rule
    STATE = 5  # is a state or a flag in the DBC file, and training never moved it


# A float is followed as a whole number of these steps, which is as wide as a signal may be.
FLOAT_STEP = 2.0**-20
MOST_SIGNAL_BITS = 56  # these fit into eight bytes wherever they start

SIGNAL = record(
    integers="role message"
    " offset shift width swapped"  # where it stands in the eight bytes from `offset`
    " float_bits"  # 32 or 64, which then stand there; 0 for a whole number
    " mux_offset mux_mask mux_bits"  # what its multiplexers hold in the eight bytes from there
    " signed"  # as declared
    " wraps"  # whether its values went round zero
    " still_bits"  # of its value, which never changed
    " noisy"  # whether it is a sensor's, which dithers even when nothing happens
    " middle rest"  # of its range, and its most common value
    " partner"  # a signal of another message; -1 for none
    " tight"  # whether the two are so alike that they are surely one quantity
    " second",  # the next most alike, in any message
    floats="interval reach largest_step longest_hold slope second_slope slack low high"
    " largest_change"  # within a few seconds
    " far_step far_drift far_lag",  # from which these stand alone; 0 if they never do
)


@dataclass
class BusProfile(Component, kind="can.bus"):
    """`timing` and `hole` have a row for each clock.

    `order` holds surprises, as [id, id before]. `outlived` is the silent-while table: the most
    seconds for which training had the first id silent while the second was sent. `limits` has each
    check's limits that calibration has raised: by id, and under `BUS_WIDE` for the bus and its
    unknown ids.
    """

    name: str
    timed: bool
    hole: list[float]  # a silence of the whole bus this long means that frames are missing
    messages: np.ndarray
    timing: np.ndarray
    words: np.ndarray
    signals: np.ndarray
    order: np.ndarray
    outlived: np.ndarray
    limits: dict[str, dict[str, float]] = field(default_factory=dict)
    j1939: bool = False
    names: dict[str, int] = field(default_factory=dict)  # by J1939 address, the NAME that claims it
    services: list[list[int]] = field(default_factory=list)  # each id and service that was asked

    def __post_init__(self) -> None:
        messages, words, signals = self.messages, self.words, self.signals
        count = len(messages)
        expected = [
            (messages, MESSAGE, (min(max(count, 1), MOST_MESSAGES),)),
            (self.timing, TIMING, (2, count)),
            (words, WORD, (len(words),)),
            (signals, SIGNAL, (len(signals),)),
            (self.order, np.uint8, (count, count)),
            (self.outlived, np.float32, (count, count)),
        ]
        fit = all(table.dtype == dtype and table.shape == shape for table, dtype, shape in expected)
        if not fit or len(self.hole) != 2:
            raise ValueError("the arrays of a CAN profile do not fit each other")
        bounds = [
            (messages["words"], 1, 8),
            (messages["first_word"], 0, len(words) - messages["words"]),
            (messages["signals"], 0, len(signals)),
            (messages["first_signal"], 0, len(signals) - messages["signals"]),
            (messages["length"], 0, 64),
            (words["counter_values"], 1, 256),
            (words["sum_kind"], Sum.NONE, E2E_PROFILE_6),
            (words["sum_place"], 0, 63),
            (words["sum_period"], 1, MOST_RESIDUES),
            (signals["width"], 1, MOST_SIGNAL_BITS),
            (signals["offset"], 0, 63),
            (signals["mux_offset"], 0, 63),
            (signals["message"], 0, count - 1),
            (signals["partner"], -1, len(signals) - 1),
            (signals["second"], -1, len(signals) - 1),
            *((self.timing[name], 1e-9, np.inf) for name in ("period", "pace", "sustained")),
        ]
        if not all(((low <= values) & (values <= high)).all() for values, low, high in bounds):
            raise ValueError("a CAN profile holds a value that is out of range")

    @cached_property
    def ids(self) -> list[str]:
        """A name for each message, under which its limits are kept."""
        keys = self.messages["key"].tolist()
        return [f"{name_of(key)} remote" if key & REMOTE else name_of(key) for key in keys]

    def words_of(self, number: int) -> np.ndarray:
        message = self.messages[number]
        return self.words[message["first_word"] :][: message["words"]]

    def number_of(self, key: int) -> int:
        return int(self.numbers(np.array([key], np.uint32))[0])

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        """The row of `messages` for each key; -1 for an id that training did not hold."""
        short, known, rows = self._index
        if keys.max(initial=0) < len(short):
            return short[keys]
        keys = without_priority(keys) if self.j1939 else keys
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, rows[places], np.int16(-1))

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A table for 11-bit ids, and all the keys in order with their rows."""
        keys = self.messages["key"].astype(np.uint32)
        keys = without_priority(keys) if self.j1939 else keys
        rows = keys.argsort().astype(np.int16)
        short = np.full(0x800, -1, np.int16)
        short[keys[keys < 0x800]] = np.flatnonzero(keys < 0x800)
        return short, keys[rows], rows


def without_priority(keys: np.ndarray) -> np.ndarray:
    """What is left of a J1939 id is its parameter group, its destination and its source."""
    return np.where(keys & EXTENDED, keys & ~np.uint32(PRIORITY), keys)
