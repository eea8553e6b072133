"""VeReMi Extension's 19 misbehaviours, with the default parameters of its simulator, F2MD.

Four slips of that simulator give attacks away and are left out: offsets and speeds that are always
positive, stale beacons that start as zeros, ghosts whose speed is their acceleration, and the
pseudonym 1 that all ghosts share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from roadsentry.domains.v2x.beacons import ACCELERATION, HEADING, POSITION, VELOCITY
from roadsentry.domains.v2x.injector.traffic import Vehicle

TOP_SPEED = 40.0  # m/s on each axis, for made-up values
TOP_ACCELERATION = 2.0
POSITION_OFFSET = 70.0
SPEED_OFFSET = 7.0
STOP_CHANCE = 0.05  # at each beacon
STALE_BEACONS = 60
PSEUDONYMS = 100  # that a vehicle owns; it then uses them again
FRESH_INTERVALS = 1.1  # a target that has been silent for longer is given up
CAR = np.array([4.5, 1.8])  # length and width in metres
GHOST_GAP = np.array([5.0, 2.0])


@dataclass(frozen=True)
class Sent:
    """What a vehicle transmits. Beacons before `onset` are honest."""

    times: np.ndarray
    claims: np.ndarray
    origins: np.ndarray  # the beacon of the honest track that each was made from
    aliases: np.ndarray  # 0 for the vehicle's own pseudonym
    onset: int = 0


Misbehaviour = Callable[[Vehicle, Sent, Generator], Sent]


def misbehave(kind: str, vehicle: Vehicle, rng: Generator) -> Sent:
    track = vehicle.track
    rows = np.arange(len(track.times))
    sent = Sent(track.times, track.claims.copy(), rows, np.zeros_like(rows))
    for step in STEPS[kind]:
        sent = step(vehicle, sent, rng)
    return sent


def _jitter(rng: Generator, size: int | tuple[int, ...] = ()) -> np.ndarray:
    return rng.uniform(0.45, 1.55, size)


def _offsets(rng: Generator, count: int) -> np.ndarray:
    return _jitter(rng, (count, 2)) * rng.choice([-1, 1], (count, 2))


def _anywhere(vehicle: Vehicle, rng: Generator, count: int) -> np.ndarray:
    return rng.uniform(vehicle.area[0], vehicle.area[1], (count, 2))


def _within(limit: float, rng: Generator, count: int) -> np.ndarray:
    return rng.uniform(-limit, limit, (count, 2))


def _falsify(
    field: slice,
    draw: Callable[[Vehicle, Generator, int], np.ndarray],
    *,
    once: bool = False,
    added: bool = False,
) -> Misbehaviour:
    """Replace a field, or add to it, with values drawn for each beacon or once for all."""

    def step(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
        values = draw(vehicle, rng, 1 if once else len(sent.times))
        sent.claims[:, field] = values + (sent.claims[:, field] if added else 0)
        return sent

    return step


def _stop(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
    onset = min(rng.geometric(STOP_CHANCE * float(_jitter(rng))), len(sent.times) // 2)
    sent.claims[onset:] = sent.claims[onset - 1]
    sent.claims[onset:, VELOCITY] = sent.claims[onset:, ACCELERATION] = 0
    return replace(sent, onset=onset)


def _delay(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
    delay = min(int(STALE_BEACONS * _jitter(rng)), len(sent.times) // 2)
    sent.claims[delay:] = vehicle.track.claims[:-delay]
    return replace(sent, onset=delay)


def _repeat(vehicle: Vehicle, sent: Sent, factor: int) -> Sent:
    origins = np.repeat(sent.origins, factor)
    turns = np.arange(len(origins)) % factor
    # An uneven track must not be overtaken by its own repeats.
    room = np.minimum(np.diff(sent.times, append=np.inf), vehicle.interval)[origins]
    times = sent.times[origins] + room * turns / factor
    return Sent(times, sent.claims[origins], origins, sent.aliases[origins])


def _flood(*factors: int) -> Misbehaviour:
    return lambda vehicle, sent, rng: _repeat(vehicle, sent, rng.choice(factors))


def _first_hearing(vehicle: Vehicle, sent: Sent) -> int:
    """The first beacon that can be a copy. Until it has heard another, a vehicle stays honest."""
    return int(np.searchsorted(sent.times, vehicle.heard.times.min(initial=np.inf), "right"))


def _honest_before(sent: Sent, onset: int) -> Sent:
    """Drop the repeats before `onset`, which leaves only the honest track's beacons there."""
    kept = (np.diff(sent.origins, prepend=-1) > 0) | (np.arange(len(sent.times)) >= onset)
    return Sent(
        sent.times[kept],
        sent.claims[kept],
        sent.origins[kept],
        sent.aliases[kept],
        onset=int(kept[:onset].sum()),
    )


