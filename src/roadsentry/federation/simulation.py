"""A federation in one process, beside each site alone and all records pooled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.evaluation.scores import Fraction
from roadsentry.federation.coordinator import average
from roadsentry.federation.gradients import flatten, gradient_sum, network_of, with_weights
from roadsentry.federation.model import Start, choose_features, make_start
from roadsentry.federation.partitioning import partition, set_aside
from roadsentry.federation.privacy import Terms, epsilon_of, noise_for
from roadsentry.federation.site import Site
from roadsentry.federation.trade_off import weigh
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.pipeline.evaluator import rows_of_part, score_rows
from roadsentry.progress import say, track
from roadsentry.reading.recordings import NORMAL
from roadsentry.scoring.network import Network
from roadsentry.settings import Plan

# These are for training without privacy. On NSL-KDD's validation part, they reach the plateau.
BATCH_ROWS = 256
EPOCHS = 30
FEWEST_STEPS, MOST_STEPS = 1000, 20_000
LEARNING_RATE = 0.01
MEASURES: dict[str, Fraction] = {
    "accuracy": "two_class_accuracy",
    "missed_rate": "missed_rate",
    "false_alarm_rate": "false_alarm_rate",
}


@dataclass(frozen=True)
class Fleet:
    """A data set, divided among the coordinator, who made `start`, and the `sites`.

    `pool` has all the sites' records, and `class_sizes` counts each site's records by class.
    """

    start: Start
    coordinator: Site
    sites: list[Site]
    pool: Site
    class_sizes: list[dict[str, int]]


def simulate(
    plan: Plan,
    data: DataSet,
    sites: int,
    choices: Sequence[Terms],
    *,
    weight: float = 0.5,
    features: str | None = None,
) -> tuple[dict[str, Any], Detector]:
    """The comparison, and the federated detector, at the best of `choices` for `weight`.

    The choice is made on the selection part. Every other score is on the test part.
    """
    rng = np.random.default_rng(plan.seed)
    fleet = _divide(plan, data, sites, features, rng)
    on_test = _scorer(fleet.start.fitted.detector, data, "test")
    on_selection = _scorer(fleet.start.fitted.detector, data, "selection")
    pooled = len(fleet.pool.labels)
    say(f"Training {sites} sites together, alone, and with their {pooled:,} records pooled")
    detectors = [federate(fleet, terms) for terms in choices]
    curve = [
        {**_cost(terms), "selection_accuracy": on_selection(model)["accuracy"], **on_test(model)}
        for terms, model in zip(choices, detectors, strict=True)
    ]
    curve = weigh(curve, choices[0].delta, weight)
    best = max(range(len(curve)), key=lambda index: curve[index]["utility"])

    result = {
        **choices[best].model_dump(),
        "epsilon_spent": curve[best]["epsilon_spent"],
        "protects": detectors[best].about["protects"],
        **_compare(fleet, curve[best], on_test, rng),
        "coordinator_records": len(fleet.coordinator.labels) + len(fleet.start.features.validation),
        "test_records": data.records.select(usable("test").sum()).item(),
        "weight": weight,
        "curve": curve,
        "simulated": data.simulated,
    }
    detectors[best].about["simulated"] = data.simulated
    return result, detectors[best]


def federate(fleet: Fleet, terms: Terms) -> Detector:
    network = network_of(fleet.start.fitted.detector)
    for _ in track(range(terms.rounds), f"Rounds at epsilon {terms.epsilon:g}"):
        updates = [site.train(network, terms) for site in fleet.sites]
        network = with_weights(network, average(updates))
    return fleet.start.finish(flatten(network), terms).detector


def train_openly(network: Network, site: Site, rng: np.random.Generator) -> np.ndarray:
    """Adam with a falling rate, and neither clipping nor noise."""
    steps = min(max(EPOCHS * len(site.labels) // BATCH_ROWS, FEWEST_STEPS), MOST_STEPS)
    weights = flatten(network)
    mean, square = np.zeros((2, len(weights)))
    for step in range(1, steps + 1):
        rows = rng.integers(len(site.labels), size=BATCH_ROWS)
        network = with_weights(network, weights)
        gradient = gradient_sum(network, site.features[rows], site.labels[rows])
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        rate = LEARNING_RATE * (1 - step / steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * mean / (np.sqrt(square) + 1e-6)
    return weights


def _divide(
    plan: Plan, data: DataSet, sites: int, features: str | None, rng: np.random.Generator
) -> Fleet:
    coordinators_data, at_sites = set_aside(data, plan.seed)
    labels = data.records["label"].filter(at_sites)
    homes = partition(labels.cast(pl.Enum(data.classes)).to_physical().to_numpy(), sites, rng)
    start = make_start(plan, coordinators_data, choose_features(plan, features))
    untrained, train = start.fitted.detector, start.features.train
    # The test part gives the sites' records no context.
    untested = (data.records["part"] != "test").to_numpy()
    private = untrained.profile.extract(data.records.filter(untested), at_sites[untested])
    pool = Site.of(untrained, private, labels)
    masks = [homes == site for site in range(sites)]
    return Fleet(
        start,
        coordinator=Site.of(
            untrained, train.features, pl.Series(data.classes).gather(train.labels)
        ),
        sites=[Site(pool.features[mask], pool.labels[mask]) for mask in masks],
        pool=pool,
        class_sizes=[dict(labels.filter(mask).value_counts().iter_rows()) for mask in masks],
    )


def _cost(terms: Terms) -> dict[str, float]:
    noise = noise_for(terms)
    return {"epsilon": terms.epsilon, "epsilon_spent": epsilon_of(terms, noise), "noise": noise}


def _compare(
    fleet: Fleet,
    federated: dict[str, Any],
    on_test: Callable[[Detector], dict[str, Any]],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The `federated` scores beside those of the ways to train without privacy."""
    network = network_of(fleet.start.fitted.detector)

    def score_openly(site: Site) -> dict[str, Any]:
        return on_test(fleet.start.finish(train_openly(network, site, rng)).detector)

    alone = [score_openly(site) for site in track(fleet.sites, "Sites alone")]
    pooled = score_openly(fleet.pool)
    ways = {
        "alone": alone,
        "federated": [federated],
        "pooled": [pooled],
        "coordinator": [score_openly(fleet.coordinator)],
    }
    means = {
        measure: {way: _mean([scores[measure] for scores in ways[way]]) for way in ways}
        for measure in MEASURES
    }
    return {
        **means,
        "unseen_attacks": _unseen(fleet.class_sizes, alone, federated, pooled),
        "sites": [
            {"records": sum(sizes.values()), "classes": dict(sorted(sizes.items())), **scores}
            for sizes, scores in zip(fleet.class_sizes, alone, strict=True)
        ],
    }


