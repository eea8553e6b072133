"""Checksums as their standards define them, each worked out here bit by bit."""

import binascii
from functools import reduce
from operator import xor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains import get_domain
from roadsentry.domains.can.checksums import CRC, CRC_J1850, Checksum, Sum, residues
from roadsentry.domains.can.payload_layout import Layout
from tests.domains.can.bench import ID, frames, joined, learn, watch

DATA_IDS = [(37 * count + 11) % 256 for count in range(16)]


def crc8(data, polynomial, start=0, end=0):
    for byte in data:
        start ^= byte
        for _ in range(8):
            start = (start << 1 ^ polynomial * (start >> 7)) & 0xFF
    return start ^ end


def e2e_profile_1(body, number):
    """With the two bytes of its data id in turn."""
    data = bytes([number % 15]) + body[:6]
    return bytes([crc8(bytes([(0x23, 0x01)[data[0] % 2]]) + data, 0x1D)]) + data


def e2e_profile_2(body, number):
    data = bytes([number % 16]) + body[:6]
    return bytes([crc8(data + bytes([DATA_IDS[data[0]]]), 0x2F, 0xFF, 0xFF)]) + data


def e2e_profile_5(body, number):
    data = bytes([number % 256]) + body[:5]
    return binascii.crc_hqx(data + b"\x34\x12", 0xFFFF).to_bytes(2, "little") + data


def crc_over_16_bytes(body, number):
    data = body[:14] + bytes([number % 16])
    return data + bytes([crc8(data, 0x1D, 0xFF, 0xFF)])


def xor_over_16_bytes(body, number):
    data = body[:6] + bytes([number % 16]) + body[6:14]
    return data[:7] + bytes([reduce(xor, data)]) + data[7:]


def sum_over_6_bytes(body, number):
    """The switch in the last byte is outside of it."""
    data = body[:4] + bytes([0, number % 16])
    return data + bytes([sum(data) % 256, body[13]])


def crc_with_a_polynomial_of_its_own(body, number):
    data = body[:6] + bytes([number % 4])
    return data + bytes([crc8(data, 0x85)])


PROTECTIONS = [
    e2e_profile_1,
    e2e_profile_2,
    e2e_profile_5,
    crc_over_16_bytes,
    xor_over_16_bytes,
    sum_over_6_bytes,
    crc_with_a_polynomial_of_its_own,
]


def drive(protect, seconds, phase=0, switch=False, forge=False):
    """After 5 s, a `switch` that training never moved is pressed, or a signal is forged."""
    payloads = []
    for number in range(seconds * 50):
        signals = [int(30_000 + 9000 * np.sin(number / pace + phase)) for pace in (90, 170)]
        body = b"".join(signal.to_bytes(2) for signal in signals) + bytes(9)
        payload = bytearray(protect(body + bytes([switch and number > 250]), number))
        payload[3] ^= forge and number > 250
        payloads.append(payload.hex())
    times = np.arange(len(payloads)) / 50
    return joined(frames(times, "123", payloads), frames(times + 0.01, "200", "00"))


@pytest.mark.parametrize("protect", PROTECTIONS)
def test_a_checksum_is_learned_over_the_bytes_that_it_covers(protect):
    profile = learn(drive(protect, 40))
    assert watch(profile, drive(protect, 10, phase=1, switch=True)).is_quiet
    forged = watch(profile, drive(protect, 10, phase=1, forge=True))
    assert forged.only("checksum", "0x123").opened < 5.3


@pytest.mark.parametrize("protect", [e2e_profile_1, crc_with_a_polynomial_of_its_own])
def test_an_injected_masquerade_keeps_the_checksum_that_the_detector_knows(protect):
    profile, records = learn(drive(protect, 40)), drive(protect, 30, phase=1)
    rng = np.random.default_rng(0)
    attacked = get_domain("can").injector.inject(records, ["masquerade"], rng, profile)
    assert attacked.filter(ID == 0x123, pl.col("label") != "normal").height > 50
    assert not any("checksum" in incident.checks for incident in watch(profile, attacked).incidents)


def test_the_crc_is_j1850s():
    # AUTOSAR's check value for F2 01 83 is 37. A start value of FF inverts the first byte.
    data = (0xF2 ^ 0xFF) << 56 | 0x0183 << 40 | 0x37 << 32
    assert residues(CRC_J1850, 3, 0b111, np.array([[data]])).tolist() == [0xFF]


@pytest.mark.parametrize("kind", [*list(Sum)[1:], CRC_J1850, CRC + 0x85])
@given(data=st.integers(0, 2**63 - 1), place=st.integers(0, 7), wanted=st.integers(0, 15))
def test_a_mended_checksum_holds(kind, data, place, wanted):
    checksum = Checksum(int(kind), place, (wanted,), covered=0xFF & ~(1 << place))
    mended = Layout(checksum=checksum).mend(np.array([data], np.uint64)).view(np.int64)
    assert residues(int(kind), place, checksum.covered, mended[:, None]).tolist() == [wanted]
