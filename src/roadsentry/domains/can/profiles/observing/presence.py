"""Which ids are there: units that stop, starve and wake."""

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.observations import (
    AS_IN_TRAINING,
    ENDED,
    KEY_OFF,
    LOSSY,
    OVERSTAYED,
    POWER_CHANGE,
    WAKING,
    Observed,
)
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe


@inlined
def hear(tables: Tables, number: int) -> None:
    """Note that a known id is there, and observe how long it was away."""
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    if tables.messages[number].steady:
        if bus.asleep:  # the clock has stood still, so no id seems to have been away
            bus.asleep = False
            bus.power_change_until = bus.clock + bus.settle
            observe(tables, Observed.POWER_CHANGE, -1)
        waited = bus.clock - sender.clock
        if sender.overdue or _is_overdue(bus, timing, waited):
            _resume(tables, number, waited)
        if sender.starved or waited > bus.late * timing.interval:
            _observe_starvation(tables, number, waited)
    elif tables.messages[number].longest_burst:
        _observe_burst(tables, number)
    sender.heard += 1
    sender.clock, sender.present_time = bus.clock, bus.time


@inlined
def power_conditions(bus: Record, sender: Record) -> int:
    conditions = WAKING if bus.clock < sender.woke_at + bus.settle else 0
    return conditions | (POWER_CHANGE if bus.clock < bus.power_change_until else 0)


@compiled
def sweep(tables: Tables) -> None:
    """Look over all steady ids, and observe those that are missing."""
    bus = tables.bus[0]
    bus.next_sweep = bus.clock + bus.sweep
    absent = _count_states(tables)
    bus.awake = absent < bus.key_off_share * (bus.steady + absent) and not bus.overdue
    if bus.awake:
        bus.stops = 0
    if bus.coarse:
        observe(tables, Observed.COARSE_TIMES, -1, bus.resolution).expected = bus.usual_resolution
    if not (bus.timed and (bus.overdue or absent)):
        return
    for number in range(len(tables.senders)):
        waited = bus.clock - tables.senders[number].clock
        if tables.messages[number].steady and waited > _silent_after(bus, tables.timings[number]):
            _observe_silence(tables, number, conditions=0)


@inlined
def _count_states(tables: Tables) -> int:
    """Count the steady ids in each state, and return how many have not come at all."""
    bus = tables.bus[0]
    bus.steady = bus.overdue = bus.starved = bus.irregular = bus.frozen = absent = 0
    for number in range(len(tables.senders)):
        sender, timing = tables.senders[number], tables.timings[number]
        if not tables.messages[number].steady:
            continue
        if not sender.heard:
            absent += 1
            continue
        if not sender.overdue and _is_overdue(bus, timing, bus.clock - sender.clock):
            _stop(tables, number)
        bus.steady += 1
        bus.overdue += sender.overdue
        if not sender.overdue:
            bus.starved += sender.starved > bus.least_starved
            bus.irregular += sender.irregular > 1
            bus.frozen += sender.frozen
    return absent


@compiled
def _silent_after(bus: Record, timing: Record) -> float:
    """Return the seconds without a frame after which an id counts as silent."""
    return max(bus.least_silence, (bus.missed_frames + 1) * timing.interval)


@compiled
def _is_overdue(bus: Record, timing: Record, waited: float) -> bool:
    return waited > bus.missed_frames * timing.interval + bus.sweep / 2 + bus.resolution


@compiled
def _stop(tables: Tables, number: int) -> None:
    bus, sender = tables.bus[0], tables.senders[number]
    sender.overdue = True
    since_last_stop = sender.clock - bus.stopped_at
    if _note_start_or_stop(tables, number) and since_last_stop > bus.confirm:
        bus.stops = bus.stops + 1 if since_last_stop < bus.key_off else 1
        bus.stopped_at = sender.clock


@compiled
def _resume(tables: Tables, number: int, waited: float) -> None:
    """A steady id is back, or is there at last. Only now is a short gap known to be short."""
    bus, sender = tables.bus[0], tables.senders[number]
    _note_start_or_stop(tables, number)
    if sender.heard and bus.timed:
        if waited > _silent_after(bus, tables.timings[number]) + bus.sweep:
            _observe_silence(tables, number, ENDED)
        else:
            observation = observe(tables, Observed.DROPOUT, number, 1.0, _loss_conditions(bus))
            observation.since, observation.observed = sender.present_time, waited
    sender.overdue = False
    sender.silence_conditions = 0
    sender.woke_at = bus.clock


@compiled
def _note_start_or_stop(tables: Tables, number: int) -> bool:
    """Count the ids that start or stop together, and return whether this one counts.

    Only quick ids do, since a slow one merely echoes what those showed before.
    """
    bus, sender = tables.bus[0], tables.senders[number]
    if bus.missed_frames * tables.timings[number].interval >= bus.settle:
        return False
    if bus.clock - bus.changed_at > bus.settle:
        bus.changes, bus.changed_at = 0.0, bus.clock
    if sender.switched_at >= bus.changed_at:  # one id that flickers is not many
        return True
    bus.changes += 1
    sender.switched_at = bus.clock
    if bus.changes == bus.together:
        observe(tables, Observed.POWER_CHANGE, -1)
    if bus.changes >= bus.together:
        bus.power_change_until = bus.clock + bus.settle
    return True