def _scorer(start: Detector, data: DataSet, part: str) -> Callable[[Detector], dict[str, Any]]:
    """Detectors share the profile of `start`, so the part's features are computed once.

    A score has the `MEASURES`, and under `flagged`, the share of each class that was flagged.
    """
    classes = data.records["label"].drop_nulls().unique().sort().to_list()
    rows = rows_of_part(start.profile, get_domain(start.domain), data.records, part, classes)

    def score(detector: Detector) -> dict[str, Any]:
        scores = score_rows(detector, rows, classes)
        flagged = {name: of_class["flagged"] for name, of_class in scores["classes"].items()}
        return {name: scores[key] for name, key in MEASURES.items()} | {"flagged": flagged}

    return score


def _unseen(
    class_sizes: list[dict[str, int]],
    alone: list[dict[str, Any]],
    federated: dict[str, Any],
    pooled: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """For each attack, the share that is flagged. `alone` is the mean of the sites that lack it."""
    unseen = {}
    for attack in federated["flagged"]:
        lacking = [
            scores for sizes, scores in zip(class_sizes, alone, strict=True) if attack not in sizes
        ]
        if lacking and attack != NORMAL:
            unseen[attack] = {
                "sites_lacking": len(lacking),
                "alone": fmean(scores["flagged"][attack] for scores in lacking),
                "federated": federated["flagged"][attack],
                "pooled": pooled["flagged"][attack],
            }
    return unseen


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)
