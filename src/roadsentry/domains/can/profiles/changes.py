"""What differs between two profiles of a vehicle, in plain words."""

from collections.abc import Iterator

from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile
from roadsentry.domains.can.traffic import name_of
from roadsentry.domains.changes import added_and_removed, differ, first_names


def vehicle_changes(old: list[BusProfile], new: list[BusProfile]) -> Iterator[str]:
    before, after = ({bus.name: bus for bus in side} for side in (old, new))
    if len(before) == len(after) == 1:
        yield from _of_bus(old[0], new[0])
        return
    yield from added_and_removed("buses", before, after)
    for name in sorted(before.keys() & after.keys()):
        yield from (f"On {name}: {change}" for change in _of_bus(before[name], after[name]))


def _of_bus(old: BusProfile, new: BusProfile) -> Iterator[str]:
    before, after = (
        {name_of(key): row for row, key in enumerate(bus.messages["key"].tolist())}
        for bus in (old, new)
    )
    yield from added_and_removed("ids", before, after)
    varying = []
    for name in sorted(before.keys() & after.keys()):
        was, now = old.messages[before[name]], new.messages[after[name]]
        timings = old.timing[SECONDS, before[name]], new.timing[SECONDS, after[name]]
        first, second = (1000 * timing["period"] for timing in timings)
        periodic = old.timed and new.timed and all(timing["jitter"] for timing in timings)
        if periodic and differ(first, second):
            yield f"{name} is sent every {second:.3g} ms, where it was every {first:.3g} ms"
        if was["length"] != now["length"]:
            yield f"{name} has {now['length']} bytes, where it had {was['length']}"
        was, now = old.words[was["first_word"]], new.words[now["first_word"]]
        for part, key in ("counter", "counter_mask"), ("checksum", "sum_kind"):
            if bool(was[key]) != bool(now[key]):
                yield f"{name} has {'gained a' if now[key] else 'lost its'} {part}"
        if was["still_bits"] & ~now["still_bits"]:
            varying.append(name)
    if varying:
        yield f"Constant bits now change, as any other drive may show too: {first_names(varying)}"
