"""CAN interfaces, through python-can. Nothing here sends."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from threading import Event
from typing import Any

import can
import polars as pl

from roadsentry.detection.inbox import TICK_SECONDS, Inbox
from roadsentry.domains.can.frames import from_messages
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.recordings import Format, Recording

FRAMES_AHEAD = 200_000  # 20 seconds of a full bus of 1 Mbit/s
FRAMES_AT_ONCE = 10_000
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


def open_buses(interfaces: Sequence[str], stop: Event) -> Recording:
    """One recording of all `interfaces`, each written `[BUS=][DRIVER:]CHANNEL`.

    It opens them when it is read, and ends when `stop` is set or every one is lost. While
    they are quiet, it yields empty chunks.
    """
    wires = {name: wire for name, *wire in map(_parse, interfaces)}
    if len(wires) < len(interfaces):
        raise SettingsError("Two --can options name the same bus. Give each its own: BUS=CHANNEL.")

    def read(recording: Recording) -> Iterator[pl.DataFrame]:
        with ExitStack() as stack:
            buses = {name: stack.enter_context(_open(*wire)) for name, wire in wires.items()}
            listeners = (_listen(name, bus, stop, recording) for name, bus in buses.items())
            inbox = Inbox(*listeners, room=FRAMES_AHEAD)
            stack.callback(inbox.close, 2 * TICK_SECONDS)
            heard = 0
            while not inbox.ended:
                messages = inbox.take(FRAMES_AT_ONCE)
                yield from_messages(messages, heard + 1)
                heard += len(messages)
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


def _open(driver: str, channel: str) -> can.BusABC:
    logging.getLogger("can.bus").setLevel(logging.ERROR)  # it warns of each bus that did not open
    try:
        return can.Bus(channel, driver, **LISTEN_ONLY.get(driver, {}))
    except Exception as error:  # each driver has errors of its own
        raise DataError(
            f"The {driver} interface {channel} cannot be opened ({error}). Check its name, that "
            "it is up, and that its driver is installed."
        ) from error


def _listen(name: str, bus: can.BusABC, stop: Event, recording: Recording) -> Iterator[can.Message]:
    try:
        while not stop.is_set():
            if (message := bus.recv(TICK_SECONDS)) is not None:
                message.channel = name
                yield message
    except (can.CanError, OSError, ValueError) as error:
        recording.warn(f"The bus {name} was lost ({error}), and is no longer watched.")
