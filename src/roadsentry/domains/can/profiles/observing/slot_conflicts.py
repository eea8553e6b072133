"""While frames compete for an id's slots, the losers give away what the forgery looks like."""

from roadsentry.domains.can.compiling import compiled
from roadsentry.domains.can.profiles.observing import payloads
from roadsentry.domains.can.profiles.observing.features import squash
from roadsentry.domains.can.profiles.observing.state import Record


@compiled
def is_forged(sender: Record, data: int) -> bool:
    """Whether a payload has the bytes that the losers have in common."""
    return sender.forged_bits != 0 and (data ^ sender.forged) & sender.forged_bits == 0


@compiled
def similarity(
    bus: Record, word: Record, sender: Record, data: int, surprise: float
) -> tuple[float, float]:
    """Return how much more a payload is like the losers' than the sender's, and its cost."""
    if is_forged(sender, data):
        return 1.0, bus.forged_cost
    as_loser = payloads.surprise(word, sender.loser, data, 2)
    follows_on = as_loser < min(surprise + 1, bus.surprising / 2)
    return squash(surprise - as_loser, 8), bus.similar_cost * follows_on


@compiled
def note_loser(bus: Record, word: Record, sender: Record, loser: int, genuine: int) -> None:
    """The forgery is what most losers have in common (Boyer and Moore's majority vote).

    So a flood is told from its victim even if it had begun before the recording did.
    """
    sender.loser = loser
    sender.contested = min(sender.contested + 1, bus.most_contests)
    vote = 1 if is_forged(sender, loser) else -1
    sender.votes = min(sender.votes + vote, int(bus.most_contests))
    if sender.votes <= 0:
        odd_bytes = payloads.surprising_bytes(bus, word, genuine, loser)
        # A loser that looks genuine means that the trusted frame has been taken over by its like.
        taken_over = not odd_bytes and (loser ^ genuine) & sender.forged_bits == 0
        sender.forged_bits = sender.forged_bits if taken_over else odd_bytes
        sender.forged, sender.votes = loser, 1


@compiled
def fade(bus: Record, sender: Record) -> None:
    """Let the count of conflicts fade after a frame that had none."""
    sender.contested *= bus.contest_memory
    if sender.contested < bus.calm:
        sender.forged_bits = sender.votes = sender.contested = 0
