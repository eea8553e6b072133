"""What a message's payload holds, worked out from its frames: a counter, a checksum, signals."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from roadsentry.domains.can.traffic import bytes_of

LEAST_FRAMES = 20
MOST_SIGNALS = 4  # an id's four wheel speeds; more would slow the tracker for little gain
MOST_SIGNAL_BITS = 16


class Field(NamedTuple):
    """`width` bits, `shift` from the low end of the payload, whose bytes may be `swapped` first."""

    shift: int
    width: int
    swapped: bool = False

    @property
    def mask(self) -> int:
        mask = np.uint64(((1 << self.width) - 1) << self.shift)
        return int(mask.byteswap() if self.swapped else mask)

    def read(self, data: np.ndarray) -> np.ndarray:
        words = data.byteswap() if self.swapped else data
        return (words >> self.shift & (1 << self.width) - 1).astype(np.int64)

    def write(self, data: np.ndarray, values: np.ndarray) -> np.ndarray:
        words = (values.astype(np.int64) % (1 << self.width)).astype(np.uint64) << self.shift
        return data & ~np.uint64(self.mask) | (words.byteswap() if self.swapped else words)

    def steps(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Changes the short way round, so that signed and overflowing values move smoothly."""
        half = 1 << self.width - 1
        return (self.read(after) - self.read(before) + half) % (2 * half) - half


class Sum(IntEnum):
    NONE = 0
    XOR = 1
    ADD = 2
    NEGATED = 3
    NIBBLES = 4


# A CRC-8's kind is this plus its polynomial. Its start value and a data id only shift the residue.
CRC = 0x100
CRC_J1850, CRC_AUTOSAR = CRC + 0x1D, CRC + 0x2F


WIDTHS: dict[int, int] = {Sum.NONE: 0, Sum.NIBBLES: 4}


class Checksum(NamedTuple):
    """A message's checksum leaves the same `residue` in each frame. It stands in byte `place`."""

    kind: int = Sum.NONE
    place: int = 0
    residue: int = 0

    @property
    def field(self) -> Field:
        return Field(56 - 8 * self.place, WIDTHS.get(self.kind, 8))

    def mend(self, data: np.ndarray, length: int) -> np.ndarray:
        """The payloads with a checksum that holds."""
        blank = data & ~np.uint64(self.field.mask)
        found = residues(self.kind, self.place, length, blank)
        if self.kind in (Sum.ADD, Sum.NEGATED, Sum.NIBBLES):
            sign = 1 if self.kind == Sum.ADD else -1
            return self.field.write(blank, sign * (found - self.residue))
        return self.field.write(blank, found ^ self.residue)


@dataclass(frozen=True)
class Layout:
    counter: Field = Field(0, 0)  # noqa: RUF009
    counter_step: int = 0
    checksum: Checksum = Checksum()  # noqa: RUF009
    signals: tuple[Field, ...] = ()


def _crc_table(polynomial: int) -> np.ndarray:
    table = np.arange(256)
    for _ in range(8):
        table = (table << 1 ^ (table >> 7) * polynomial) & 0xFF
    return table.astype(np.uint8)


CRC_TABLES = np.stack([_crc_table(polynomial) for polynomial in range(256)])
# The commonest come first. A polynomial without its lowest term would waste a bit.
KINDS = [*map(int, list(Sum)[1:]), CRC_J1850, CRC_AUTOSAR, *range(CRC + 3, CRC + 256, 2)]


@njit(cache=True, nogil=True)
def residue(kind: int, place: int, length: int, data: int) -> int:
    word: Any = np.int64(data)
    total = 0
    for index in range(min(length, 8)):
        byte = word >> 56 - 8 * index & 0xFF
        if kind == Sum.XOR:
            total ^= byte
        elif kind == Sum.NIBBLES:
            total = total + byte + (byte >> 4) & 0xF
        elif kind < CRC:
            total += -byte if kind == Sum.ADD and index == place else byte
        elif index != place:
            total = CRC_TABLES[kind - CRC, total ^ byte]
    if kind >= CRC:
        total ^= word >> 56 - 8 * place
    return int(total & 0xFF)


@njit(cache=True, nogil=True)
def residues(kind: int, place: int, length: int, data: np.ndarray) -> np.ndarray:
    found = np.empty(len(data), np.int64)
    for i in range(len(data)):
        found[i] = residue(kind, place, length, data[i])
    return found


def find_layout(before: np.ndarray, after: np.ndarray, length: int) -> Layout:
    """The layout that explains pairs of one message's consecutive payloads."""
    if len(after) < LEAST_FRAMES or np.array_equal(before, after):
        return Layout()
    checksum = _find_checksum(after, length)
    counter, step = _find_counter(before, after, checksum.field.mask)
    signals = _find_signals(before, after, length, counter.mask | checksum.field.mask)
    return Layout(counter, step, checksum, signals)


