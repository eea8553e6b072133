"""The compiled pass that puts each beacon through the checks of `checks.CHECKS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from roadsentry.domains.v2x.profiles.checks import AVERAGED, PEAKED, SCALES
from roadsentry.domains.v2x.profiles.compiling import SOURCES
from roadsentry.domains.v2x.profiles.memory import HashTable, entry_type, mix, recall
from roadsentry.domains.v2x.profiles.neighbours import add_to_ring, look_around
from roadsentry.domains.v2x.profiles.shift import LEAST_ON_MAP, ON_MAP, update_shares

TRACK = entry_type(
    *((name, "f8") for name in ("x", "y", "vx", "vy", "ax", "ay", "hx", "hy")),  # its last claim
    ("born", "f8"),
    ("appearance", "f8"),
    ("drift_x", "f8"),
    ("drift_y", "f8"),
    ("distance_on_map", "f8"),
    ("distance_off_map", "f8"),
    ("beacons", "i8"),
    ("pseudonym", "i8"),
    ("source", "i8"),  # the track that it copied last
    ("counted", "i8"),  # whether it has had its vote in `shift.SHARES`
    ("peaks", "f4", (PEAKED,)),
    ("means", "f4", (AVERAGED,)),
)
CONTENT = entry_type(("source", "i8"))
MEAN_BEACONS = 10  # the reach of a running mean, as long as the networks' window
WALKING_PACE = 1.0  # m/s. Below it, noise decides the direction of travel
ROUNDING = 0.01  # what a file with two decimals may be off by
CHECK_COUNT = len(SCALES)


class Beacons(NamedTuple):
    """Each array has a row for each beacon, in time order."""

    times: np.ndarray
    keys: np.ndarray  # hashes of what a track follows
    pseudonyms: np.ndarray  # hashes too
    claims: np.ndarray
    road_distances: np.ndarray


class ReceiverState(NamedTuple):
    tracks: HashTable
    contents: HashTable
    ring: np.ndarray
    heads: np.ndarray
    shares: np.ndarray
    readings: np.ndarray  # of one record: what each check measures of the present beacon
    values: np.ndarray  # the same bytes, by position


class HonestTraffic(NamedTuple):
    interval: float
    top_speed: float


def _compile(sources: int) -> Callable[..., int]:
    @njit(cache=True, nogil=True, error_model="numpy")
    def compute_features(
        start: int,
        beacons: Beacons,
        state: ReceiverState,
        honest: HonestTraffic,
        features: np.ndarray,
    ) -> int:
        """Fill `features` from row `start`, and return the row at which a memory had no room."""
        return _check_beacons(start, beacons, state, honest, features) if sources else 0

    return compute_features


compute_features = _compile(SOURCES)


@njit(nogil=True, inline="always")
def _check_beacons(
    start: int, beacons: Beacons, state: ReceiverState, honest: HonestTraffic, features: np.ndarray
) -> int:
    times, keys, pseudonyms, claims, road_distances = beacons
    tracks, track_room = state.tracks
    contents, content_room = state.contents
    ring, heads, values = state.ring, state.heads, state.values
    reading, shares = state.readings[0], state.shares[0]
    claim_bits = claims.view(np.int64)

    for i in range(start, len(times)):
        if not (track_room[0] and content_room[0]):
            return i
        now = times[i]
        claim = (claims[i, 0], claims[i, 1], claims[i, 2], claims[i, 3],
                 claims[i, 4], claims[i, 5], claims[i, 6], claims[i, 7])  # fmt: skip
        place, known = recall(tracks, track_room, keys[i], now)
        track = tracks[place]
        for k in range(CHECK_COUNT):
            values[k] = 0.0
        _check_alone(claim, reading)
        if known:
            _check_step(track, now, claim, honest.interval, reading)
            reading.new_pseudonym = track.pseudonym != pseudonyms[i]
        else:
            _begin_track(track, now)
        _move_track(track, now, claim, pseudonyms[i])
        reading.history = track.beacons

        place, heard = recall(contents, content_room, _digest(claim_bits, i), now)
        _check_content(contents[place], heard, track, reading)
        _check_neighbours(ring, heads, track, honest.interval, reading)
        reading.off_road, reading.off_lane = road_distances[i, 0], road_distances[i, 1]
        update_shares(shares, track, reading, honest.top_speed)
        _check_roads(shares, track, reading)

        _write_features(track, values, features, i)
        track.beacons += 1
    return len(times)


@njit(nogil=True, inline="always")
def _begin_track(track: Any, now: float) -> None:
    track.born = now
    track.beacons = track.source = track.counted = 0
    track.drift_x = track.drift_y = track.distance_on_map = track.distance_off_map = 0.0


@njit(nogil=True, inline="always")
def _move_track(track: Any, now: float, claim: tuple, pseudonym: int) -> None:
    track.x, track.y, track.vx, track.vy, track.ax, track.ay, track.hx, track.hy = claim
    track.time = now
    track.pseudonym = pseudonym


@njit(nogil=True, inline="always")
def _digest(claim_bits: np.ndarray, i: int) -> int:
    digest = 0
    for k in range(8):
        digest = mix(digest + claim_bits[i, k])
    return digest


@njit(nogil=True, inline="always")
def _length(x: float, y: float) -> float:
    return np.sqrt(x * x + y * y)


@njit(nogil=True, error_model="numpy")
def _degrees_between(x1: float, y1: float, x2: float, y2: float) -> float:
    """The angle from 0 to 180, to within five degrees, at a tenth of an arctangent's cost."""
    along, across = x1 * x2 + y1 * y2, abs(x1 * y2 - y1 * x2)
    acute = 90 * across / (abs(along) + across + 1e-12)
    return acute if along >= 0 else 180 - acute


