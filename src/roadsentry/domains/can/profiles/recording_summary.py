"""What is said of a recording as a whole: its counts, what went unwatched, and whether it fits."""

from collections.abc import Collection, Iterator

import numpy as np

from roadsentry.domains.can.frame_arrays import name_of
from roadsentry.domains.can.profiles.channels import Channel
from roadsentry.domains.can.profiles.watch import BusWatch

IDS_LISTED = 5
LEAST_FRAMES = 500  # before a bus is called unlike the one that was learned
RECURRING = 10  # frames that make an id a message of the vehicle's, and not a fuzzer's shot
QUICK_SECONDS = 0.25  # an id that comes this often is missed within those frames


def notes(channels: Collection[Channel]) -> Iterator[str]:
    for where, watch in _watches(channels):
        counts = {
            "Frames of ids that training did not hold": watch.bus["unknown_frames"],
            "Frames of diagnostics and network services": watch.protocols.frames,
            "Times that an id fell silent as it did in training": watch.bus["usual_stops"],
        }
        yield from (f"{what}{where}: {count:,}" for what, count in counts.items() if count)
        messages = watch.profile.messages
        absent = messages["key"][(messages["steady"] > 0) & (watch.senders["heard"] == 0)].tolist()
        if absent:
            ids = ", ".join(map(name_of, absent[:IDS_LISTED]))
            more = f" and {len(absent) - IDS_LISTED} more" if len(absent) > IDS_LISTED else ""
            yield f"Periodic ids of training that never came{where}: {ids}{more}"


def unwatched(channels: Collection[Channel]) -> dict[str, float]:
    """Return what could not be watched and why, with its share of the frames or of the time."""
    counts = {
        f"frames, on {channel.name or 'a nameless bus'}, which is no bus of training": (
            channel.unwatched
        )
        for channel in channels
        if not channel.watch
    }
    times = {}
    for where, watch in _watches(channels):
        bus = watch.bus
        counts |= {
            f"frames{where}, whose times are missing or step back": bus["odd_times"],
            f"frames{where} for their timing, as their times come in batches": bus["coarse_frames"],
            f"payloads{where}, while units woke or stopped": bus["unsettled_frames"],
        }
        if bus["missing_seconds"] and bus["timed"]:
            gaps = f"time{where}, in which the bus was silent or the logger missed it"
            times[gaps] = float(1 - bus["clock"] / (bus["clock"] + bus["missing_seconds"]))
    frames = sum(channel.frames for channel in channels)
    return times | {what: int(count) / frames for what, count in counts.items() if count}


def mismatch(watch: BusWatch) -> str | None:
    """Say why a bus is not the one that was learned, if it is not.

    Another vehicle lacks the learned ids and has its own. An attack adds ids, but the others go on.
    """
    frames = watch.bus["frames"]
    heard, usual = watch.senders["heard"], watch.senders["usual_frames"]
    is_steady = watch.profile.messages["steady"] > 0
    is_quick = is_steady & (watch.tables.timings["interval"] < QUICK_SECONDS)
    is_as_learned = (usual * 4 > heard) & (usual >= min(frames // LEAST_FRAMES, RECURRING))
    present = np.count_nonzero(is_quick & is_as_learned)
    if present * 2 >= is_quick.sum() or frames < LEAST_FRAMES:
        return None
    if not present and watch.protocols.frames * 2 > frames:
        return "it holds little but diagnostics, as an OBD port behind a gateway does"
    foreign = np.count_nonzero(watch.tables.unknown["heard"] >= RECURRING)
    foreign += np.count_nonzero((heard >= RECURRING) & ~is_as_learned)
    if foreign < 3:
        return None
    return (
        f"only {present} of the {is_quick.sum()} periodic ids of training are sent as they were "
        f"then, and {foreign} other ids recur: this looks like another vehicle or another bus"
    )


def _watches(channels: Collection[Channel]) -> Iterator[tuple[str, BusWatch]]:
    """Yield each watch, after the words that name its bus where there are several."""
    for channel in channels:
        if channel.watch:
            yield (f" on {channel.name}" if len(channels) > 1 else ""), channel.watch