def is_smooth(values: np.ndarray, steps: np.ndarray, width: int) -> bool:
    """Whether they are a quantity's: it moves, through several values, in small steps."""
    moves = np.count_nonzero(steps) >= 8 and len(np.unique(values)) >= 6
    return bool(moves and np.quantile(steps, 0.98) * 8 <= 1 << width)


def _find_checksum(data: np.ndarray, length: int) -> Checksum:
    distinct = np.unique(data)
    sample = distinct[:: len(distinct) // 200 + 1]
    if len(sample) < 16:
        return Checksum()
    varied = np.array([len(np.unique(column)) >= 8 for column in bytes_of(sample).T])
    if varied.sum() < 3:
        # A counter and its complement pass for a checksum until a third byte moves.
        return Checksum()
    # The checksum changes nearly whenever another byte does.
    changes = np.count_nonzero(np.diff(bytes_of(data), axis=0), axis=0)
    busiest = np.flatnonzero(varied & (changes > changes.max() / 2)).tolist()
    places = sorted(busiest, key=lambda place: (place != length - 1, place))
    kind, place = _search(np.array(KINDS), np.array(places, int), length, sample)
    found = int(residues(kind, place, length, sample[:1])[0])
    return Checksum(kind, place, found) if kind else Checksum()


@njit(cache=True, nogil=True)
def _search(kinds: np.ndarray, places: np.ndarray, length: int, data: np.ndarray) -> tuple:
    for kind in kinds:
        for place in places:
            first, row = residue(kind, place, length, data[0]), 1
            while row < len(data) and residue(kind, place, length, data[row]) == first:
                row += 1
            if row == len(data):
                return kind, place
    return 0, 0


def _find_counter(before: np.ndarray, after: np.ndarray, taken: int) -> tuple[Field, int]:
    before, after = (data[:: len(data) // 1000 | 1] for data in (before, after))
    flipping = _flips(before, after).mean(axis=0) > 0.8
    # Short of all, as loggers drop frames. A wider field must match about as often as a narrow one.
    best, found = 0.8, (Field(0, 0), 0)
    # Counting up comes first, as a checksum counts down while nothing else in its message moves.
    for step, width, shift in product((1, -1), (8, 4, 3, 2), np.flatnonzero(flipping).tolist()):
        field = Field(shift, width)
        if shift % 8 + width <= 8 and not field.mask & taken:
            share = float(np.mean(field.steps(before, after) == step))
            if share > best:
                best, found = share + 0.01, (field, step)
    return found


def _find_signals(
    before: np.ndarray, after: np.ndarray, length: int, taken: int
) -> tuple[Field, ...]:
    taken |= (1 << 8 * max(8 - length, 0)) - 1
    candidates = []
    for swapped in False, True:
        for moving, field in _carry_chains(before, after, taken, swapped):
            if is_smooth(field.read(after), np.abs(field.steps(before, after)), field.width):
                candidates.append((-moving, swapped, field))
    signals = []
    for *_, field in sorted(candidates):
        if not field.mask & taken:
            signals.append(field)
            taken |= field.mask
    return tuple(signals[:MOST_SIGNALS])


def _carry_chains(
    before: np.ndarray, after: np.ndarray, taken: int, swapped: bool
) -> list[tuple[int, Field]]:
    """Runs of bits that act as one number, each with how many of its bits move.

    Within a number a bit flips less often than the one below it, and mostly together with it
    (Marchetti and Stabili's READ; Verma et al.'s CAN-D).
    """
    words = [before, after, np.array([taken], np.uint64)]
    before, after, mask = (word.byteswap() if swapped else word for word in words)
    flips = _flips(before, after)
    free = _flips(mask, np.zeros(1, np.uint64))[0] == 0
    counts = flips.sum(axis=0) * free
    together = (flips[:, 1:] & flips[:, :-1]).sum(axis=0)
    carries = (counts[1:] > 0) & (together > 0.35 * counts[1:]) & (counts[1:] < 1.4 * counts[:-1])
    chains = []
    low = 0
    while low < 64:
        high = low + 1
        while high < 64 and carries[high - 1]:
            high += 1
        moving = high - low
        if moving >= 3:
            # Still bits above it are where the number grows on another drive.
            while high < 64 and free[high] and not counts[high] and (high % 8 or high - low < 8):
                high += 1
            width = min(high - low, MOST_SIGNAL_BITS)
            chains.append((moving, Field(high - width, width, swapped)))
        low = high
    return chains


def _flips(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each pair, which of the 64 bits differ, the lowest first."""
    return np.unpackbits(bytes_of(before ^ after), axis=1)[:, ::-1]
