"""What a user is told has changed between two profiles of a vehicle."""

from collections.abc import Iterator

from roadsentry.domains.can.frame_arrays import name_of
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile
from roadsentry.domains.changes import added_and_removed, differ, first_names


def vehicle_changes(old: list[BusProfile], new: list[BusProfile]) -> Iterator[str]:
    before = {bus.name: bus for bus in old}
    after = {bus.name: bus for bus in new}
    if len(before) == len(after) == 1:
        yield from _bus_changes(old[0], new[0])
        return
    yield from added_and_removed("buses", before, after)
    for name in sorted(before.keys() & after.keys()):
        yield from (f"On {name}: {change}" for change in _bus_changes(before[name], after[name]))


def _bus_changes(old: BusProfile, new: BusProfile) -> Iterator[str]:
    before, after = _numbers_by_id(old), _numbers_by_id(new)
    yield from added_and_removed("ids", before, after)
    varying = []
    for name in sorted(before.keys() & after.keys()):
        was, now = old.timing[SECONDS, before[name]], new.timing[SECONDS, after[name]]
        was_ms, now_ms = 1000 * was["period"], 1000 * now["period"]
        is_periodic = old.timed and new.timed and was["jitter"] and now["jitter"]
        if is_periodic and differ(was_ms, now_ms):
            yield f"{name} is sent every {now_ms:.3g} ms, where it was every {was_ms:.3g} ms"

        was, now = old.messages[before[name]], new.messages[after[name]]
        if was["length"] != now["length"]:
            yield f"{name} has {now['length']} bytes, where it had {was['length']}"

        was, now = old.words[was["first_word"]], new.words[now["first_word"]]
        for what, field in ("counter", "counter_mask"), ("checksum", "sum_kind"):
            if bool(was[field]) != bool(now[field]):
                yield f"{name} has {'gained a' if now[field] else 'lost its'} {what}"
        if was["still_bits"] & ~now["still_bits"]:
            varying.append(name)
    if varying:
        yield f"Constant bits now change, as any other drive may show too: {first_names(varying)}"


def _numbers_by_id(bus: BusProfile) -> dict[str, int]:
    return {name_of(key): number for number, key in enumerate(bus.messages["key"].tolist())}
