import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains.can.injection import layouts_of
from roadsentry.domains.can.layout import CRC, CRC_J1850, Checksum, Field, Sum, find_layout, residue
from roadsentry.domains.can.simulation import MESSAGES, RPM_ID


def test_the_simulated_counters_and_checksums_are_found(training_drive):
    layouts = layouts_of(training_drive)[""]
    for message in MESSAGES:
        if message.counter:
            assert layouts[message.key].counter == message.counter
        if message.checksum.kind:
            assert layouts[message.key].checksum == message.checksum


def test_signals_are_found_in_either_byte_order(training_drive):
    layouts = layouts_of(training_drive)[""]
    assert Field(16, 16, swapped=True) in layouts[RPM_ID].signals
    assert sorted(layouts[0x1F1].signals) == [Field(shift, 16) for shift in (0, 16, 32, 48)]


def test_noise_has_no_layout():
    data = np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64)
    layout = find_layout(data[:-1], data[1:], 8)
    assert (layout.counter.width, layout.checksum.kind, layout.signals) == (0, Sum.NONE, ())


def test_the_crc_is_j1850s():
    # AUTOSAR's check value for F2 01 83 is 37. A start value of FF inverts the first byte.
    data = (0xF2 ^ 0xFF) << 56 | 0x0183 << 40 | 0x37 << 32
    assert residue(CRC_J1850, 3, 4, data) == 0xFF


@pytest.mark.parametrize("kind", [*list(Sum)[1:], CRC_J1850, CRC + 0x85])
@given(data=st.integers(0, 2**63 - 1), place=st.integers(0, 7), wanted=st.integers(0, 15))
def test_a_mended_checksum_holds(kind, data, place, wanted):
    mended = Checksum(int(kind), place, wanted).mend(np.array([data], np.uint64), 8)
    assert residue(int(kind), place, 8, int(mended.view(np.int64)[0])) == wanted


@given(st.integers(0, 48), st.integers(1, 16), st.booleans(), st.integers(0, 2**64 - 1))
def test_a_field_changes_only_its_own_bits(shift, width, swapped, data):
    field = Field(shift, width, swapped)
    written = field.write(np.array([data], np.uint64), np.array([1]))
    assert field.read(written)[0] == 1
    assert (int(written[0]) ^ data) & ~field.mask == 0
