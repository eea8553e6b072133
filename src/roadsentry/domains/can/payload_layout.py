"""What a message's payload holds, worked out from its frames: a counter, a checksum, signals."""

from itertools import product
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.checksums import Checksum, find_checksum
from roadsentry.domains.can.frame_arrays import bytes_of

LEAST_FRAMES = 20
MOST_LEARNED_BITS = 32
COUNTING_SHARE = 0.8  # of its frames in which a counter counts on; loggers drop the others
E2E_PROFILE_1_VALUES = 15  # its counter leaves out the last of 16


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
        words = (values.astype(np.int64).view(np.uint64) & (1 << self.width) - 1) << self.shift
        return data & ~np.uint64(self.mask) | (words.byteswap() if self.swapped else words)

    def steps(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Changes the short way round, so that signed and overflowing values move smoothly."""
        half = 1 << self.width - 1
        return (self.read(after) - self.read(before) + half) % (2 * half) - half


WHOLE_BYTES = [Field(shift, 8) for shift in range(0, 64, 8)]


class Counter(NamedTuple):
    """It goes by `step` through so many `values`.

    One that is not `certain` may be a checksum, which counts too while nothing else moves but
    the bits of its `rivals`.
    """

    field: Field = Field(0, 0)
    step: int = 0
    values: int = 1
    certain: bool = True
    rivals: int = 0

    def advanced(self, data: np.ndarray, frames: np.ndarray | int) -> np.ndarray:
        """The payloads with their counter so many frames on."""
        return self.field.write(data, (self.field.read(data) + self.step * frames) % self.values)


class Layout(NamedTuple):
    """What one word of a message holds. A word is eight bytes of its payload."""

    counter: Counter = Counter()
    checksum: Checksum = Checksum()
    signals: tuple[Field, ...] = ()

    @property
    def checksum_field(self) -> Field:
        bits = self.checksum.bits
        return Field(64 - 8 * (self.checksum.place % 8) - max(bits, 8), bits)

    @property
    def reserved(self) -> int:
        """The bits that say nothing of the vehicle."""
        return self.counter.field.mask | self.checksum_field.mask

    @property
    def can_mend(self) -> bool:
        """Whether it has a checksum that the first eight bytes settle."""
        return bool(self.checksum.kind) and 0 < self.checksum.covered < 1 << 8

    def mend(self, data: np.ndarray) -> np.ndarray:
        """The first words of payloads, with a checksum that holds."""
        if not self.can_mend:
            return data
        blank = data & ~np.uint64(self.checksum_field.mask)
        values = self.checksum.values(blank[:, None], self.counter.field.read(data))
        return self.checksum_field.write(blank, values)


def find_layout(before: np.ndarray, after: np.ndarray, length: int, word: int = 0) -> Layout:
    """The layout of one word that explains pairs of consecutive payloads, each a row of words."""
    payloads = after
    before, after = before[:, word].copy(), after[:, word].copy()
    if len(after) < LEAST_FRAMES or np.array_equal(before, after):
        return Layout()
    counter = _find_counter(before, after, taken=0)
    checksum = find_checksum(payloads, length, word, counter.field.read(after))
    if checksum.kind and len(checksum.residues) == 1:
        # The checksum does not depend on the counter, and may have been taken for it.
        counter = _find_counter(before, after, taken=Layout(checksum=checksum).reserved)
    taken = Layout(counter, checksum).reserved
    return Layout(counter, checksum, _find_signals(before, after, min(length - 8 * word, 8), taken))


def is_smooth(values: np.ndarray, steps: np.ndarray, width: int) -> bool:
    """Whether they are a quantity's: it moves, through several values, in small steps."""
    moves = np.count_nonzero(steps) >= 8 and len(np.unique(values)) >= 6
    return bool(moves and np.quantile(steps, 0.98) * 8 <= 1 << width)


def _find_counter(before: np.ndarray, after: np.ndarray, taken: int) -> Counter:
    stride = len(before) // 1000 | 1  # An odd one meets every value of a counter.
    before, after = before[::stride], after[::stride]
    shares = _counting_shares(before, after, taken)
    if not shares:
        return Counter()
    # Counting up comes first, and a wider field must match about as often as a narrow one.
    best = next(counter for counter in shares if shares[counter] > max(shares.values()) - 0.01)
    has_rival = any(
        rival.field.shift != best.field.shift and share > shares[best] - 0.1
        for rival, share in shares.items()
    )
    if best.step > 0 and not has_rival:
        return best
    # It may be a checksum, unless it counts on while the rest of the payload moves.
    counting_bytes = sum(
        0xFF << shift
        for shift in range(0, 64, 8)
        if any(counter.field.mask >> shift & 0xFF for counter in shares)
    )
    moved = (before ^ after) & ~np.uint64(counting_bytes) != 0
    held = (best.advanced(before, 1) ^ after)[moved] & np.uint64(best.field.mask) == 0
    if len(held) >= LEAST_FRAMES and held.mean() > COUNTING_SHARE:
        return best
    return best._replace(certain=False, rivals=counting_bytes)


def _counting_shares(before: np.ndarray, after: np.ndarray, taken: int) -> dict[Counter, float]:
    """Each field that mostly counts, with the share of the pairs in which it does."""
    flipping = np.flatnonzero(_flips(before, after).mean(axis=0) > COUNTING_SHARE).tolist()
    shares = {}
    for step, width, shift in product((1, -1), (8, 4, 3, 2), flipping):
        field = Field(shift, width)
        if shift + width > 64 or field.mask & taken:
            continue
        is_e2e = width == 4 and field.read(after).max() == E2E_PROFILE_1_VALUES - 1
        counter = Counter(field, step, E2E_PROFILE_1_VALUES if is_e2e else 1 << width)
        share = np.mean((counter.advanced(before, 1) ^ after) & np.uint64(field.mask) == 0)
        if share > COUNTING_SHARE:
            shares[counter] = share
    return shares


def _find_signals(
    before: np.ndarray, after: np.ndarray, length: int, taken: int
) -> tuple[Field, ...]:
    """The longest chains of bits come first, then whole bytes, whose steps may hide a carry."""
    taken |= (1 << 8 * max(8 - length, 0)) - 1
    chains = [
        (-moving, swapped, field)
        for swapped in (False, True)
        for moving, field in _carry_chains(before, after, taken, swapped)
    ]
    signals = []
    for field in [field for *_, field in sorted(chains)] + WHOLE_BYTES:
        if field.mask & taken:
            continue
        if is_smooth(field.read(after), np.abs(field.steps(before, after)), field.width):
            signals.append(field)
            taken |= field.mask
    return tuple(signals)


def _carry_chains(
    before: np.ndarray, after: np.ndarray, taken: int, swapped: bool
) -> list[tuple[int, Field]]:
    """Chains of bits that act as one number, each with how many of its bits move.

    Within a number a bit flips less often than the one below it, and mostly together with it
    (Marchetti and Stabili's READ; Verma et al.'s CAN-D).
    """
    mask = np.array([taken], np.uint64)
    if swapped:
        before, after, mask = before.byteswap(), after.byteswap(), mask.byteswap()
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
            width = min(high - low, MOST_LEARNED_BITS)
            chains.append((moving, Field(high - width, width, swapped)))
        low = high
    return chains


def _flips(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each pair, which of the 64 bits differ, the lowest first."""
    return np.unpackbits(bytes_of(before ^ after), axis=1)[:, ::-1]
