"""The small pass that holds observations against the table of checks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.identity import slot_of
from roadsentry.domains.can.profiles.observing.observations import CONDITIONS, ENDED, SCATTERED
from roadsentry.domains.can.profiles.observing.state import Record
from roadsentry.domains.can.profiles.tables import record

BACKING, WEAK, STRONG = range(3)
MOST_BACKERS = 4

# A row of the table, as numbers. `bounds` is the condition whose excuse lapses when it fires.
RULE = record(
    ("backed_by", "i8", MOST_BACKERS),
    integers="observes strength per_bus by_frames only_if notice_if strong_if excused_by"
    " yields_to counts_frames blames_frame bounds",
    floats="leak each lasts hold hint",
)
# `pace` is the longest of the recent waits between two observations. `holding` is the one at which
# the check last passed its hint, and `backer` the check that has made this evidence strong.
BUCKET = record(
    integers="key frame first_frame holding backer strength",
    floats="level peak clock since first_time pace hold next_report",
)
# `seen` and `backing` index the observations. `gap` is the mean between the id's frames,
# since the report before.
FIRING = record(integers="check strong seen backer backing", floats="since level limit hold gap")
CLOCK = record(
    ("discounts", "f8", CONDITIONS),
    integers="fired",
    floats="time now quiet report hold_factor longest_hold pace_leak",
)


class Buckets(NamedTuple):
    """`limits` has a row for the bus and its unknown ids, and then one for each known id.

    `buckets` and `lapsed` have those rows too, and then the unknown ids' own. `lapsed` says until
    when each excuse does not hold. `by_kind` lists the checks of each kind of observation.
    """

    rules: np.ndarray
    by_kind: np.ndarray
    limits: np.ndarray
    clock: np.ndarray
    buckets: np.ndarray
    lapsed: np.ndarray


@compiled
def _apply(on: Buckets, observations: np.ndarray, features: np.ndarray, out: np.ndarray) -> int:
    """Mark the evidence in `features`, list in `out` what fired, and return how many did."""
    clock = on.clock[0]
    clock.fired = 0
    for index in range(len(observations)):
        seen = observations[index]
        waited = abs(seen.time - clock.time)
        clock.now += waited if waited < 1e6 else 1e6
        clock.time = seen.time
        for place in range(on.by_kind.shape[1]):
            check = on.by_kind[seen.kind, place]
            if check < 0:
                break
            if not on.rules[check].only_if & ~seen.conditions:
                _check(on, check, observations, index, features, out)
    return clock.fired


@inlined
def _check(
    on: Buckets,
    check: int,
    observations: np.ndarray,
    index: int,
    features: np.ndarray,
    out: np.ndarray,
) -> None:
    rule, seen, clock = on.rules[check], observations[index], on.clock[0]
    is_unknown = seen.number < 0 and seen.key >= 0
    owner = len(on.limits) + slot_of(seen.key) if is_unknown else seen.number + 1
    amount = (rule.each if rule.each else seen.amount) * _weight(on, rule, seen, owner)
    if not amount:
        return
    if rule.per_bus:
        owner = 0
    bucket, limit = on.buckets[owner, check], on.limits[0 if is_unknown else owner, check]
    _pour(clock, bucket, rule, seen, amount, limit)
    if rule.blames_frame and rule.strength < STRONG and seen.number >= 0:
        features[seen.row, F.WEAK_CHECK] = 1.0
    if amount < 0 or (rule.lasts and abs(seen.time - bucket.since) < rule.lasts):
        return
    bucket.peak = max(bucket.peak, bucket.level)
    if bucket.level <= min(limit, rule.hint):
        return
    bucket.holding = index
    backing = _find_backer(on, rule, bucket, owner, seen)
    strength = _strength(rule, bucket, seen, bucket.level > limit)
    if strength == BACKING:
        return
    if rule.yields_to >= 0 and on.buckets[owner, rule.yields_to].holding == index:
        return
    if rule.bounds >= 0:
        on.lapsed[owner, rule.bounds] = clock.now + 2 * clock.quiet
    if strength == STRONG and rule.blames_frame:
        features[seen.row, F.FAILED_CHECK] = 1.0
    # Evidence that goes on is reported now and then. That on many ids shares one turn.
    turn = on.buckets[0, check] if seen.conditions & SCATTERED else bucket
    is_news = strength > turn.strength or (seen.conditions & ENDED and not rule.per_bus)
    if is_news or clock.now >= turn.next_report:
        turn.next_report, turn.strength = clock.now + clock.report, strength
        expected = clock.hold_factor * bucket.pace + clock.quiet
        bucket.hold = max(min(expected, clock.longest_hold), rule.hold)
        fired = out[clock.fired]
        clock.fired += 1
        fired.check, fired.strong, fired.seen = check, strength == STRONG, index
        fired.backer, fired.backing = bucket.backer - 1, backing
        fired.since, fired.level, fired.limit = bucket.since, bucket.level, limit
        fired.hold = bucket.hold
        frames = 0 if rule.per_bus else seen.frame - bucket.first_frame
        fired.gap = abs(seen.time - bucket.first_time) / frames if frames > 0 else np.inf
        bucket.first_frame, bucket.first_time = seen.frame, seen.time


@inlined
def _weight(on: Buckets, rule: Record, seen: Record, owner: int) -> float:
    """1, or what is left of an observation that is excused."""
    excuses, weight, now = seen.conditions & rule.excused_by, 1.0, on.clock[0].now
    condition = 0
    while excuses:
        if excuses & 1 and max(on.lapsed[owner, condition], on.lapsed[0, condition]) <= now:
            weight = min(weight, on.clock[0].discounts[condition] * rule.counts_frames)
        excuses, condition = excuses >> 1, condition + 1
    return weight


@inlined
def _pour(
    clock: Record, bucket: Record, rule: Record, seen: Record, amount: float, limit: float
) -> None:
    """Evidence begins anew in an empty bucket, and after a pause that has ended an incident."""
    waited = clock.now - bucket.clock
    if rule.leak == np.inf:
        left, is_new = 0.0, seen.since != bucket.since
    else:
        drained = rule.leak * (max(seen.frame - bucket.frame - 1, 0) if rule.by_frames else waited)
        left = bucket.level - drained
        is_over = bucket.level > limit and waited > max(bucket.hold, clock.quiet)
        is_new = left <= 0 or is_over
    if is_new or not (rule.per_bus or bucket.key == seen.key):
        left = waited = bucket.pace = 0.0
        bucket.since = bucket.first_time = seen.since
        bucket.first_frame, bucket.backer = seen.frame - seen.frames, 0
    bucket.level = max(left + amount, 0.0)
    if rule.leak < np.inf:
        bucket.level = min(bucket.level, 2 * limit + 1)
    bucket.pace = max(waited, bucket.pace - waited * clock.pace_leak)
    bucket.key, bucket.frame, bucket.clock, bucket.holding = seen.key, seen.frame, clock.now, -1


@inlined
def _find_backer(on: Buckets, rule: Record, bucket: Record, owner: int, seen: Record) -> int:
    """The observation of a check that holds on the same frame, or -1."""
    for place in range(MOST_BACKERS):
        if rule.backed_by[place] < 0:
            break
        other = on.buckets[owner, rule.backed_by[place]]
        if other.frame == seen.frame and other.holding >= 0:
            bucket.backer = rule.backed_by[place] + 1
            return other.holding
    return -1


@inlined
def _strength(rule: Record, bucket: Record, seen: Record, is_over: bool) -> int:
    if bucket.backer or (is_over and (rule.strength == STRONG or seen.conditions & rule.strong_if)):
        return STRONG
    return rule.strength if is_over and not rule.notice_if & ~seen.conditions else BACKING


def _compile(sources: int) -> Callable[..., int]:
    @cached
    def apply(on: Buckets, observations: np.ndarray, features: np.ndarray, out: np.ndarray) -> int:
        return _apply(on, observations, features, out) if sources else 0

    return apply


apply = _compile(digest())
