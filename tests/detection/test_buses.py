import time
from threading import Event

import can
import pytest
from polars.testing import assert_frame_equal

from roadsentry.detection.buses import open_buses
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

        recording.chunks = until_all_are_heard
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
