"""A site: it reads its own files, and answers each round with noised weights."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import open_for
from roadsentry.domains import get_domain, taken_for
from roadsentry.domains.labels import to_classes
from roadsentry.errors import DataError, SettingsError, WorkspaceError
from roadsentry.federation.exchange import POLL_SECONDS, Exchange
from roadsentry.federation.gradients import flatten, gradient_sum, network_of, with_weights
from roadsentry.federation.ledger import Ledger
from roadsentry.federation.privacy import (
    PrivacyError,
    Terms,
    noise_for,
    secret_normal,
    secret_uniform,
)
from roadsentry.progress import say
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import NORMAL, Recording, list_problems
from roadsentry.scoring.network import Network
from roadsentry.scoring.transforms import apply_all

T = TypeVar("T")

# The length to which each record's gradient is cut. On validation data, 0.1 to 5 did equally well.
CLIP = 1.0


@dataclass(frozen=True)
class Site:
    """`features` are the network's inputs, and `labels` index the detector's classes."""

    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, detector: Detector, features: np.ndarray, labels: pl.Series) -> Self:
        """An attack that the detector has no class for gets the index past its last."""
        known = detector.classes
        classes = to_classes(labels, get_domain(detector.domain), detector.about["classes"], known)
        codes = classes.replace_strict(known, range(len(known)), default=len(known))
        return cls(apply_all(detector.transforms, features), codes.to_numpy())

    def noisy_gradient(self, network: Network, terms: Terms) -> np.ndarray:
        """The one place where records reach anything that leaves the site.

        Each record is drawn on its own, as the accountant assumes, so a batch may be empty.
        """
        drawn = np.flatnonzero(secret_uniform(len(self.labels)) < terms.rate)
        total = gradient_sum(network, self.features[drawn], self.labels[drawn], CLIP)
        return total + CLIP * noise_for(terms) * secret_normal(len(total))

    def train(self, network: Network, terms: Terms) -> np.ndarray:
        """The weights after one round of DP-SGD.

        The usual step divides by the batch's size, which would tell the number of records. Here
        the noised sum is scaled to a fixed length, which costs no privacy.
        """
        weights = flatten(network)
        for _ in range(terms.steps):
            gradient = self.noisy_gradient(with_weights(network, weights), terms)
            weights -= terms.stride * gradient / np.linalg.norm(gradient)
        return weights


def read_site(
    detector: Detector,
    paths: Iterable[Path],
    options: ReadOptions | None = None,
    *,
    clean: bool = False,
) -> Site:
    """Nothing is split, thinned or learned here, or one record could change another's row."""
    features, labels = [], []
    for recording in _open_as_coordinator(detector, list(paths), options or ReadOptions()):
        tracker = detector.profile.tracker()
        problems = []
        for chunk in recording.chunks():
            problems += list_problems(recording.name, chunk, 1)
            records = chunk.filter(pl.col("problem").is_null())
            if len(records):
                named = records["label"].fill_null(NORMAL) if clean else records["label"]
                features.append(tracker.update(records)[named.is_not_null().to_numpy()])
                labels.append(named.drop_nulls())
        if problems:
            say(f"Warning: unreadable records are left out, such as {problems[0]}", "yellow")
        if mismatch := tracker.mismatch():
            say(f"Warning: {recording.name}: {mismatch}", "yellow")
    if not any(NORMAL in chunk for chunk in labels):
        raise DataError(
            "No record of the site's files is labelled normal. Name the labels' column with "
            "--label, or add --clean if the files are free of attacks."
        )
    return Site.of(detector, np.concatenate(features), pl.concat(labels))


def _open_as_coordinator(
    detector: Detector, paths: list[Path], options: ReadOptions
) -> list[Recording]:
    """Open files as the coordinator's were, or as `options` say, and never as records suggest."""
    reading = replace(detector.reading(options), taken_for=(), fixed=True)
    reading = replace(reading, format=reading.format or detector.about.get("format"))
    if not reading.format:
        raise SettingsError("The run names no format for its files. Give yours with --format.")
    recordings = open_for(detector, paths, reading)
    for recording in recordings:
        seems = taken_for(recording.source)
        if seems not in ("", reading.format) and not options.format:
            say(
                f"Warning: {recording.name} is read as {reading.format}, as the coordinator's "
                f"files are, though it looks like {seems}. If it is, give --format {seems}.",
                "yellow",
            )
    return recordings


def take_part(
    exchange: Exchange,
    name: str,
    read: Callable[[Detector], Site],
    ledger: Ledger,
    *,
    wait: float,
    accept_context: bool = False,
) -> int:
    """Answer rounds until the run ends, and return how many. The site sets its own noise."""
    run = exchange.run
    offer = _await(exchange.offer, exchange, wait)
    if name not in offer.sites:
        raise SettingsError(f"{run} has no site {name}. Use one of: {', '.join(offer.sites)}.")
    terms = offer.terms
    detector = exchange.detector()
    if detector.profile.uses_context and not accept_context:
        raise PrivacyError(
            f"In {run}, a record also shapes its neighbours' features, so the guarantee is for one "
            "row of features and not for one record. Add --accept-context if that is enough."
        )
    network = network_of(detector)
    site = read(detector)
    say(f"{name} has {len(site.labels):,} records. {run} costs epsilon {terms.epsilon:g}.")
    number = sent = 0

    def newer_round() -> int | None:
        newest = exchange.newest_round()
        return newest if newest > number else None

    while number < terms.rounds:
        number = _await(newer_round, exchange, wait)
        weights = exchange.weights(number, len(flatten(network)))
        if ledger.claim(run, terms, number):
            exchange.send_update(number, name, site.train(with_weights(network, weights), terms))
            sent += 1
    return sent


def _await(look: Callable[[], T | None], exchange: Exchange, wait: float) -> T:
    deadline = time.monotonic() + wait
    while (answer := look()) is None:
        if time.monotonic() > deadline:
            raise WorkspaceError(
                f"The coordinator of {exchange.run} has been silent for {wait:g} s. Check --run, "
                "and repeat the command when it is up: no run is charged twice."
            )
        time.sleep(POLL_SECONDS)
    return answer