@njit(nogil=True, error_model="numpy")
def _check_alone(claim: tuple, reading: Any) -> None:
    _, _, vx, vy, ax, ay, hx, hy = claim
    reading.speed, reading.acceleration = _length(vx, vy), _length(ax, ay)
    reading.at_rest = reading.speed == 0 and reading.acceleration == 0
    reading.heading_length = max(abs(_length(hx, hy) - 1) - ROUNDING, 0.0)
    if reading.speed > WALKING_PACE:
        reading.slip = _degrees_between(vx, vy, hx, hy)
        reading.sideways = max(abs(ax * vy - ay * vx) / reading.speed - 5 * ROUNDING, 0.0)


@njit(nogil=True, error_model="numpy")
def _check_step(track: Any, now: float, claim: tuple, interval: float, reading: Any) -> None:
    x, y, vx, vy, ax, ay, hx, hy = claim
    gap = max(now - track.time, 0.0)
    # Errors count for each second, and after lost beacons a vehicle has had time to manoeuvre.
    seconds = max(gap, 1.0)
    dx, dy, dvx, dvy = x - track.x, y - track.y, vx - track.vx, vy - track.vy
    miss_x = (dx - (vx - dvx / 2) * gap) / seconds**2
    miss_y = (dy - (vy - dvy / 2) * gap) / seconds**2
    weight = 1 / min(track.beacons, MEAN_BEACONS)
    track.drift_x += weight * (miss_x - track.drift_x)
    track.drift_y += weight * (miss_y - track.drift_y)

    # Rounded, since the jitter of a radio's timing differs between recordings and means nothing.
    reading.rate = np.rint(10 * interval / max(gap, interval / 100)) / 10
    reading.moved = _length(dx, dy) / seconds
    reading.position_error = _length(miss_x, miss_y)
    reading.drift = _length(track.drift_x, track.drift_y)
    reading.speed_change = _length(dvx, dvy) / seconds
    reading.speed_error = _length(dvx - ax * gap, dvy - ay * gap) / seconds**2
    reading.turn = _degrees_between(hx, hy, track.hx, track.hy) / seconds
    reading.same_position = dx == 0 and dy == 0
    reading.same_velocity = dvx == 0 and dvy == 0 and reading.speed > ROUNDING
    if reading.moved > 2 * WALKING_PACE:
        reading.course_error = _degrees_between(dx, dy, hx, hy) / seconds


@njit(nogil=True)
def _check_content(content: Any, heard: bool, track: Any, reading: Any) -> None:
    """Whoever first sent some content is its source."""
    if not heard:
        content.time, content.source = track.time, track.key
    elif content.source != track.key:
        reading.copied = True
        reading.copy_age = abs(track.time - content.time)
        reading.same_source = content.source == track.source
        track.source = content.source
    elif not reading.same_position:
        reading.own_replay = True
        reading.copy_age = abs(track.time - content.time)


@njit(nogil=True, inline="always")
def _check_neighbours(
    ring: np.ndarray, heads: np.ndarray, track: Any, interval: float, reading: Any
) -> None:
    look_around(ring, heads, track, 1.2 * interval, reading)
    add_to_ring(ring, heads, track)
    if not track.beacons:
        track.appearance = reading.overlap
    reading.appearance = track.appearance


@njit(nogil=True, error_model="numpy")
def _check_roads(shares: Any, track: Any, reading: Any) -> None:
    """An honest vehicle may take an unknown side street. A shifted one is never long on a lane."""
    if shares.on_map < LEAST_ON_MAP:  # the map is of another town
        reading.off_road = reading.off_lane = 0.0
    if reading.off_lane <= ON_MAP:
        track.distance_on_map += reading.moved
    else:
        track.distance_off_map += reading.moved
    reading.distance_on_map = track.distance_on_map
    reading.distance_off_map = track.distance_off_map
    distance = track.distance_on_map + track.distance_off_map
    reading.share_off_map = track.distance_off_map / (distance + 1)


@njit(nogil=True, inline="always")
def _write_features(track: Any, values: np.ndarray, features: np.ndarray, i: int) -> None:
    for k in range(CHECK_COUNT):
        features[i, k] = values[k] / (values[k] + SCALES[k])
    for k in range(PEAKED):
        track.peaks[k] = max(features[i, k], track.peaks[k] if track.beacons else 0.0)
        features[i, CHECK_COUNT + k] = track.peaks[k]
    # The second beacon starts the means afresh, since the first had nothing to be compared with.
    weight = np.float32(1 / min(max(track.beacons, 1), MEAN_BEACONS))
    for k in range(AVERAGED):
        mean = (1 - weight) * track.means[k] + weight * features[i, k]
        # A mean that fades for ever would reach the subnormal numbers, which are slow.
        track.means[k] = features[i, CHECK_COUNT + PEAKED + k] = mean if mean > 1e-6 else 0.0
