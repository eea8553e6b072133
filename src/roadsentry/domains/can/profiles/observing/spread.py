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
    """Count a suspect frame against its `target`, which is a sender or an unknown id."""
    pause = bus.clock - spread.clock
    if spread.ids > bus.many_ids and pause > bus.memory:  # that attack is over
        spread.ids = spread.hits = 0.0
    kept = math.exp(-pause / bus.spread_memory)
    kept_of_target = math.exp((target.hit_at - bus.clock) / bus.spread_memory)
    if spread.ids * kept < 1 / bus.many_ids:
        spread.since = bus.time
    spread.ids = max(spread.ids * kept + 1 - kept_of_target, 1.0)
    spread.hits, spread.clock = spread.hits * kept + weight, bus.clock
    target.hits, target.hit_at = target.hits * kept_of_target + weight, bus.clock


@inlined
def is_fuzzed(tables: Tables) -> bool:
    """Whether many unknown ids are coming at present, as a fuzzer sends them."""
    bus, spread = tables.bus[0], tables.spreads[UNKNOWN_SPREAD]
    return spread.ids > bus.many_ids and bus.clock - spread.clock < bus.memory


@inlined
def is_one_of_many(tables: Tables, hits: float, is_known: bool) -> bool:
    """Whether an id with so many recent hits is lost among the others that are hit."""
    bus = tables.bus[0]
    spread = tables.spreads[KNOWN_SPREAD if is_known else UNKNOWN_SPREAD]
    is_replayed = is_known and spread.ids > bus.together and bus.clock - spread.clock < bus.memory
    others = max(spread.hits - hits, 0.0) / max(spread.ids - 1, 1.0)
    return (is_replayed or is_fuzzed(tables)) and hits <= bus.standing_out * (others + 1)
