"""The coordinator's rounds: it hands out weights, and averages what comes back."""

import time
from collections.abc import Sequence

import numpy as np

from roadsentry.components import pack
from roadsentry.detection.detector import Detector
from roadsentry.errors import DataError, SettingsError, WorkspaceError
from roadsentry.federation.exchange import POLL_SECONDS, Exchange, Offer
from roadsentry.federation.gradients import flatten, network_of
from roadsentry.progress import say

# Room for float32 rounding in an honest update.
SLACK = 1.001


def average(updates: Sequence[np.ndarray]) -> np.ndarray:
    """Each weight's mean over the sites, less its highest and lowest value where there are three.

    So one bad site cannot take a weight outside the range of the honest sites' values. Sites count
    alike, since their sizes are private.
    """
    ordered = np.sort(updates, axis=0)
    return (ordered[1:-1] if len(ordered) > 2 else ordered).mean(axis=0)


def run_rounds(
    exchange: Exchange, offer: Offer, detector: Detector, wait: float
) -> tuple[np.ndarray, list[int]]:
    """The final weights, and the number of updates in each round. A stopped run is taken up."""
    weights, first = _begin(exchange, offer, detector)
    # For each site that missed a round, the rounds that it had answered by then.
    absent: dict[str, set[int]] = {}
    counts = []
    for number in range(first, offer.terms.rounds + 1):
        exchange.open_round(number, weights)
        answered = _await_sites(exchange, offer.sites, number, absent, wait)
        absent = {site: rounds for site, rounds in answered.items() if number not in rounds}
        updates = []
        for site in sorted(answered.keys() - absent.keys()):
            try:
                updates.append(_accepted(exchange, number, site, weights, offer.terms.reach))
            except DataError as error:
                say(f"Refused: {error}", "yellow")
        if not updates:
            raise WorkspaceError(
                f"No site sent a sound update for round {number} within {wait:g} s. Start the "
                "sites, then repeat the command: the run goes on from the next round."
            )
        weights = average(updates)
        counts.append(len(updates))
        without = f", without {', '.join(absent)}" if absent else ""
        say(f"Round {number} of {offer.terms.rounds}: {len(updates)} updates{without}")
    if np.array_equal(weights, flatten(network_of(detector))):
        raise WorkspaceError(f"Every round of {exchange.run} passed unused. Start another --run.")
    exchange.open_round(offer.terms.rounds + 1, weights)
    return weights, counts


def _begin(exchange: Exchange, offer: Offer, detector: Detector) -> tuple[np.ndarray, int]:
    """The weights to start from, and the first round to open."""
    weights = flatten(network_of(detector))
    if not (earlier := exchange.offer()):
        exchange.make_offer(offer, detector)
    elif earlier != offer or not _same(exchange.detector(), detector):
        raise SettingsError(
            f"{exchange.server} has a run {exchange.run} with other terms, sites or data. "
            "Choose another --run."
        )
    if not (newest := exchange.newest_round()):
        return weights, 1
    # Sites may have used up the round that was open, so it is passed over.
    return exchange.weights(newest, len(weights)), newest + 1


def _same(first: Detector, second: Detector) -> bool:
    ours: dict[str, np.ndarray] = {}
    theirs: dict[str, np.ndarray] = {}
    return pack(first, ours) == pack(second, theirs) and all(
        ours[name].tobytes() == theirs[name].tobytes() for name in ours
    )


def _await_sites(
    exchange: Exchange, sites: list[str], number: int, absent: dict[str, set[int]], wait: float
) -> dict[str, set[int]]:
    """A site that missed a round is not waited for again until it is heard from."""
    deadline = time.monotonic() + wait
    while True:
        answered = exchange.answered(sites)
        awaited = [rounds for site, rounds in answered.items() if rounds != absent.get(site)]
        if all(number in rounds for rounds in awaited) or time.monotonic() > deadline:
            return answered
        time.sleep(POLL_SECONDS)


def _accepted(
    exchange: Exchange, number: int, site: str, weights: np.ndarray, reach: float
) -> np.ndarray:
    update = exchange.update(number, site, len(weights))
    if (moved := np.linalg.norm(update.astype(float) - weights)) > reach * SLACK:
        raise DataError(f"{site} moved the weights by {moved:.3g}, and the limit is {reach:g}.")
    return update
