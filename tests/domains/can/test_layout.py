import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains.can.checksums import Sum
from roadsentry.domains.can.injector.injection import layouts_of
from roadsentry.domains.can.payload_layout import Counter, Field, find_layout
from roadsentry.domains.can.simulation import MESSAGES, RPM_ID


def test_the_simulated_counters_and_checksums_are_found(training_drive):
    layouts = layouts_of(training_drive)[""]
    for message in MESSAGES:
        if message.counter:
            assert layouts[message.key].counter.field == message.counter
        if message.checksum.kind:
            assert layouts[message.key].checksum._replace(doubtful=0) == message.checksum


def test_signals_are_found_in_either_byte_order(training_drive):
    layouts = layouts_of(training_drive)[""]
    assert Field(16, 16, swapped=True) in layouts[RPM_ID].signals
    assert sorted(layouts[0x1F1].signals) == [Field(shift, 16) for shift in (0, 16, 32, 48)]


def test_noise_has_no_layout():
    data = np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64)
    layout = find_layout(data[:-1, None], data[1:, None], 8)
    assert (layout.counter.field.width, layout.checksum.kind, layout.signals) == (0, Sum.NONE, ())


def test_a_checksum_that_counts_while_the_wheel_is_still_is_no_counter():
    """The counter spans two bytes. The field above it is minus the sum of counter and angle."""
    count = np.arange(3000) % 16
    angle = np.zeros(3000, int)
    angle[2900:] = np.arange(100) * 3
    data = (angle << 4 | count << 23 | (-count - angle) % 256 << 27).astype(np.uint64)
    assert find_layout(data[:-1, None], data[1:, None], 8).counter == Counter(Field(23, 4), 1, 16)


@given(st.integers(0, 48), st.integers(1, 16), st.booleans(), st.integers(0, 2**64 - 1))
def test_a_field_changes_only_its_own_bits(shift, width, swapped, data):
    field = Field(shift, width, swapped)
    written = field.write(np.array([data], np.uint64), np.array([1]))
    assert field.read(written)[0] == 1
    assert (int(written[0]) ^ data) & ~field.mask == 0


def test_a_counter_before_constant_bytes_is_no_checksum():
    counts = np.arange(3000)
    speeds = (5000 + 3000 * np.sin(counts / 200)).astype(np.uint64)
    data = speeds << 48 | (counts % 16).astype(np.uint64) << 40 | np.uint64(0x50A1B2C3 << 16)
    layout = find_layout(data[:-1, None], data[1:, None], 6)
    assert (layout.counter.field.width, layout.checksum.kind) == (4, Sum.NONE)
