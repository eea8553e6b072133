"""The small compiled pass that pours observations into each check's leaky bucket.

A check has a bucket for each owner, which is an id or the whole bus, and fires when one overflows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.identity import unknown_id_place
from roadsentry.domains.can.profiles.observing.observations import CONDITIONS, ENDED, SCATTERED
from roadsentry.domains.can.profiles.observing.state import Record
from roadsentry.domains.can.profiles.tables import record

BACKING, WEAK, STRONG = range(3)
MOST_BACKERS = 4
WHOLE_BUS = 0  # the owner that stands for it

# A `Check` as numbers. `bounds` is the condition whose excuse lapses when it fires.
CHECK = record(
    ("backed_by", "i8", MOST_BACKERS),
    integers="observes strength per_bus by_frames only_if notice_if strong_if excused_by"
    " yields_to counts_frames blames_frame bounds",
    floats="leak each lasts hold hint",
)
BUCKET = record(
    integers="key frame first_frame strength"
    " holding"  # the observation at which the check last passed its hint, or -1
    " backer",  # one more than the column of the check that has made this evidence strong
    floats="level peak clock since first_time hold next_report"
    " pace",  # the longest of the recent waits between two observations
)
FIRING = record(
    integers="check strong backer"
    " observation backing",  # the places of its observation, and of its backer's or -1
    floats="since level limit hold"
    " gap",  # the mean between the id's frames, since the report before
)
CLOCK = record(
    ("discounts", "f8", CONDITIONS),
    integers="observation fired",  # the place of the present observation; the firings so far
    floats="time now quiet report hold_factor longest_hold pace_leak",
)


class CheckState(NamedTuple):
    """The table of checks as numbers, and the buckets of one stream of observations.

    `limits` has a column for each check. It has a row for the bus and its unknown ids, and then
    one for each known id. `buckets` and `lapsed` have those rows too, and then one for each unknown
    id. `lapsed` says until when each excuse does not hold. `by_kind` lists the columns of the
    checks that take each kind of observation.
    """

    checks: np.ndarray
    by_kind: np.ndarray
    limits: np.ndarray
    clock: np.ndarray
    buckets: np.ndarray
    lapsed: np.ndarray


@compiled
def _apply_checks(
    state: CheckState, observations: np.ndarray, features: np.ndarray, firings: np.ndarray
) -> int:
    """Flag the evidence in `features`, list what fired in `firings`, and return how many did."""
    clock = state.clock[0]
    clock.fired = 0
    for index in range(len(observations)):
        observation = observations[index]
        waited = abs(observation.time - clock.time)
        clock.now += waited if waited < 1e6 else 1e6
        clock.time, clock.observation = observation.time, index
        for place in range(state.by_kind.shape[1]):
            column = state.by_kind[observation.kind, place]
            if column < 0:
                break
            if not state.checks[column].only_if & ~observation.conditions:
                _apply_check(state, column, observation, features, firings)
    return clock.fired


@inlined
def _apply_check(
    state: CheckState, column: int, observation: Record, features: np.ndarray, firings: np.ndarray
) -> None:
    check, clock = state.checks[column], state.clock[0]
    owner = _owner_of(state, observation)
    amount = check.each if check.each else observation.amount
    amount *= _weight(state, check, observation, owner)
    if not amount:
        return
    owner = WHOLE_BUS if check.per_bus else owner
    bucket = state.buckets[owner, column]
    limit = state.limits[owner if owner < len(state.limits) else WHOLE_BUS, column]
    _leak(clock, bucket, check, observation, limit)
    _pour(bucket, check, amount, limit)
    if check.blames_frame and check.strength < STRONG and observation.number >= 0:
        features[observation.row, F.WEAK_CHECK] = 1.0
    if amount < 0 or (check.lasts and abs(observation.time - bucket.since) < check.lasts):
        return
    bucket.peak = max(bucket.peak, bucket.level)
    if bucket.level <= min(limit, check.hint):
        return
    bucket.holding = clock.observation
    backing = _find_backer(state, check, bucket, owner, observation)
    strength = _strength(check, bucket, observation, limit)
    if strength == BACKING or _yields(state, check, owner):
        return
    if check.bounds >= 0:
        state.lapsed[owner, check.bounds] = clock.now + 2 * clock.quiet
    if strength == STRONG and check.blames_frame:
        features[observation.row, F.FAILED_CHECK] = 1.0
    if _take_turn_to_report(state, column, bucket, observation, strength):
        firing = _fire(clock, check, bucket, observation, firings)
        firing.check, firing.strong = column, strength == STRONG
        firing.limit, firing.backing = limit, backing


@inlined
def _owner_of(state: CheckState, observation: Record) -> int:
    if observation.number < 0 and observation.key >= 0:
        return len(state.limits) + unknown_id_place(observation.key)
    return observation.number + 1


@inlined
def _weight(state: CheckState, check: Record, observation: Record, owner: int) -> float:
    """Return the share of an observation that counts, which is 1 unless it is excused."""
    clock = state.clock[0]
    excuses = observation.conditions & check.excused_by
    weight = 1.0
    condition = 0
    while excuses:
        lapsed_until = max(state.lapsed[owner, condition], state.lapsed[WHOLE_BUS, condition])
        if excuses & 1 and lapsed_until <= clock.now:
            weight = min(weight, clock.discounts[condition] * check.counts_frames)
        excuses >>= 1
        condition += 1
    return weight


@inlined
def _leak(clock: Record, bucket: Record, check: Record, observation: Record, limit: float) -> None:
    """Let a bucket leak up to this observation.

    Evidence begins anew in an empty bucket, and after a pause that has ended an incident.
    """
    waited = clock.now - bucket.clock
    if check.leak == np.inf:
        bucket.level = 0.0
        is_new = observation.since != bucket.since
    else:
        has_ended = bucket.level > limit and waited > max(bucket.hold, clock.quiet)
        frames_between = max(observation.frame - bucket.frame - 1, 0)
        bucket.level -= check.leak * (frames_between if check.by_frames else waited)
        is_new = bucket.level <= 0 or has_ended
    if is_new or not (check.per_bus or bucket.key == observation.key):
        bucket.level = waited = bucket.pace = 0.0
        bucket.since = bucket.first_time = observation.since
        bucket.first_frame = observation.frame - observation.frames
        bucket.backer = 0
    bucket.pace = max(waited, bucket.pace - waited * clock.pace_leak)
    bucket.key, bucket.frame, bucket.clock = observation.key, observation.frame, clock.now
    bucket.holding = -1


@inlined
def _pour(bucket: Record, check: Record, amount: float, limit: float) -> None:
    """A bucket that leaks has a brim, so that it empties soon after a long attack."""
    bucket.level = max(bucket.level + amount, 0.0)
    if check.leak < np.inf:
        bucket.level = min(bucket.level, 2 * limit + 1)


@inlined
def _find_backer(
    state: CheckState, check: Record, bucket: Record, owner: int, observation: Record
) -> int:
    """Return the observation of a check that backs this one up on the same frame, or -1."""
    for place in range(MOST_BACKERS):
        if check.backed_by[place] < 0:
            break
        other = state.buckets[owner, check.backed_by[place]]
        if other.frame == observation.frame and other.holding >= 0:
            bucket.backer = check.backed_by[place] + 1
            return other.holding
    return -1


@inlined
def _strength(check: Record, bucket: Record, observation: Record, limit: float) -> int:
    is_over = bucket.level > limit
    is_strong_alone = check.strength == STRONG or observation.conditions & check.strong_if != 0
    if bucket.backer or (is_over and is_strong_alone):
        return STRONG
    return check.strength if is_over and not check.notice_if & ~observation.conditions else BACKING


@inlined
def _yields(state: CheckState, check: Record, owner: int) -> bool:
    """Whether the check that this one yields to holds at the present observation."""
    if check.yields_to < 0:
        return False
    return state.buckets[owner, check.yields_to].holding == state.clock[0].observation


@inlined
def _take_turn_to_report(
    state: CheckState, column: int, bucket: Record, observation: Record, strength: int
) -> bool:
    """Evidence that goes on is reported now and then. That on many ids shares the bus's turn."""
    clock = state.clock[0]
    reporter = state.buckets[WHOLE_BUS, column] if observation.conditions & SCATTERED else bucket
    has_ended = observation.conditions & ENDED != 0 and not state.checks[column].per_bus
    if not (strength > reporter.strength or has_ended or clock.now >= reporter.next_report):
        return False
    reporter.next_report, reporter.strength = clock.now + clock.report, strength
    return True


@inlined
def _fire(
    clock: Record, check: Record, bucket: Record, observation: Record, firings: np.ndarray
) -> Record:
    """Write the next firing from a bucket, and return it for the caller to add to."""
    longest_pause = clock.hold_factor * bucket.pace + clock.quiet
    bucket.hold = max(min(longest_pause, clock.longest_hold), check.hold)
    firing = firings[clock.fired]
    clock.fired += 1
    firing.observation = clock.observation
    firing.backer = bucket.backer - 1
    firing.since, firing.level, firing.hold = bucket.since, bucket.level, bucket.hold
    frames = 0 if check.per_bus else observation.frame - bucket.first_frame
    firing.gap = abs(observation.time - bucket.first_time) / frames if frames > 0 else np.inf
    bucket.first_frame, bucket.first_time = observation.frame, observation.time
    return firing


def _compile(sources: int) -> Callable[..., int]:
    """The pass closes over `sources`, so that Numba's cache notices an edit to any of them."""

    @cached
    def apply_checks(
        state: CheckState, observations: np.ndarray, features: np.ndarray, firings: np.ndarray
    ) -> int:
        return _apply_checks(state, observations, features, firings) if sources else 0

    return apply_checks


apply_checks = _compile(digest())
