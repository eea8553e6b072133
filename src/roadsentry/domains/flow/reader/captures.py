"""Captures of packets, as the flows that NFStream makes of them, in the order in which they end."""

import io
import os
import select
import signal
import subprocess
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import IO, Any

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.domains.flow.reader import packet_labels
from roadsentry.domains.flow.reader.links import MOST_OPEN, PCAP_HEADER, STEP_MS, Relay
from roadsentry.errors import DataError
from roadsentry.reading.packets import DAMAGE, is_capture, read_packets
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

# In seconds, as NetFlow exporters are commonly set. Their sum bounds the delay of an alert.
TIMEOUTS = {"idle_timeout": 15, "active_timeout": 60}
METER = f"{ASIDE}meter"
# The few packets that the capture's start or end, or a time-out, has left of a TCP connection.
PARTIAL, PARTIAL_PACKETS = f"{ASIDE}partial", 20
CHUNK_BYTES = 1 << 19
LIVE_SECONDS = 0.1  # the longest that a live source's flows wait for others

_PROGRAM = str(Path(__file__).with_name("meter.py"))
_SIDES = ("src2dst", "dst2src")
_FEATURES = [
    *("dst_port", "protocol", "bidirectional_duration_ms"),
    *(f"{side}_{count}" for side in _SIDES for count in ("packets", "bytes", "duration_ms")),
    *(
        f"{side}_{statistic}_{of}"
        for side in _SIDES
        for of in ("ps", "piat_ms")
        for statistic in ("min", "mean", "stddev", "max")
    ),
    *(
        f"{side}_{flag}_packets"
        for side in _SIDES
        for flag in ("syn", "ack", "psh", "rst", "fin", "urg")
    ),
]
_IDENTIFIERS = ("src_ip", "src_port", "dst_ip", "vlan_id")
_SCHEMA = pl.Schema(
    dict.fromkeys(["src_mac", "dst_mac", *_IDENTIFIERS], pl.String)
    | dict.fromkeys(_FEATURES, pl.Float32)
)


def meter_settings(description: str) -> dict[str, int]:
    """The time-outs in a record's `METER`."""
    numbers = [int(word) for word in description.split() if word.isdigit()]
    return dict(zip(TIMEOUTS, numbers, strict=True))


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    labeller = packet_labels.find(recording, lambda numbers: _flows(recording, numbers))
    for flows in _flows(recording):
        yield flows.with_columns(label=labeller.labels(flows)) if labeller else flows
    if labeller:
        labeller.finish()


def _flows(recording: Recording, only: Mapping[int, Any] | None = None) -> Iterator[pl.DataFrame]:
    """Of all packets, with warnings. Or `only` of those with the given numbers."""
    idle, active = (recording.options.meter.get(key, usual) for key, usual in TIMEOUTS.items())
    meter = f"NFStream {_version(recording)} with time-outs of {idle} s idle and {active} s active"
    relay, errors, metered = Relay(idle, active), list[BaseException](), 0

    def feed(pipe: IO[bytes]) -> None:
        try:
            with suppress(BrokenPipeError), pipe:
                pipe.write(PCAP_HEADER)
                stream = io.BufferedReader(_Pieces(_pieces(recording.source), pipe.flush), 1 << 16)
                packets = enumerate(read_packets(stream), 1)
                relay.run((p for p in packets if p[0] in only) if only else packets, pipe.write)
        except BaseException as error:
            errors.append(error)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="roadsentry-")))
        (folder / "-").touch()
        process = subprocess.Popen(
            [sys.executable, "-P", _PROGRAM, str(idle), str(active), *_SCHEMA],
            bufsize=1 << 16,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stack.enter_context((folder / "log").open("wb")),
            cwd=folder,
            start_new_session=True,  # so that after Ctrl-C it still ends its open flows
        )
        assert process.stdout
        stack.enter_context(process.stdout)
        stack.callback(_stop, process)
        (feeder := Thread(target=feed, args=[process.stdin], daemon=True)).start()
        for text in _lines(process.stdout.fileno(), recording.source.live):
            if len(flows := _records(text, meter)):
                counts = flows.select(pl.col("src2dst_packets", "dst2src_packets").cast(int).sum())
                metered += sum(counts.row(0))
                yield flows
        if process.wait():
            cause = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise DataError(
                f"NFStream failed near packet {relay.read:,} of {recording.name} ({cause}). "
                "Install its pinned version, or cut the capture there."
            )
        feeder.join()
    if not only:
        _report(recording, relay, relay.passed - metered, errors)