@compiled
def _observe_silence(tables: Tables, number: int, conditions: int) -> None:
    """Find what explains an id's silence, and observe it once that is known."""
    bus, sender = tables.bus[0], tables.senders[number]
    waited = bus.clock - sender.clock
    before = sender.silence_conditions
    usual = _conditions_of_training(tables, number)
    if usual & OVERSTAYED and not sender.heard:
        usual = 0
    if sender.heard and usual & AS_IN_TRAINING and not before & AS_IN_TRAINING:
        bus.usual_stops += 1
    if _is_key_off(bus):
        sender.silence_conditions = before | usual | KEY_OFF
        sender.explained_at = bus.clock
    elif before & KEY_OFF and bus.clock - sender.explained_at <= 2 * bus.key_off:
        sender.silence_conditions = before | usual  # the others may wake before it does
    else:
        sender.silence_conditions = usual
    # Units stop one after another, so it takes a while to know what explains a silence.
    if waited < _silent_after(bus, tables.timings[number]) + bus.key_off and not conditions & ENDED:
        return
    if not sender.heard:
        if sender.is_missed and sender.silence_conditions == before:
            return
        sender.is_missed = True
    kind = Observed.SILENCE if sender.heard else Observed.ABSENCE
    periods = waited / tables.timings[number].interval
    observation = observe(tables, kind, number, periods, conditions | sender.silence_conditions)
    observation.since = sender.present_time if sender.heard else bus.first_time
    observation.observed, observation.expected = waited, bus.overdue


@compiled
def _is_key_off(bus: Record) -> bool:
    """An attacker silences one unit. At key-off many stop, or several in turn."""
    in_turn = bus.stops >= bus.together and bus.overdue >= bus.together
    return in_turn or bus.overdue > max(bus.key_off_share * bus.steady, 1)


@compiled
def _conditions_of_training(tables: Tables, number: int) -> int:
    """Return AS_IN_TRAINING if training had this id silent beside each of those that go on.

    The silence may last longer than it did then, which adds OVERSTAYED, unless one of those ids
    always stopped together with it.
    """
    bus = tables.bus[0]
    conditions = AS_IN_TRAINING
    for other in range(len(tables.senders)):
        sender, longest = tables.senders[other], tables.silent_while[number, other]
        if not tables.messages[other].steady or sender.overdue:
            continue
        seconds = sender.clock - max(tables.senders[number].clock, sender.woke_at)
        if seconds > bus.margin * longest + bus.least_silence / 2:
            if longest <= bus.least_silence:
                return 0
            conditions |= OVERSTAYED
    return conditions


@compiled
def _observe_burst(tables: Tables, number: int) -> None:
    """Observe an id that only ever came for moments, as a command does, and now goes on."""
    bus = tables.bus[0]
    sender = tables.senders[number]
    longest = tables.messages[number].longest_burst
    if not sender.heard or bus.clock - sender.clock > bus.least_silence:
        sender.burst_clock, sender.burst_time = bus.clock, bus.time
    seconds = bus.clock - sender.burst_clock
    if seconds > longest and bus.timed:
        observation = observe(tables, Observed.LONG_BURST, number, seconds / longest)
        observation.since = sender.burst_time
        observation.observed = seconds
        observation.expected = longest


@compiled
def _observe_starvation(tables: Tables, number: int, waited: float) -> None:
    """A sender that loses arbitration, or is knocked off the bus again and again, thins out."""
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    if not (bus.timed and sender.heard) or waited > _silent_after(bus, timing) + bus.sweep:
        sender.starved = 0.0
        return
    if sender.starved < bus.least_starved:
        sender.starved_since = sender.present_time
    # A frame that was only held up is followed by an early one, which takes its share back.
    missing = waited - timing.interval
    memory = max(bus.memory, bus.starved_frames * timing.interval)
    sender.starved = max((sender.starved * memory + missing) / (memory + waited), 0.0)
    if waited > bus.late * timing.interval and sender.starved > bus.least_starved:
        conditions = _loss_conditions(bus)
        observation = observe(tables, Observed.STARVATION, number, sender.starved, conditions)
        observation.since, observation.observed = sender.starved_since, waited
    elif sender.starved < timing.interval / memory / bus.starved_frames:
        sender.starved = 0.0


@compiled
def _loss_conditions(bus: Record) -> int:
    """Return LOSSY if many ids lack frames, which points to the logger and not to an attack."""
    is_lossy = bus.starved + bus.overdue > max(bus.key_off_share * bus.steady, 1)
    return LOSSY if is_lossy or bus.clock < bus.power_change_until else 0
