"""What other messages do while a signal moves. What they share is the vehicle's doing."""

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record, Tables


@inlined
def note_step(bus: Record, message: int) -> None:
    """Remember that a message made an abrupt step, of a length that training showed."""
    if message != bus.stepping_message:
        bus.other_stepped_at, bus.stepping_message = bus.stepped_at, message
    bus.stepped_at = bus.clock


@inlined
def has_stepped(bus: Record, besides: int, since: float) -> bool:
    """Whether any message but `besides` has made an abrupt step since then."""
    return (bus.other_stepped_at if besides == bus.stepping_message else bus.stepped_at) >= since


@compiled
def follows_jump(bus: Record, message: int) -> bool:
    """Note a far jump, and return whether another message made one just before.

    Units react to a forged value, so the first to jump is the one to blame.
    """
    follows = message != bus.jumping_message and bus.clock - bus.jumped_at <= bus.sharing
    if not follows:
        bus.jumping_message, bus.jumped_at = message, bus.clock
    return follows


@compiled
def has_partner_followed(tables: Tables, row: int) -> bool:
    """Whether a partner in another message has just made a step that fits this far jump."""
    signal = tables.signals[row]
    least = tables.traces[row].far_jump / tables.bus[0].calm_steps
    for partner, slope in (signal.partner, signal.slope), (signal.second, signal.second_slope):
        is_elsewhere = partner >= 0 and tables.signals[partner].message != signal.message
        if is_elsewhere and abs(slope) * tables.traces[partner].recent_step > least:
            return True
    return False


@compiled
def count_fast_messages(tables: Tables, besides: int) -> int:
    """Count the other messages in which a signal has lately changed faster than in training."""
    bus = tables.bus[0]
    count = 0
    for number in range(len(tables.senders)):
        seconds = bus.clock - tables.senders[number].fast_change_at
        count += number != besides and seconds < bus.memory
    return count
