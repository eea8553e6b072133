"""SUMO's floating-car output, read as the beacons that its vehicles would send.

    <timestep time="1.00">
        <vehicle id="veh0" x="5.1" y="-1.6" angle="90.00" speed="1.4"/>

The file holds exact states, so each vehicle gets what a real one has: a beacon each second at a
phase of its own, and sensor noise. Both are seeded, so a file always reads the same.
"""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from roadsentry.domains.v2x.beacons import CLAIMS, checked, claims_of
from roadsentry.domains.v2x.noise import add_noise
from roadsentry.domains.v2x.order import SOUND, in_time_order, refuse_steps_back
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import Block, Source

NUMBERS = ("time", "x", "y", "angle", "speed", "acceleration")


def recognises(source: Source) -> bool:
    return b"<fcd-export" in source.head


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    if re.search(rb'fcd-output\.geo value="true"', source.head):
        raise DataError(
            f"{source.name} gives longitudes and latitudes, and beacons need metres. "
            "Run SUMO again without --fcd-output.geo."
        )
    recording.warn(
        "This is simulated traffic. It is read as one honest beacon a second from each "
        "vehicle, with sensor noise added."
    )
    states = refuse_steps_back(_states(pl.concat(map(_elements, source.blocks()))), recording)
    beacons = pl.concat([_broadcast(states.filter(SOUND)), states.filter(~SOUND)])
    beacons = beacons.sort("line", "time", maintain_order=True)
    yield from in_time_order([beacons], [beacons["time"]], recording)


def _attribute(name: str) -> pl.Expr:
    return pl.col("text").str.extract(rf"""\s{name}\s*=\s*["']([^"']*)["']""").alias(name)


def _elements(block: Block) -> pl.DataFrame:
    text = pl.Series(block.text.decode(errors="replace").split("<")).to_frame("text")
    breaks = pl.col("text").str.count_matches("\n", literal=True)
    return (
        text.with_columns(line=block.first_line + breaks.cum_sum() - breaks)
        .filter(pl.col("text").str.contains(r"^(vehicle|timestep)\s"))
        .select(
            "line",
            _attribute("id"),
            *(_attribute(name).cast(pl.Float64, strict=False) for name in NUMBERS),
            step=pl.col("text").str.starts_with("timestep"),
        )
    )


def _states(elements: pl.DataFrame) -> pl.DataFrame:
    time, speed = pl.col("time"), pl.col("speed")
    # SUMO's angle runs clockwise from north.
    east, north = pl.col("angle").radians().sin(), pl.col("angle").radians().cos()
    gained = (speed.diff() / time.diff()).over("id")
    acceleration = pl.coalesce("acceleration", pl.when(gained.is_finite()).then(gained), 0.0)
    rows = (
        elements.with_columns(pl.when("step").then(time.fill_null(np.nan)).forward_fill())
        .filter(~pl.col("step"))
        .select(
            "line",
            "time",
            problem=None,
            label=pl.lit(NORMAL),
            sender="id",
            pseudonym="id",
            posx="x",
            posy="y",
            spdx=speed * east,
            spdy=speed * north,
            aclx=acceleration * east,
            acly=acceleration * north,
            hedx=east,
            hedy=north,
        )
    )
    return checked(rows)


def _broadcast(states: pl.DataFrame) -> pl.DataFrame:
    second = (pl.col("time") - pl.col("time").first().over("sender") + 1e-6).floor()
    states = states.filter(pl.struct("sender", second).is_first_distinct()).sort("sender", "time")
    vehicles = states["sender"].rle_id().to_numpy().astype(np.int64)
    rng = np.random.default_rng(0)
    claims = add_noise(claims_of(states), vehicles, rng)
    phases = rng.random(states["sender"].n_unique())[vehicles]
    return states.with_columns(
        pl.col("time") + phases, *pl.from_numpy(claims, CLAIMS, orient="row")
    )


SUMO = Format("sumo-fcd", recognises, read)
