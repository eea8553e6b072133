"""A message's checksum: its kind, the bytes that it covers, and how both are found.

AUTOSAR's E2E profiles mix a data id into their CRC. That only shifts what the CRC leaves over, so
the id need not be known: profile 1 can alternate between two, and profile 2 has one for each value
of the counter.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from roadsentry.domains.can.compiling import inlined
from roadsentry.domains.can.frame_arrays import bytes_of

MOST_RESIDUES = 16
UNSEEN = -1  # the residue of a counter's value that training never held
SAMPLE_PAYLOADS = 200
# So many different payloads differ in three bits at the least. Each bit halves a wrong CRC's chance
# eight times, which is enough for the few thousand that are tried.
LEAST_PAYLOADS = 8
# A counter and its complement pass for a sum until a third byte moves, and until carries come, one
# kind of sum passes for another.
LEAST_SUMMED_PAYLOADS, LEAST_SUMMED_BYTES, LEAST_VALUES = 16, 3, 8


class Sum(IntEnum):
    NONE = 0
    XOR = 1
    ADD = 2
    NEGATED = 3
    NIBBLES = 4


# A CRC-8's kind is this plus its polynomial.
CRC = 0x100
CRC_J1850, CRC_AUTOSAR = CRC + 0x1D, CRC + 0x2F
# These take in their data id after the payload. Profile 6 is profile 5 with its high byte first.
E2E_PROFILE_2, E2E_PROFILE_5, E2E_PROFILE_6 = 0x200, 0x201, 0x202
NAMES = {
    Sum.XOR: "XOR",
    Sum.ADD: "sum",
    Sum.NEGATED: "sum",
    Sum.NIBBLES: "sum",
    E2E_PROFILE_2: "E2E profile 2",
    E2E_PROFILE_5: "E2E profile 5",
    E2E_PROFILE_6: "E2E profile 6",
}
SUMS = [int(kind) for kind in Sum if kind != Sum.NONE]
COMMON_CRCS = [CRC_J1850, CRC_AUTOSAR, E2E_PROFILE_2, E2E_PROFILE_5, E2E_PROFILE_6]
# A polynomial without its lowest term would waste a bit.
OTHER_CRCS = list(range(CRC + 3, CRC + 256, 2))
# The kinds in the order in which they are tried, each with how many residues the counter selects.
SEARCHES = ((SUMS, 1), (COMMON_CRCS + OTHER_CRCS, 1), (COMMON_CRCS, 2), (COMMON_CRCS, 16))


class Checksum(NamedTuple):
    """A checksum that starts in byte `place`. The counter selects which of `residues` it leaves.

    `covered` has a bit for each byte that it is taken over, with byte 0 lowest. Those of them that
    are `doubtful` never changed in training, and may as well lie outside.
    """

    kind: int = Sum.NONE
    place: int = 0
    residues: tuple[int, ...] = (0,)
    covered: int = 0
    doubtful: int = 0

    @property
    def bits(self) -> int:
        return int(bits_of_kind(self.kind))

    @property
    def name(self) -> str:
        return NAMES.get(self.kind, f"CRC-8 0x{self.kind - CRC:02X}")

    def values(self, payloads: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the right checksum for each row of words, with its high byte first.

        The checksum's own bits must be zero in `payloads`. `counts` are the counter's values.
        """
        left = residues(self.kind, self.place, self.covered, payloads.view(np.int64))
        wanted = np.array(self.residues)[counts % len(self.residues)]
        if self.kind == Sum.ADD:
            return left - wanted
        if self.kind in (Sum.NEGATED, Sum.NIBBLES):
            return wanted - left
        value = left ^ wanted
        return value >> 8 | (value & 0xFF) << 8 if self.kind == E2E_PROFILE_5 else value


def _crc_table(polynomial: int, bits: int) -> np.ndarray:
    table = np.arange(256) << bits - 8
    for _ in range(8):
        table = (table << 1 ^ (table >> bits - 1) * polynomial) & (1 << bits) - 1
    return table.astype(np.uint16)


CRC8_TABLES = np.stack([_crc_table(polynomial, 8) for polynomial in range(256)]).astype(np.uint8)
CRC16_TABLE = _crc_table(0x1021, 16)  # CCITT's


@njit(cache=True, nogil=True)
def bits_of_kind(kind: int) -> int:
    if kind == Sum.NONE:
        return 0
    if kind == Sum.NIBBLES:
        return 4
    return 16 if kind >= E2E_PROFILE_5 else 8


@inlined
def byte_at(payload: np.ndarray, index: int) -> int:
    return payload[index >> 3] >> 56 - 8 * (index & 7) & 0xFF


@inlined
def residue(kind: int, place: int, covered: int, payload: np.ndarray) -> int:
    """Return what is left of the checksum over a payload, once the value in it is taken away."""
    polynomial = CRC_AUTOSAR - CRC if kind == E2E_PROFILE_2 else kind - CRC
    total = index = 0
    while covered and index < 64:
        if covered & 1:
            byte = byte_at(payload, index)
            if kind == Sum.XOR:
                total ^= byte
            elif kind < CRC:
                total += byte + (byte >> 4) if kind == Sum.NIBBLES else byte
            elif kind < E2E_PROFILE_5:
                total = CRC8_TABLES[polynomial, total ^ byte]
            else:
                total = total << 8 & 0xFFFF ^ CRC16_TABLE[total >> 8 ^ byte]
        covered, index = covered >> 1, index + 1
    stated = byte_at(payload, place)
    if kind == Sum.NIBBLES:
        return total + stated + (stated >> 4) & 0xF
    if kind == Sum.ADD or kind == Sum.NEGATED:
        return total + (stated if kind == Sum.NEGATED else -stated) & 0xFF
    if kind < E2E_PROFILE_5:
        return (CRC8_TABLES[polynomial, total] if kind == E2E_PROFILE_2 else total) ^ stated
    for _ in range(2):
        total = total << 8 & 0xFFFF ^ CRC16_TABLE[total >> 8]
    second = byte_at(payload, place + 1)
    return total ^ (second << 8 | stated if kind == E2E_PROFILE_5 else stated << 8 | second)


