"""Times and ids that make no sense as they stand are read right, or refused."""

import random
from threading import Event

import pytest

from roadsentry.detection.streams import open_stream
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions

IDS = [0x0B4, 0x1C2, 0x2D8, 0x3EF]
GVRET = "Time Stamp,ID,Extended,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8\n"


def log(line, step, count=8, *, start=7000, ids=IDS, header=""):
    return header + "".join(
        line.format(time=start + n * step, id=ids[n % len(ids)]) + "\n" for n in range(count)
    )


def table(step, count=8, name="time", **others):
    return log("{time},0x{id:03X},0A 0B", step, count, header=f"{name},id,data\n", **others)


def span(found):
    return pytest.approx(found["time"][-1] - found["time"][0], abs=1e-6)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("text", "seconds", "unit"),
    [
        (table(5.25, 401), 2.1, "milliseconds"),
        (table(0.25, 401, ids=range(10, 90)), 0.1, "milliseconds"),
        (table(5000), 0.035, "microseconds"),
        (table(5, 1, start=1_700_000_000_000), 0, "milliseconds"),
        (table(5_000_000, start=1_700_000_000 * 10**9), 0.035, "nanoseconds"),
        (log("{time},{id:X},FALSE,0,1,A,0,0,0,0,0,0,0,", 5, header=GVRET), 0.035, "milliseconds"),
        (log("{time}  {id:X}  2  A 0 ", 5), 0.035, "milliseconds"),
    ],
    ids=range(7),
)
def test_the_only_unit_that_fits_is_taken_and_said(read, text, seconds, unit, live):
    found = read(text, live=live)
    assert span(found) == seconds and f"read as {unit}" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(500), "--time-unit ms or us"),
        (log("({time}.0) can0 {id:03X}#00", 5, 300), "only every 20 s.*--time-unit ms"),
        (log("({time:.6f}) can0 {id:03X}#00", 5e-6, 300), "200,000 frames a second"),
        (table(-0.01, 300), "steps back.*Sort it"),
    ],
    ids=range(4),
)
def test_other_senseless_times_are_refused_until_the_unit_is_given(read, text, cause):
    with pytest.raises(DataError, match=cause):
        read(text)
    found = read(text, time_unit="s")
    assert found["time"][0] == 7000 and "with times in seconds" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (table(1, 300, ids=[0x1C2]), 299),
        (table(0.25, 300), 74.75),
        (table(1e-6, 6), 5e-6),  # a burst, in a short request
        (table(5, name="Time (ms)"), 0.035),
        (table(5000, name="timestamp_µs"), 0.035),
        (table(0.005) + table(0.005, 300, start=9000).partition("\n")[2], 2001.495),
    ],
    ids=range(6),
)
def test_sound_times_are_left_alone(read, text, seconds):
    found = read(text)
    assert (span(found), found.warnings) == (seconds, [])


@pytest.mark.parametrize("text", [table(30, ids=[0x1C2]), table(7.5, start=1.7e9)], ids=range(2))
def test_a_slow_log_of_one_id_or_with_dates_keeps_its_seconds(read, text):
    found = read(text)
    assert span(found) in (210, 52.5) and "give --time-unit" in found.warnings[0]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("line", ["({:010.6f}) can0 1C2#00", " ({:010.6f})  can0  1C2   [1]  00"])
def test_gaps_are_summed_even_where_the_first_ones_rise(read, line, live):
    gaps = [0, 0.001, 0.002, 0.003, *random.Random(1).choices([0.001, 0.002, 0.004], k=30)]
    found = read("".join(line.format(gap) + "\n" for gap in gaps), live=live)
    assert found["time"] == pytest.approx([sum(gaps[: n + 1]) for n in range(len(gaps))])
    assert "gaps" in found.warnings[0]


def test_a_pipe_that_starts_quiet_has_its_gaps_summed():
    recognised = Event()

    def pieces():
        yield b"(000.000000) can0 1C2#00\n"
        recognised.wait(10)
        for gap in [3, 1] * 10:
            yield f"(000.00{gap}000) can0 1C2#00\n".encode()

    [recording] = open_stream("the pipe", pieces(), Event(), ReadOptions())
    recognised.set()
    assert recording.whole()["time"][-1] == pytest.approx(0.04)


def test_a_clock_that_is_set_back_once_is_not_taken_for_gaps(read):
    found = read(log("({time:.3f}) can0 {id:03X}#00", 0.01, 20, start=0) * 2)
    assert (max(found["time"]), found.warnings) == (0.19, [])


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("line", "header"), [("({time}) a {id:08X}#00", ""), ("{time},{id:08X},00", "time,id,data\n")]
)
def test_padded_ids_are_11_bit(read, line, header, live):
    found = read(log(line, 0.25, ids=[*IDS, 0x18FEF100], header=header), live=live)
    assert found["extended"][:5] == [False] * 4 + [True] and "11-bit" in found.warnings[0]


def test_one_small_29_bit_id_among_others_stays_so(read):
    found = read(log("({time}) a {id:08X}#00", 0.25, ids=[3, 0x18FEF100, 0x0CF00300]))
    assert all(found["extended"]) and not found.warnings


def test_with_fixed_options_nothing_is_inferred(read):
    found = read(log("{time},{id},0A", 5, ids=[1201, 1202, 1203], header="t,id,data\n"), fixed=True)
    assert (found.sound[1], found.warnings) == ((7005, 0x1202, "0a"), [])
    relative = read("base hex  timestamps relative\n0.5 1 12 Rx d 1 05\n", fixed=True)
    assert relative.sound == [(None, 0x12, "05")] and "without times" in relative.warnings[0]
