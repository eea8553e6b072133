import os
import time
from dataclasses import replace
from threading import Event

import can
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadsentry.detection import can_interfaces
from roadsentry.detection.can_interfaces import open_buses
from roadsentry.errors import DataError, SettingsError
from tests.detection.samples import detect, sample


class Adapter(can.BusABC):
    """Gives its messages, and then does what `then` does at each further call."""

    def __init__(self, messages, then):
        super().__init__("adapter")
        self.messages, self.then = iter(messages), then

    def _recv_internal(self, timeout):
        return next(self.messages, None) or self.then(), True

    def send(self, message, timeout=None):
        pytest.fail("a frame was sent")


def unplug():
    raise can.CanOperationError("unplugged")


@pytest.fixture
def messages():
    return list(can.CanutilsLogReader(sample("can").file))


@pytest.fixture
def adapters(monkeypatch):
    """By channel. Opening one leaves the options that it was opened with in its place."""
    plugged = {}

    def open_bus(channel, interface, **options):
        if channel not in plugged:
            raise can.CanInitializationError("no such device")
        adapter, plugged[channel] = plugged[channel], options
        return adapter

    monkeypatch.setattr(can, "Bus", open_bus)
    monkeypatch.setattr(can_interfaces, "LOST_SECONDS", 0.3)
    return plugged


def test_a_virtual_bus_gives_the_verdicts_of_the_log_and_hears_nothing_back(messages):
    known, stop = sample("can"), Event()
    with can.Bus("car", "virtual", preserve_timestamps=True) as car:
        recording = open_buses(["body=virtual:car"], stop)
        chunks = recording.chunks()
        assert next(chunks).is_empty()
        for message in messages:
            car.send(message)

        def until_all_are_heard():
            heard = 0
            for chunk in chunks:
                assert set(chunk["bus"]) <= {"body"}
                yield chunk
                if (heard := heard + len(chunk)) == len(messages):
                    stop.set()

        recording.format = replace(recording.format, read=lambda _: until_all_are_heard())
        assert_frame_equal(detect(known.detector, [recording]).verdicts, known.outcome.verdicts)
        assert car.recv(0) is None


def test_the_other_buses_go_on_when_one_is_lost(adapters, messages):
    stop, warnings = Event(), []
    adapters["a"] = Adapter([can.Message(is_error_frame=True)], unplug)
    adapters["b"] = Adapter(messages, lambda: stop.set() if warnings else time.sleep(0.01))
    recording = open_buses(["vector:a", "pcan:b"], stop)
    summary = detect(sample("can").detector, [recording], warn=warnings.append).summary
    assert (summary.records, summary.unreadable) == (len(messages) + 1, 1)
    assert warnings == ["The bus a was lost (unplugged), and is no longer watched."]
    assert adapters == {"a": {"listen_only": True}, "b": {"state": can.BusState.PASSIVE}}


def test_an_overrun_or_a_passive_state_does_not_end_a_bus(adapters, messages):
    class Troubled(Adapter):
        troubles = iter(["overrun", "bus passive"] * 3)

        def _recv_internal(self, timeout):
            if trouble := next(self.troubles, None):
                raise can.CanOperationError(trouble)
            return super()._recv_internal(timeout)

    stop = Event()
    adapters["a"] = Troubled(messages, stop.set)
    summary = detect(sample("can").detector, [open_buses(["pcan:a"], stop)]).summary
    assert (summary.records, summary.unreadable) == (len(messages) + 6, 6)
    assert summary.problems[1].endswith("a could not be read (bus passive)")
    assert not any("lost" in warning for warning in summary.warnings)


def test_a_serial_adapter_goes_on_after_garbled_lines(monkeypatch):
    monkeypatch.setenv("CAN_CONFIG", '{"sleep_after_open": 0}')
    adapter, port = os.openpty()
    chunks = open_buses([f"slcan:{os.ttyname(port)}"], stop := Event(), ["250000"]).chunks()
    next(chunks)
    assert b"S5\r" in os.read(adapter, 100)  # slcan's command for 250 kbit/s
    heard = []
    for line in b"t1231AA\r", b"t12\r", b"tZZZ1AA\r", b"t1\xff\r", b"t1241BB\r":
        os.write(adapter, line)
        heard.append(next(filter(len, chunks)))
    stop.set()
    assert all(chunk.is_empty() for chunk in chunks)
    records = pl.concat(heard)
    assert records["problem"].is_null().to_list() == [True, False, False, False, True]
    assert records["id"][[0, -1]].to_list() == [0x123, 0x124]


def test_each_bus_can_have_its_own_bit_rate(adapters):
    stop = Event()
    adapters |= {name: Adapter([], stop.set) for name in "abc"}
    list(open_buses(["vector:a", "body=vector:b", "c"], stop, ["body=125000", "500000"]).chunks())
    assert [adapters[name].get("bitrate") for name in "abc"] == [500_000, 125_000, None]
    for bitrate, cause in ("fast", "is no bit rate"), ("x=1", "is no bit"), ("c=1", "ip link"):
        with pytest.raises(SettingsError, match=cause):
            open_buses(["c"], stop, [bitrate])


def test_losing_the_last_bus_ends_in_a_summary_and_an_error(adapters, messages, capsys):
    from roadsentry.cli.detecting import detect

    adapters["a"] = Adapter(messages, unplug)
    with pytest.raises(DataError, match="Every bus was lost"):
        detect(str(sample("can").bundle), can=["a"])
    printed = capsys.readouterr()
    assert f"{len(messages):,} records read" in printed.err
    assert '"status": "closed"' in printed.out


@pytest.mark.parametrize(
    ("interfaces", "error", "cause"),
    [
        (["nonsense:0"], SettingsError, "The drivers are"),
        (["x=a", "x=b"], SettingsError, "the same bus"),
        (["absent"], DataError, "cannot be opened"),
    ],
)
def test_a_wrong_interface_is_explained(adapters, interfaces, error, cause):
    with pytest.raises(error, match=cause):
        next(open_buses(interfaces, Event()).chunks())
