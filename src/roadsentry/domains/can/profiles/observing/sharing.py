"""What other messages do while a signal moves. What they share is the vehicle's doing."""

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record, Tables


@inlined
def note_step(bus: Record, message: int) -> None:
    """An abrupt one, of a length that training showed."""
    if message != bus.stepping:
        bus.other_stepped_at, bus.stepping = bus.stepped_at, message
    bus.stepped_at = bus.clock


@inlined
def has_stepped(bus: Record, besides: int, since: float) -> bool:
    return (bus.other_stepped_at if besides == bus.stepping else bus.stepped_at) >= since


@compiled
def follows_jump(bus: Record, message: int) -> bool:
    """Of a far jump. Units react to a forged value, so the first to jump is the one to blame."""
    follows = message != bus.jumping and bus.clock - bus.jumped_at <= bus.sharing
    if not follows:
        bus.jumping, bus.jumped_at = message, bus.clock
    return follows


@compiled
def has_partner_followed(on: Tables, row: int) -> bool:
    """Whether one in another message has just made steps that are a part of this far jump."""
    signal, least = on.signals[row], on.traces[row].far_length / on.bus[0].calm_steps
    for partner, slope in (signal.partner, signal.slope), (signal.second, signal.second_slope):
        is_elsewhere = partner >= 0 and on.signals[partner].message != signal.message
        if is_elsewhere and abs(slope) * on.traces[partner].recent_step > least:
            return True
    return False


@compiled
def brisk_messages(on: Tables, besides: int) -> int:
    """How many have had a signal change faster than in training, of late."""
    bus, count = on.bus[0], 0
    for number in range(len(on.senders)):
        count += number != besides and bus.clock - on.senders[number].brisk_at < bus.memory
    return count