def _version(recording: Recording) -> str:
    try:
        return metadata.version("nfstream")
    except metadata.PackageNotFoundError as error:
        raise DataError(
            f"{recording.name} is a capture, and it takes NFStream to make flows of it. "
            "Install it with `pip install nfstream`."
        ) from error


def _pieces(source: Source) -> Iterator[bytes]:
    """A file's are small, since a packed one that is cut short loses the whole of its last."""
    if source.live:
        yield from source.pieces()
        return
    with source.open() as stream:
        yield from iter(lambda: stream.read(1 << 16), b"")


class _Pieces(io.RawIOBase):
    """Pieces as a file, which calls `before_waiting` each time that it needs another."""

    def __init__(self, pieces: Iterator[bytes], before_waiting: Callable[[], None]) -> None:
        self.pieces, self.before_waiting, self.piece = pieces, before_waiting, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self.piece.readinto(buffer)):
            self.before_waiting()
            if (piece := next(self.pieces, None)) is None:
                break
            self.piece = io.BytesIO(piece)
        return count


def _lines(pipe: int, live: bool) -> Iterator[bytes]:
    """Whole lines, many at once."""
    text, due = bytearray(), 0.0
    while piece := os.read(pipe, CHUNK_BYTES):
        due = due if text else time.monotonic() + LIVE_SECONDS
        text += piece
        if len(piece) < 1 << 14:
            time.sleep(0.002)  # rather than wake for each line
        wait = max(due - time.monotonic(), 0)
        if len(text) > CHUNK_BYTES or (
            live and not (wait and select.select([pipe], [], [], wait)[0])
        ):
            end = text.rfind(b"\n") + 1
            yield bytes(text[:end])
            del text[:end]
    yield bytes(text[: text.rfind(b"\n") + 1])


def _records(text: bytes, meter: str) -> pl.DataFrame:
    number, start = (
        pl.col(name).str.replace_all(":", "", literal=True).str.to_integer(base=16)
        for name in ("src_mac", "dst_mac")
    )
    rows = pl.read_csv(text, has_header=False, schema=_SCHEMA) if text else _SCHEMA.to_frame()
    ended = pl.sum_horizontal(pl.col(r"^.*_(fin|rst)_packets$")) > 0
    whole = ended & (pl.col("src2dst_syn_packets") > 0)
    few = pl.col("src2dst_packets") + pl.col("dst2src_packets") <= PARTIAL_PACKETS
    return rows.filter(number > 0).select(
        number.alias("line"),
        *(pl.lit(None, pl.String).alias(name) for name in ("problem", "label")),
        (start / 1000).alias("time"),
        *(pl.col(name).alias(ASIDE + name) for name in _IDENTIFIERS),
        pl.lit(meter).alias(METER),
        ((pl.col("protocol") == 6) & ~whole & few).alias(PARTIAL),
        *_FEATURES,
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The meter has a child of its own, in its group."""
    if process.poll() != 0:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _report(recording: Recording, relay: Relay, refused: int, errors: list[BaseException]) -> None:
    name, left_out = recording.name, relay.left_out + Counter(malformed=refused)
    kinds = listed(f"{kind} ({count:,})" for kind, count in left_out.most_common())
    for error in errors:
        # An archive that is cut short says so with its cause.
        if not isinstance(error.__cause__ or error, (*DAMAGE, EOFError, zlib.error)):
            raise error
        cause = error.__cause__ or error
        if not relay.passed:
            raise DataError(f"{name} is cut short or damaged ({cause}). Capture it again.")
        recording.warn(
            f"{name} is damaged after packet {relay.read:,} ({cause}). The rest was not read."
        )
    if relay.read and left_out.total() == relay.read:
        raise DataError(
            f"No packet of {name} makes a flow: {kinds}. Give a capture of IP traffic or SocketCAN."
        )
    if left_out:
        recording.warn(
            f"{left_out.total():,} of the {relay.read:,} packets of {name} make no flow, and are "
            f"not watched: {kinds}."
        )
    if relay.steps:
        recording.warn(
            f"The clock of {name} jumps by a day or steps back by {STEP_MS / 1000:g} s or more "
            f"(times: {relay.steps:,}). All flows end there."
        )
    if relay.floods:
        recording.warn(
            f"{name} has over {MOST_OPEN:,} flows at once (times: {relay.floods:,}). All flows end "
            "there, so that memory stays bounded."
        )


CAPTURE = Format(
    "pcap", lambda source: is_capture(source.head), _read, label_files=packet_labels.file_names
)
