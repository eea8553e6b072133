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
def hear(on: Tables, number: int) -> None:
    """A known id is there."""
    bus, sender, timing = on.bus[0], on.senders[number], on.timings[number]
    if on.messages[number].steady:
        if bus.asleep:  # the clock has stood still, so no id seems to have been away
            bus.asleep, bus.power_change_until = False, bus.clock + bus.settle
            observe(on, Observed.POWER_CHANGE, -1)
        waited = bus.clock - sender.clock
        if sender.overdue or _is_overdue(bus, timing, waited):
            _resume(on, number, waited)
        if sender.starved or waited > bus.late * timing.interval:
            _observe_starvation(on, number, waited)
    elif on.messages[number].longest_burst:
        _observe_burst(on, number)
    sender.heard += 1
    sender.clock, sender.present_time = bus.clock, bus.time


@inlined
def power_conditions(bus: Record, sender: Record) -> int:
    conditions = WAKING if bus.clock < sender.woke_at + bus.settle else 0
    return conditions | (POWER_CHANGE if bus.clock < bus.power_change_until else 0)


@compiled
def sweep(on: Tables) -> None:
    """Count the ids in each state, and observe those that are missing."""
    bus = on.bus[0]
    bus.next_sweep = bus.clock + bus.sweep
    bus.steady = bus.overdue = bus.starved = bus.irregular = bus.frozen = absent = 0
    for number in range(len(on.senders)):
        sender = on.senders[number]
        if not on.messages[number].steady:
            continue
        if not sender.heard:
            absent += 1
            continue
        if not sender.overdue and _is_overdue(bus, on.timings[number], bus.clock - sender.clock):
            _stop(on, number)
        bus.steady += 1
        bus.overdue += sender.overdue
        if not sender.overdue:
            bus.starved += sender.starved > bus.least_starved
            bus.irregular += sender.irregular > 1
            bus.frozen += sender.frozen
    bus.awake = absent < bus.key_off_share * (bus.steady + absent) and not bus.overdue
    if bus.awake:
        bus.stops = 0
    if bus.coarse:
        observe(on, Observed.COARSE_TIMES, -1, bus.resolution).expected = bus.usual_resolution
    if not (bus.timed and (bus.overdue or absent)):
        return
    for number in range(len(on.senders)):
        waited = bus.clock - on.senders[number].clock
        if on.messages[number].steady and waited > _patience(bus, on.timings[number]):
            _observe_silence(on, number, 0)


@compiled
def _patience(bus: Record, timing: Record) -> float:
    """After how long an id is silent."""
    return max(bus.least_silence, (bus.missed_frames + 1) * timing.interval)


@compiled
def _is_overdue(bus: Record, timing: Record, waited: float) -> bool:
    return waited > bus.missed_frames * timing.interval + bus.sweep / 2 + bus.resolution


@compiled
def _stop(on: Tables, number: int) -> None:
    bus, sender = on.bus[0], on.senders[number]
    sender.overdue = True
    since_last_stop = sender.clock - bus.stopped_at
    if _note_change(on, number) and since_last_stop > bus.confirm:
        bus.stops = bus.stops + 1 if since_last_stop < bus.key_off else 1
        bus.stopped_at = sender.clock


@compiled
def _resume(on: Tables, number: int, waited: float) -> None:
    """A steady id is back, or is there at last. A short silence is only known for one now."""
    bus, sender = on.bus[0], on.senders[number]
    _note_change(on, number)
    if sender.heard and bus.timed:
        if waited > _patience(bus, on.timings[number]) + bus.sweep:
            _observe_silence(on, number, ENDED)
        else:
            seen = observe(on, Observed.DROPOUT, number, 1.0, _loss_conditions(bus))
            seen.since, seen.observed = sender.present_time, waited
    sender.overdue, sender.silence_conditions, sender.woke_at = False, 0, bus.clock


@compiled
def _note_change(on: Tables, number: int) -> bool:
    """Return whether the id is a quick one. A slow one only echoes what those showed before."""
    bus, sender = on.bus[0], on.senders[number]
    if bus.missed_frames * on.timings[number].interval >= bus.settle:
        return False
    if bus.clock - bus.changed_at > bus.settle:
        bus.changes, bus.changed_at = 0.0, bus.clock
    if sender.switched_at >= bus.changed_at:  # one id that flickers is not many
        return True
    bus.changes, sender.switched_at = bus.changes + 1, bus.clock
    if bus.changes == bus.together:
        observe(on, Observed.POWER_CHANGE, -1)
    if bus.changes >= bus.together:
        bus.power_change_until = bus.clock + bus.settle
    return True


