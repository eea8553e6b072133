"""What differs between the profiles of two detectors, in plain words."""

from collections.abc import Iterable, Iterator
from functools import singledispatch

from roadsentry.domains.can.profile import VehicleProfile
from roadsentry.domains.can.tables import SECONDS, BusProfile
from roadsentry.domains.can.traffic import name_of
from roadsentry.domains.contract import Profile
from roadsentry.domains.flow.columns import listed
from roadsentry.domains.flow.profile import ColumnProfile
from roadsentry.domains.v2x.profiles import Plausibility

# Two drives of one vehicle give periods and speeds that differ by less than this share.
TOLERANCE = 0.15


def profile_changes(old: Profile, new: Profile) -> list[str]:
    if not isinstance(new, type(old)) and not isinstance(old, type(new)):
        return ["The two use different kinds of features, so their profiles cannot be compared."]
    return list(_changes(old, new))


@singledispatch
def _changes(old: Profile, new: Profile) -> Iterator[str]:
    return _came_and_went("features", old.names, new.names)


@_changes.register
def _of_vehicle(old: VehicleProfile, new: VehicleProfile) -> Iterator[str]:
    before, after = ({bus.name: bus for bus in side.buses} for side in (old, new))
    if len(before) == len(after) == 1:
        yield from _of_bus(old.buses[0], new.buses[0])
        return
    yield from _came_and_went("buses", before, after)
    for name in sorted(before.keys() & after.keys()):
        yield from (f"On {name}: {change}" for change in _of_bus(before[name], after[name]))


def _of_bus(old: BusProfile, new: BusProfile) -> Iterator[str]:
    before, after = (
        {name_of(key): row for row, key in enumerate(bus.messages["key"].tolist())}
        for bus in (old, new)
    )
    yield from _came_and_went("ids", before, after)
    woken = []
    for name in sorted(before.keys() & after.keys()):
        was, now = old.messages[before[name]], new.messages[after[name]]
        timings = old.timing[SECONDS, before[name]], new.timing[SECONDS, after[name]]
        first, second = (1000 * timing["period"] for timing in timings)
        periodic = old.timed and new.timed and all(timing["jitter"] for timing in timings)
        if periodic and _differ(first, second):
            yield f"{name} is sent every {second:.3g} ms, where it was every {first:.3g} ms"
        if was["length"] != now["length"]:
            yield f"{name} has {now['length']} bytes, where it had {was['length']}"
        was, now = old.words[was["first_word"]], new.words[now["first_word"]]
        for part, key in ("counter", "counter_mask"), ("checksum", "sum_kind"):
            if bool(was[key]) != bool(now[key]):
                yield f"{name} has {'gained a' if now[key] else 'lost its'} {part}"
        if was["still_bits"] & ~now["still_bits"]:
            woken.append(name)
    if woken:
        yield f"Constant bits now change, as any other drive may show too: {listed(woken)}"


@_changes.register
def _of_flows(old: ColumnProfile, new: ColumnProfile) -> Iterator[str]:
    yield from _came_and_went("columns", old.columns, new.columns)
    for name in sorted(set(old.columns) & set(new.columns)):
        if name in old.vocabularies or name in new.vocabularies:
            words = (side.vocabularies.get(name, []) for side in (old, new))
            yield from _came_and_went(f"values of {name}", *words)
            continue
        was, now = (side.usual[:, side.columns.index(name)] for side in (old, new))
        if not (was[0] <= now[1] <= was[2] and now[0] <= was[1] <= now[2]):
            yield f"{name} is usually {now[1]:g} in normal flows, where it was {was[1]:g}"


@_changes.register
def _of_roadside(old: Plausibility, new: Plausibility) -> Iterator[str]:
    if _differ(old.interval, new.interval):
        yield f"Beacons come every {new.interval:.3g} s, where it was every {old.interval:.3g} s"
    if _differ(old.top_speed, new.top_speed):
        yield f"The top speed is {new.top_speed:.3g} m/s, where it was {old.top_speed:.3g} m/s"


def _came_and_went(what: str, old: Iterable[str], new: Iterable[str]) -> Iterator[str]:
    before, after = set(old), set(new)
    if came := sorted(after - before):
        yield f"New {what}: {listed(came)}"
    if went := sorted(before - after):
        yield f"No longer among the {what}: {listed(went)}"


def _differ(first: float, second: float) -> bool:
    return abs(first - second) > TOLERANCE * max(first, second)