def _disrupt(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
    onset = _first_hearing(vehicle, sent)
    sent.claims[onset:] = vehicle.heard.claims[vehicle.heard.stored(sent.times[onset:], rng)]
    return _honest_before(sent, onset)


def _targets(vehicle: Vehicle, sent: Sent, onset: int, spell: int, rng: Generator) -> np.ndarray:
    """For each beacon from `onset`, the heard one that it copies.

    That is the target's newest. The nearest neighbour replaces a target that falls silent, and
    after `spell` copies comes one random stored beacon.
    """
    heard, times = vehicle.heard, sent.times[onset:]
    rows = heard.stored(times, rng)
    starts = np.searchsorted(heard.times, times - FRESH_INTERVALS * vehicle.interval)
    ends = np.searchsorted(heard.times, times)
    target, copies = -1, 0
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if copies == spell or start == end:
            target, copies = -1, 0
            continue
        fresh = heard.senders[start:end]
        if target not in fresh:
            apart = heard.positions[start:end] - sent.claims[onset + i, POSITION]
            target = fresh[np.hypot(*apart.T).argmin()]
        rows[i] = start + np.flatnonzero(fresh == target)[-1]
        copies += 1
    return rows


def _replay(*, sybil: bool) -> Misbehaviour:
    def step(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
        onset = _first_hearing(vehicle, sent)
        spell = rng.choice([2, 6])
        copied = vehicle.heard[_targets(vehicle, sent, onset, spell, rng)]
        sent.claims[onset:] = copied.claims
        if sybil:
            changes = np.cumsum(np.diff(copied.senders, prepend=-1) != 0)
            sent.aliases[onset:] = 1 + changes % PSEUDONYMS
        return replace(sent, onset=onset)

    return step


def _ghosts(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
    """After each honest beacon, one from each ghost. They trail a neighbour in two columns."""
    count = rng.choice([1, 5])
    sent = _repeat(vehicle, sent, count + 1)
    start = _first_hearing(vehicle, sent)
    anchors = vehicle.heard.claims[_targets(vehicle, sent, start, len(sent.times), rng)]
    turns = np.arange(len(sent.times)) % (count + 1)
    ghosts = turns[start:] > 0
    rows, claims = start + np.flatnonzero(ghosts), anchors[ghosts]

    gap = GHOST_GAP * _jitter(rng, 2)
    places = np.column_stack([(turns[rows] + 1) // 2, (turns[rows] + 1) % 2])
    behind, aside = (places * (CAR + gap) + gap * _within(0.1, rng, len(rows))).T
    ahead = claims[:, HEADING]
    claims[:, POSITION] += aside[:, None] * ahead[:, ::-1] * [-1, 1] - behind[:, None] * ahead
    claims[:, VELOCITY] *= 1 + _within(0.05, rng, len(rows))
    sent.claims[rows], sent.aliases[rows] = claims, turns[rows]

    return _honest_before(sent, rows.min(initial=len(turns)))


def _new_pseudonyms(vehicle: Vehicle, sent: Sent, rng: Generator) -> Sent:
    sent.aliases[sent.onset :] = 1 + np.arange(len(sent.times) - sent.onset) % PSEUDONYMS
    return sent


def _speeds(vehicle: Vehicle, rng: Generator, count: int) -> np.ndarray:
    return _within(TOP_SPEED, rng, count)


def _speed_offsets(vehicle: Vehicle, rng: Generator, count: int) -> np.ndarray:
    return SPEED_OFFSET * _offsets(rng, count)


def _position_offsets(vehicle: Vehicle, rng: Generator, count: int) -> np.ndarray:
    return POSITION_OFFSET * _offsets(rng, count)


def _position_errors(vehicle: Vehicle, rng: Generator, count: int) -> np.ndarray:
    return _within(POSITION_OFFSET / 2, rng, count)


RANDOM_CONTENT = (
    _falsify(POSITION, _anywhere),
    _falsify(VELOCITY, _speeds),
    _falsify(ACCELERATION, lambda _, rng, count: _within(TOP_ACCELERATION, rng, count)),
    _falsify(HEADING, lambda _, rng, count: _within(1.0, rng, count)),
)
STEPS: dict[str, tuple[Misbehaviour, ...]] = {
    "ConstPos": (_falsify(POSITION, _anywhere, once=True),),
    "ConstPosOffset": (_falsify(POSITION, _position_offsets, once=True, added=True),),
    "RandomPos": (_falsify(POSITION, _anywhere),),
    "RandomPosOffset": (_falsify(POSITION, _position_errors, added=True),),
    "ConstSpeed": (_falsify(VELOCITY, _speeds, once=True),),
    "ConstSpeedOffset": (_falsify(VELOCITY, _speed_offsets, once=True, added=True),),
    "RandomSpeed": (_falsify(VELOCITY, _speeds),),
    "RandomSpeedOffset": (_falsify(VELOCITY, _speed_offsets, added=True),),
    "EventualStop": (_stop,),
    "Disruptive": (_disrupt,),
    "DataReplay": (_replay(sybil=False),),
    "StaleMessages": (_delay,),
    "DoS": (_flood(2, 4),),
    "DoSRandom": (_flood(2, 4), *RANDOM_CONTENT),
    "DoSDisruptive": (_flood(2, 4), _disrupt),
    "GridSybil": (_ghosts,),
    "DataReplaySybil": (_replay(sybil=True),),
    "DoSRandomSybil": (_flood(2), *RANDOM_CONTENT, _new_pseudonyms),
    "DoSDisruptiveSybil": (_flood(2), _disrupt, _new_pseudonyms),
}