@compiled
def _observe_silence(on: Tables, number: int, conditions: int) -> None:
    bus, sender = on.bus[0], on.senders[number]
    waited, before = bus.clock - sender.clock, sender.silence_conditions
    usual = _conditions_of_training(on, number)
    if usual & OVERSTAYED and not sender.heard:
        usual = 0
    bus.usual_stops += sender.heard > 0 and usual & ~before & AS_IN_TRAINING > 0
    if _is_key_off(bus):
        sender.silence_conditions, sender.explained_at = before | usual | KEY_OFF, bus.clock
    elif before & KEY_OFF and bus.clock - sender.explained_at <= 2 * bus.key_off:
        sender.silence_conditions = before | usual  # the others may wake before it does
    else:
        sender.silence_conditions = usual
    # Units stop one after another, so it takes a while to know what explains a silence.
    if waited < _patience(bus, on.timings[number]) + bus.key_off and not conditions & ENDED:
        return
    if not sender.heard:
        if sender.is_missed and sender.silence_conditions == before:
            return
        sender.is_missed = True
    kind = Observed.SILENCE if sender.heard else Observed.ABSENCE
    periods = waited / on.timings[number].interval
    seen = observe(on, kind, number, periods, conditions | sender.silence_conditions)
    seen.since = sender.present_time if sender.heard else bus.first_time
    seen.observed, seen.expected = waited, bus.overdue


@compiled
def _is_key_off(bus: Record) -> bool:
    """An attacker silences one unit. At key-off many stop, or several in turn."""
    in_turn = bus.stops >= bus.together and bus.overdue >= bus.together
    return in_turn or bus.overdue > max(bus.key_off_share * bus.steady, 1)


@compiled
def _conditions_of_training(on: Tables, number: int) -> int:
    """Whether training had this id silent for as long, while each of those that go on was sent.

    It may last longer now, unless one of those always stopped together with it.
    """
    bus, conditions = on.bus[0], AS_IN_TRAINING
    for other in range(len(on.senders)):
        sender, longest = on.senders[other], on.outlived[number, other]
        if not on.messages[other].steady or sender.overdue:
            continue
        seconds = sender.clock - max(on.senders[number].clock, sender.woke_at)
        if seconds > bus.margin * longest + bus.least_silence / 2:
            if longest <= bus.least_silence:
                return 0
            conditions |= OVERSTAYED
    return conditions


@compiled
def _observe_burst(on: Tables, number: int) -> None:
    """An id that only ever came for moments, as a command does, and now goes on."""
    bus, sender, longest = on.bus[0], on.senders[number], on.messages[number].longest_burst
    if not sender.heard or bus.clock - sender.clock > bus.least_silence:
        sender.burst_clock, sender.burst_time = bus.clock, bus.time
    seconds = bus.clock - sender.burst_clock
    if seconds > longest and bus.timed:
        seen = observe(on, Observed.LONG_BURST, number, seconds / longest)
        seen.since, seen.observed, seen.expected = sender.burst_time, seconds, longest


@compiled
def _observe_starvation(on: Tables, number: int, waited: float) -> None:
    """A sender that loses arbitration, or is knocked off the bus again and again, thins out."""
    bus, sender, timing = on.bus[0], on.senders[number], on.timings[number]
    if not (bus.timed and sender.heard) or waited > _patience(bus, timing) + bus.sweep:
        sender.starved = 0.0
        return
    if sender.starved < bus.least_starved:
        sender.starved_since = sender.present_time
    # A frame that was only held up is followed by an early one, which takes its share back.
    missing = waited - timing.interval
    memory = max(bus.memory, bus.starved_frames * timing.interval)
    sender.starved = max((sender.starved * memory + missing) / (memory + waited), 0.0)
    if waited > bus.late * timing.interval and sender.starved > bus.least_starved:
        seen = observe(on, Observed.STARVATION, number, sender.starved, _loss_conditions(bus))
        seen.since, seen.observed = sender.starved_since, waited
    elif sender.starved < timing.interval / memory / bus.starved_frames:
        sender.starved = 0.0


@compiled
def _loss_conditions(bus: Record) -> int:
    is_lossy = bus.starved + bus.overdue > max(bus.key_off_share * bus.steady, 1)
    return LOSSY if is_lossy or bus.clock < bus.power_change_until else 0
