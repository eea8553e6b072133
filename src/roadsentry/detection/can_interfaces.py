"""CAN interfaces, through python-can. Nothing here sends."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from threading import Event
from typing import Any

import can
import polars as pl
from can.interfaces.slcan import slcanBus

from roadsentry.detection.prefetching import TICK_SECONDS, Prefetcher
from roadsentry.domains.can.reader.frames import from_messages
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.recordings import Format, Recording

FRAMES_AHEAD = 200_000  # 20 seconds of a full bus of 1 Mbit/s
FRAMES_AT_ONCE = 10_000
LOST_SECONDS = 3.0  # of nothing but errors, after which an adapter is gone
RETRY_SECONDS = 0.0005  # about one frame on a busy bus
# Where python-can can keep the controller from even acknowledging frames, this is how.
LISTEN_ONLY: dict[str, dict[str, Any]] = {
    "kvaser": {"driver_mode": False},
    "nixnet": {"listen_only": True},
    "pcan": {"state": can.BusState.PASSIVE},
    "slcan": {"listen_only": True},
    "systec": {"state": can.BusState.PASSIVE},
    "vector": {"listen_only": True},
    "socketcan": {"fd": True},  # its mode is set with `ip link`; this lets CAN FD frames in
}


class Fault(can.Message):
    """Stands for whatever a driver failed to read."""

    def __init__(self, problem: str) -> None:
        super().__init__()
        self.problem = problem


def open_buses(interfaces: Sequence[str], stop: Event, bitrates: Sequence[str] = ()) -> Recording:
    """One recording of `interfaces`, each `[BUS=][DRIVER:]CHANNEL`, at `bitrates`: `[BUS=]RATE`.

    It opens them when it is read, and ends when `stop` is set or every one is lost. While
    they are quiet, it yields empty chunks.
    """
    wires = {name: (driver, channel) for name, driver, channel in map(_parse, interfaces)}
    if len(wires) < len(interfaces):
        raise SettingsError("Two --can options name the same bus. Give each its own: BUS=CHANNEL.")
    rates = _parse_bitrates(bitrates, {name: driver for name, (driver, _) in wires.items()})

    def read(recording: Recording) -> Iterator[pl.DataFrame]:
        with ExitStack() as stack:
            buses = {
                name: stack.enter_context(_open(driver, channel, rates.get(name)))
                for name, (driver, channel) in wires.items()
            }
            listeners = (_listen(name, bus, stop, recording) for name, bus in buses.items())
            prefetcher = Prefetcher(*listeners, room=FRAMES_AHEAD)
            stack.callback(prefetcher.close, 2 * TICK_SECONDS)
            count = 0
            while not prefetcher.ended:
                messages = prefetcher.take(FRAMES_AT_ONCE)
                yield _records(messages, first_line=count + 1)
                count += len(messages)
        if not stop.is_set():
            raise DataError("Every bus was lost. Check the adapter and its cable, and start again.")

    return Recording(", ".join(wires), "can", Format("python-can", lambda _: False, read), [])


def _parse(interface: str) -> tuple[str, str, str]:
    name, _, wire = interface.rpartition("=")
    driver, channel = wire.split(":", 1) if ":" in wire else ("socketcan", wire)
    if driver not in can.VALID_INTERFACES or not channel:
        raise SettingsError(
            f"--can {interface} names no interface. Write it as can0, pcan:PCAN_USBBUS1 or "
            f"BUS=DRIVER:CHANNEL. The drivers are {', '.join(sorted(can.VALID_INTERFACES))}."
        )
    return name or channel, driver, channel


def _parse_bitrates(bitrates: Sequence[str], drivers: dict[str, str]) -> dict[str, int]:
    """A rate without a bus's name is for every bus that is given no other."""
    rates: dict[str, int] = {}
    settable = [name for name, driver in drivers.items() if driver != "socketcan"]
    for bitrate in sorted(bitrates, key=lambda bitrate: "=" in bitrate):
        name, _, rate = bitrate.rpartition("=")
        if not rate.isdecimal() or not int(rate) or (name and name not in drivers):
            raise SettingsError(
                f"--bitrate {bitrate} is no bit rate of a bus. Write it as 500000 or BUS=250000, "
                f"where BUS is one of {', '.join(drivers)}."
            )
        if not (buses := [bus for bus in settable if name in ("", bus)]):
            raise SettingsError(
                f"--bitrate {bitrate} is for SocketCAN, whose rate no program sets. Leave it out, "
                f"and use `ip link set CHANNEL type can bitrate {rate} listen-only on`."
            )
        rates |= dict.fromkeys(buses, int(rate))
    return rates


def _open(driver: str, channel: str, bitrate: int | None) -> can.BusABC:
    logging.getLogger("can.bus").setLevel(logging.ERROR)  # it warns of each bus that did not open
    logging.getLogger("can").addHandler(logging.NullHandler())  # or its drivers print warnings
    options = dict(LISTEN_ONLY.get(driver, {}))
    if bitrate:
        options["bitrate"] = bitrate
    try:
        return can.Bus(channel, driver, **options)
    except Exception as error:  # each driver has errors of its own
        raise DataError(
            f"The {driver} interface {channel} cannot be opened ({error}). Check its name, that "
            "it is up, and that its driver is installed."
        ) from error


def _listen(name: str, bus: can.BusABC, stop: Event, recording: Recording) -> Iterator[can.Message]:
    """Drivers raise alike for a garbled line, an overrun and a pulled plug. Only the last lasts."""
    faults: list[can.Message] = []
    failing_since = 0.0
    while not stop.is_set():
        try:
            message = bus.recv(TICK_SECONDS)
        except (can.CanError, OSError, ValueError, LookupError) as error:
            if not faults:
                failing_since = time.monotonic()
            if time.monotonic() - failing_since > LOST_SECONDS:
                recording.warn(f"The bus {name} was lost ({error}), and is no longer watched.")
                return
            if isinstance(error.__cause__, UnicodeDecodeError) and isinstance(bus, slcanBus):
                bus.flush()  # or it would try the same bytes again
            faults.append(Fault(f"{name} could not be read ({error})"))
            time.sleep(RETRY_SECONDS)
            continue
        for received in faults if message is None else (*faults, message):
            received.channel = name
            yield received
        faults.clear()


def _records(messages: list[can.Message], first_line: int) -> pl.DataFrame:
    records = from_messages(messages, first_line)
    faults = {
        row: message.problem for row, message in enumerate(messages) if isinstance(message, Fault)
    }
    if faults:
        return records.with_columns(records["problem"].scatter(list(faults), list(faults.values())))
    return records
