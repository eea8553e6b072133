"""The simulated sample: cars that cross a small town, three in ten of them misbehaving."""

from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from roadsentry.domains.v2x.beacons import CLAIMS
from roadsentry.domains.v2x.classes import MISBEHAVIOURS
from roadsentry.domains.v2x.injector.injection import attack
from roadsentry.domains.v2x.noise import add_noise
from roadsentry.domains.v2x.reader import flat
from roadsentry.reading.recordings import NORMAL

# The streets of both directions, in metres. Uneven blocks keep a shifted route off the grid.
STREETS = np.array([100.0, 260.0, 400.0, 590.0, 740.0, 910.0])
COMPASS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
LANE_OFFSET = 1.6  # metres to the right of the centre line
BLOCKS_PER_TRIP = 3
VEHICLES = 500  # at scale 1
SECONDS_BETWEEN_DEPARTURES = 1.2
TRIP_SECONDS = (30, 54)
ACCELERATION, BRAKING, CORNER_SPEED = 2.6, 3.0, 6.0
RED_LIGHT_CHANCE = 0.35


def simulate(folder: Path, seed: int, scale: float) -> None:
    rng = np.random.default_rng(seed)
    honest = honest_traffic(max(round(VEHICLES * scale), 1), rng)
    beacons = attack(honest, cycle(MISBEHAVIOURS), rng)
    flat.write(beacons.with_columns(pl.col(CLAIMS).round(6)), folder / "simulated-town.csv")


def honest_traffic(count: int, rng: Generator) -> pl.DataFrame:
    """The beacons of `count` vehicles. Each drives by itself, and none reacts to another."""
    corners = _routes(count, rng)
    distances, speeds = _drive(corners, rng)
    end = _milestones(corners)[:, -1:] - 3
    distances = np.minimum(distances, end)
    ahead, behind = _along(corners, distances + 3), _along(corners, distances - 3)
    headings = (ahead - behind) / np.linalg.norm(ahead - behind, axis=2, keepdims=True)
    positions = (ahead + behind) / 2 + LANE_OFFSET * headings[..., ::-1] * [1, -1]
    gains = np.diff(speeds, prepend=speeds[:, :1])
    states = np.dstack(
        [positions, headings * speeds[..., None], headings * gains[..., None], headings]
    )

    driving = np.arange(TRIP_SECONDS[1]) < rng.integers(*TRIP_SECONDS, (count, 1))
    vehicles, seconds = np.nonzero(driving & (distances < end))
    departures = rng.uniform(0, count * SECONDS_BETWEEN_DEPARTURES, count)
    claims = add_noise(states[vehicles, seconds], vehicles, rng)
    beacons = pl.from_numpy(claims, CLAIMS, orient="row").with_columns(
        line=pl.lit(0, pl.Int64),
        problem=pl.lit(None, pl.String),
        label=pl.lit(NORMAL),
        time=(departures[vehicles] + seconds).round(6),
        sender=pl.Series(vehicles + 1).cast(pl.String),
        pseudonym=pl.Series(rng.integers(10**9, 10**10, count)[vehicles]).cast(pl.String),
    )
    return beacons.sort("time", maintain_order=True)


def _routes(count: int, rng: Generator) -> np.ndarray:
    """For each vehicle, the junctions that it passes. It never turns back or leaves the town."""
    junction: np.ndarray = rng.integers(len(STREETS), size=(count, 2))
    junctions = [junction]
    direction = rng.integers(4, size=count)
    for _ in range(BLOCKS_PER_TRIP):
        choices: np.ndarray = (direction[:, None] + [0, 1, -1]) % 4
        reached = junction[:, None] + COMPASS[choices]
        inside = ((reached >= 0) & (reached < len(STREETS))).all(axis=2)
        appeal = rng.uniform(0.1, [2, 1, 1], (count, 3))  # going straight on is likeliest
        picked = np.arange(count), np.where(inside, appeal, 0).argmax(axis=1)
        junction, direction = reached[picked], choices[picked]
        junctions.append(junction)
    return STREETS[np.stack(junctions, axis=1)]


def _milestones(corners: np.ndarray) -> np.ndarray:
    """How far along its route each junction lies."""
    return np.abs(np.diff(corners, axis=1, prepend=corners[:, :1])).sum(axis=2).cumsum(axis=1)


def _along(corners: np.ndarray, distances: np.ndarray) -> np.ndarray:
    milestones = _milestones(corners)
    shares = (distances[..., None] - milestones[:, None, :-1]) / np.diff(milestones)[:, None]
    return corners[:, :1] + shares.clip(0, 1) @ np.diff(corners, axis=1)


def _drive(corners: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each vehicle's distance and speed in each second. It slows for corners and red lights."""
    count = len(corners)
    junctions = _milestones(corners)[:, 1:-1]
    turns = (np.abs(corners[:, 2:] - corners[:, :-2]) > 0).all(axis=2)
    stop_lines = junctions - rng.uniform(6, 50, junctions.shape)
    waits = rng.integers(3, 12, junctions.shape) * (rng.random(junctions.shape) < RED_LIGHT_CHANCE)
    limit = rng.uniform(11, 16, count)
    distance = rng.uniform(3, 30, count)
    speed = np.where(rng.random(count) < 0.6, limit, 0.0)
    distances, speeds = [], []
    for _ in range(TRIP_SECONDS[1]):
        to_corner = np.where(turns & (junctions > distance[:, None]), junctions, np.inf).min(axis=1)
        to_line = np.where(waits > 0, stop_lines, np.inf).min(axis=1) - distance
        safe = np.minimum(
            _stopping_speed(to_corner - distance) + CORNER_SPEED, _stopping_speed(to_line)
        )
        wanted = np.minimum(speed + ACCELERATION, limit) - rng.uniform(0, 0.6, count)
        speed = np.minimum(wanted, safe).clip(0)
        distance = distance + speed
        waits -= stop_lines - distance[:, None] < 0.5
        distances.append(distance)
        speeds.append(speed)
    return np.column_stack(distances), np.column_stack(speeds)


def _stopping_speed(room: np.ndarray) -> np.ndarray:
    """The fastest that a car may drive for one more second, and still halt within `room`."""
    return np.sqrt(BRAKING**2 + 2 * BRAKING * room.clip(0)) - BRAKING
