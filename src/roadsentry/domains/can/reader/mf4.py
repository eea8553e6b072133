"""ASAM's MDF 4 with the raw bus in it, through asammdf.

Data, remote and error frames stand in channel groups of their own, often apart for each bus.
"""

import gc
import heapq
import io
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.can.reader.frames import ID_BITS, Payloads, from_arrays
from roadsentry.reading.recordings import Recording

CHUNK_FRAMES, SMALLEST_CHUNK = 50_000, 1000
# The names of ASAM's standard for bus logging.
_DATA, _ERROR, _REMOTE = _KINDS = "CAN_DataFrame", "CAN_ErrorFrame", "CAN_RemoteFrame"
_NEEDED = {_DATA: ("ID", "DataLength", "DataBytes"), _ERROR: (), _REMOTE: ("ID",)}

logging.getLogger("asammdf").disabled = True  # it has a handler of its own


def frames(recording: Recording) -> Iterator[pl.DataFrame]:
    # asammdf mends an unfinished file as it opens it, so it gets a copy.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "log.mf4")
        with recording.source.open() as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        with _open(copy) as log:
            kinds = dict(enumerate(map(_kind, log.groups)))
            groups = {group: kind for group, kind in kinds.items() if kind}
            counts = {group: log.groups[group].channel_group.cycles_nr for group in groups}
            # A group's chunks go by its share of the frames, so that hundreds of groups fit too.
            share = CHUNK_FRAMES / max(sum(counts.values()), 1)
            yield from _merged(
                [_chunks(log, group, groups[group], int(share * counts[group])) for group in groups]
            )


def _open(path: Path) -> Any:
    """asammdf prints tracebacks for a damaged file, the last as its object is collected."""
    from asammdf import MDF

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            return MDF(path)
        except Exception as error:
            cause = str(error)
        gc.collect()
    raise ValueError(cause)


def _kind(group: Any) -> str | None:
    from asammdf.blocks.v4_constants import BUS_TYPE_CAN, FLAG_CG_BUS_EVENT

    block = group.channel_group
    names = {channel.name for channel in group.channels}
    is_can = block.acq_source is not None and block.acq_source.bus_type == BUS_TYPE_CAN
    if not (is_can and block.flags & FLAG_CG_BUS_EVENT and block.cycles_nr):
        return None
    return next((kind for kind in _KINDS if kind in names), None)


def _chunks(log: Any, group: int, kind: str, size: int) -> Iterator[pl.DataFrame]:
    """A frame's `turn` is its group's latest time so far, so that the group keeps its order."""
    start = log.header.start_time.timestamp()
    latest = -np.inf
    done = 0
    while done < log.groups[group].channel_group.cycles_nr:
        try:
            count = max(size, SMALLEST_CHUNK)
            signal = log.get(kind, group, record_offset=done, record_count=count)
            if not len(signal):
                raise ValueError("it has fewer frames than it states")
        except Exception:
            if size <= SMALLEST_CHUNK:
                raise
            size = SMALLEST_CHUNK  # to get what lies before the damage
            continue
        done += len(signal)
        times = signal.timestamps.astype(np.float64) + start
        turns = np.fmax(np.fmax.accumulate(times), latest)
        latest = turns[-1]
        yield _frames(signal.samples, times, kind).with_columns(turn=turns, group=group)


def _frames(samples: np.ndarray, times: np.ndarray, kind: str) -> pl.DataFrame:
    fields = {name.removeprefix(f"{kind}."): samples[name] for name in samples.dtype.names or ()}
    if missing := [name for name in _NEEDED[kind] if name not in fields]:
        raise ValueError(f"its {kind} has no {missing[0]}")

    def field(name: str, absent: int) -> np.ndarray:
        return fields[name].astype(np.int64) if name in fields else np.full(len(times), absent)

    payloads = np.ascontiguousarray(fields.get("DataBytes", np.empty((len(times), 0), np.uint8)))
    payloads = payloads.view(np.uint8).reshape(len(times), -1)[:, :64]
    return from_arrays(
        times=times,
        buses=field("BusChannel", -1),
        ids=field("ID", 0) & ID_BITS,
        extended=field("IDE", 1) > 0,
        remote=field("RTR", 0) > 0 if kind == _ERROR else np.full(len(times), kind == _REMOTE),
        error=np.full(len(times), kind == _ERROR),
        payloads=Payloads(payloads, field("DataLength", 0).clip(0, payloads.shape[1])),
    )


def _merged(groups: list[Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """Chunks are taken by their first turns, and no later frame can come before such a turn."""

    def place(chunk: pl.DataFrame) -> tuple[float, int]:
        return chunk["turn"][0], chunk["group"][0]

    def in_turn(chunks: list[pl.DataFrame]) -> pl.DataFrame:
        joined = pl.concat(chunks)
        return joined.sort("turn", "group", maintain_order=True) if len(groups) > 1 else joined

    held: list[pl.DataFrame] = []
    added = 0
    try:
        for chunk in heapq.merge(*groups, key=place):
            if added >= CHUNK_FRAMES:
                turn, group = place(chunk)
                waiting = in_turn(held)
                is_tie = (waiting["turn"] == turn) & (waiting["group"] <= group)
                ready = int(((waiting["turn"] < turn) | is_tie).sum())
                yield waiting[:ready]
                held = [waiting[ready:]]
                added = 0
            held.append(chunk)
            added += len(chunk)
    except Exception:
        if held:
            yield in_turn(held)
        raise
    if held:
        yield in_turn(held)
