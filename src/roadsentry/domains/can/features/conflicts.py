"""While frames compete for an id's slots, the losers give away what the forgery looks like."""

from typing import Any

from roadsentry.domains.can import payloads
from roadsentry.domains.can.compiling import compiled
from roadsentry.domains.can.features.names import squash

CALM = 0.1  # the contest is over once its count has faded to this
SIMILAR_COST = 16.0  # bits against a frame that follows on from the last loser
FORGED_COST = 36.0  # and against one with the forged bytes: more than any honest frame's cost


@compiled
def is_forged(sender: Any, data: int) -> bool:
    return sender.forged_bits != 0 and (data ^ sender.forged) & sender.forged_bits == 0


@compiled
def similarity(word: Any, sender: Any, data: int, surprise: float) -> tuple[float, float]:
    """How much a payload is like the losers' and not the sender's, and what that costs it."""
    if is_forged(sender, data):
        return 1.0, FORGED_COST
    as_loser = payloads.surprise(word, sender.loser, data, 2)
    follows_on = as_loser < min(surprise + 1, payloads.SURPRISING / 2)
    return squash(surprise - as_loser, 8), SIMILAR_COST * follows_on


@compiled
def note_loser(word: Any, sender: Any, loser: int, genuine: int) -> None:
    """The forgery is what most losers have in common (Boyer and Moore's majority vote).

    So a flood is told from its victim even if it had begun before the recording did.
    """
    sender.loser, sender.contested = loser, min(sender.contested + 1, 8.0)
    sender.votes = min(sender.votes + (1 if is_forged(sender, loser) else -1), 8)
    if sender.votes <= 0:
        odd = payloads.surprising_bytes(word, genuine, loser)
        # A loser that looks genuine means that the trusted frame has been taken over by its like.
        taken_over = not odd and (loser ^ genuine) & sender.forged_bits == 0
        sender.forged_bits = sender.forged_bits if taken_over else odd
        sender.forged, sender.votes = loser, 1


@compiled
def calm_down(sender: Any) -> None:
    sender.contested *= 0.7
    if sender.contested < CALM:
        sender.forged_bits = sender.votes = sender.contested = 0
