"""Whether an attack has a victim, or is spread over many ids, as fuzzing and a replay are."""

import math

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import (
    KNOWN_SPREAD,
    UNKNOWN_SPREAD,
    Record,
    Tables,
)


@compiled
def note_hit(bus: Record, spread: Record, target: Record, weight: float) -> None:
    """`target` is the sender or the unknown id that has had a suspect frame."""
    pause = bus.clock - spread.clock
    if spread.ids > bus.many_ids and pause > bus.memory:  # that attack is over
        spread.ids = spread.hits = 0.0
    kept = math.exp(-pause / bus.spread_memory)
    own = math.exp((target.hit_at - bus.clock) / bus.spread_memory)
    if spread.ids * kept < 1 / bus.many_ids:
        spread.since = bus.time
    spread.ids = max(spread.ids * kept + 1 - own, 1.0)
    spread.hits, spread.clock = spread.hits * kept + weight, bus.clock
    target.hits, target.hit_at = target.hits * own + weight, bus.clock


@inlined
def is_fuzzed(on: Tables) -> bool:
    bus, spread = on.bus[0], on.spreads[UNKNOWN_SPREAD]
    return spread.ids > bus.many_ids and bus.clock - spread.clock < bus.memory


@inlined
def is_one_of_many(on: Tables, hits: float, is_known: bool) -> bool:
    """Whether an id with so many recent hits is lost among the others that are hit."""
    bus = on.bus[0]
    spread = on.spreads[KNOWN_SPREAD if is_known else UNKNOWN_SPREAD]
    is_replayed = is_known and spread.ids > bus.together and bus.clock - spread.clock < bus.memory
    others = max(spread.hits - hits, 0.0) / max(spread.ids - 1, 1.0)
    return (is_replayed or is_fuzzed(on)) and hits <= bus.standing_out * (others + 1)