@njit(cache=True, nogil=True)
def residues(kind: int, place: int, covered: int, payloads: np.ndarray) -> np.ndarray:
    left = np.empty(len(payloads), np.int64)
    for row in range(len(payloads)):
        left[row] = residue(kind, place, covered, payloads[row])
    return left


def find_checksum(payloads: np.ndarray, length: int, word: int, counts: np.ndarray) -> Checksum:
    """Find the checksum in this word of a message's consecutive payloads, if there is one.

    `counts` are the values of what may be its counter.
    """
    every_byte = bytes_of(payloads).reshape(len(payloads), -1)[:, :length]
    changes = np.count_nonzero(np.diff(every_byte, axis=0), axis=0)
    rows = np.unique(payloads[:, 0] if length <= 8 else payloads, return_index=True, axis=0)[1]
    rows = rows[:: len(rows) // SAMPLE_PAYLOADS + 1]
    if len(rows) < LEAST_PAYLOADS:
        return Checksum()
    sample = np.ascontiguousarray(payloads[rows]).view(np.int64)
    distinct = np.array([len(np.unique(column)) for column in every_byte[rows].T])
    # A checksum changes nearly whenever another byte does. Most stand last.
    in_word = range(8 * word, min(8 * word + 8, length))
    is_lively = (distinct >= LEAST_VALUES) & (changes > changes.max(initial=0) / 2)
    places = [place for place in in_word if is_lively[place]]
    places.sort(key=lambda place: place != in_word[-1])
    for kinds, period in SEARCHES:
        phases = counts[rows] % period
        # The first payload of each phase only gives its residue, and the others confirm that.
        confirming = len(rows) - len(np.unique(phases))
        if confirming < LEAST_PAYLOADS - 1 + (MOST_RESIDUES if period > 1 else 0):
            continue
        kind, place, covered = _search(
            np.array(kinds), np.array(places, int), length, sample, phases
        )
        # Over bytes that never change, a table by the counter would fit the counter itself.
        if kind and any(covered >> index & 1 for index in np.flatnonzero(distinct > 1).tolist()):
            by_phase = np.full(period, UNSEEN)
            by_phase[phases] = residues(kind, place, covered, sample)
            checksum = Checksum(kind, place, tuple(by_phase.tolist()), covered)
            return checksum if kind >= CRC else _confirm_sum(checksum, distinct, len(rows))
    return Checksum()


def _confirm_sum(checksum: Checksum, distinct: np.ndarray, payloads: int) -> Checksum:
    """Drop a sum that too few bytes bear out, and note the bytes that it may not cover.

    A sum holds as well without a byte that never changes. `distinct` counts each byte's values.
    """
    covered = [index for index in range(len(distinct)) if checksum.covered >> index & 1]
    varied = np.count_nonzero(distinct[[*covered, checksum.place]] >= LEAST_VALUES)
    if varied < LEAST_SUMMED_BYTES or payloads < LEAST_SUMMED_PAYLOADS:
        return Checksum()
    moving = [index for index in covered if distinct[index] > 1]
    doubtful = sum(1 << index for index in covered if not moving[0] <= index <= moving[-1])
    return checksum._replace(doubtful=int(np.uint64(doubtful).view(np.int64)))


@njit(cache=True, nogil=True)
def _search(
    kinds: np.ndarray, places: np.ndarray, length: int, payloads: np.ndarray, phases: np.ndarray
) -> tuple[int, int, int]:
    """Return the first kind, place and covered bytes that leave one residue for each phase.

    The widest stretch of bytes is tried first. A stretch starts with the frame, with the checksum's
    word or with the checksum itself.
    """
    for kind in kinds:
        size = max(bits_of_kind(kind) // 8, 1)
        for place in places:
            if place % 8 + size > 8 or place + size > length:
                continue
            for first in (0, place - place % 8, place):
                for end in range(length, first + 1, -1):
                    stretch = (-1 if end == 64 else (1 << end) - 1) >> first << first
                    covered = stretch & ~((1 << size) - 1 << place)
                    if covered and _holds(kind, place, covered, payloads, phases):
                        return kind, place, covered
                    if kind >= CRC and end < place:
                        break
    return 0, 0, 0


@njit(cache=True, nogil=True)
def _holds(kind: int, place: int, covered: int, payloads: np.ndarray, phases: np.ndarray) -> bool:
    by_phase = np.full(MOST_RESIDUES, UNSEEN)
    for row in range(len(payloads)):
        left = residue(kind, place, covered, payloads[row])
        if by_phase[phases[row]] != left and by_phase[phases[row]] != UNSEEN:
            return False
        by_phase[phases[row]] = left
    return True
