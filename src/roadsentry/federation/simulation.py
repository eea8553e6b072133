"""A federation in one process, beside each site alone and all records pooled."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.evaluation.scores import Fraction
from roadsentry.federation.coordinator import average
from roadsentry.federation.gradients import flatten, gradient_sum, network_of, with_weights
from roadsentry.federation.model import choose_features, make_start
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

# Training without privacy. On NSL-KDD's validation part, these steps reach the plateau.
BATCH_ROWS, EPOCHS, FEWEST_STEPS, MOST_STEPS, LEARNING_RATE = 256, 30, 1000, 20_000, 0.01
MEASURES: dict[str, Fraction] = {
    "accuracy": "two_class_accuracy",
    "missed_rate": "missed_rate",
    "false_alarm_rate": "false_alarm_rate",
}


def federate(network: Network, sites: Sequence[Site], terms: Terms) -> np.ndarray:
    for _ in track(range(terms.rounds), f"Rounds at epsilon {terms.epsilon:g}"):
        network = with_weights(network, average([site.train(network, terms) for site in sites]))
    return flatten(network)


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


def simulate(
    plan: Plan,
    data: DataSet,
    sites: int,
    choices: Sequence[Terms],
    weight: float = 0.5,
    features: str | None = None,
) -> tuple[dict[str, Any], Detector]:
    """The comparison, and the federated detector, at the best of `choices` for `weight`.

    The choice is made on the selection part. Every other score is on the test part.
    """
    rng = np.random.default_rng(plan.seed)
    own, at_sites = set_aside(data, plan.seed)
    labels = data.records["label"].filter(at_sites)
    homes = partition(labels.cast(pl.Enum(data.classes)).to_physical().to_numpy(), sites, rng)
    start = make_start(plan, own, choose_features(plan, features))
    untrained, network = start.fitted.detector, network_of(start.fitted.detector)
    # The test part gives the sites' records no context.
    untested = (data.records["part"] != "test").to_numpy()
    private = untrained.profile.extract(data.records.filter(untested), at_sites[untested])
    pool, on_test = Site.of(untrained, private, labels), _scorer(untrained, data, "test")
    on_selection = _scorer(untrained, data, "selection")
    members = [Site(pool.features[homes == i], pool.labels[homes == i]) for i in range(sites)]

    say(f"Training {sites} sites together, alone, and with their {len(labels):,} records pooled")
    detectors = [start.finish(federate(network, members, t), t).detector for t in choices]
    curve = [
        {"epsilon": terms.epsilon, "epsilon_spent": epsilon_of(terms, noise_for(terms))}
        | {"noise": noise_for(terms), "selection_accuracy": on_selection(detector)["accuracy"]}
        | on_test(detector)
        for terms, detector in zip(choices, detectors, strict=True)
    ]
    curve = weigh(curve, choices[0].delta, weight)
    best = max(range(len(curve)), key=lambda index: curve[index]["utility"])

    def score_openly(site: Site) -> dict[str, Any]:
        return on_test(start.finish(train_openly(network, site, rng)).detector)

    alone = [score_openly(site) for site in track(members, "Sites alone")]
    train = start.features.train
    coordinator = Site.of(untrained, train.features, pl.Series(data.classes).gather(train.labels))
    ways = {
        "alone": alone,
        "federated": [curve[best]],
        "pooled": [score_openly(pool)],
        "coordinator": [score_openly(coordinator)],
    }
    held = [dict(labels.filter(homes == i).value_counts().iter_rows()) for i in range(sites)]
    result = {
        **choices[best].model_dump(),
        "epsilon_spent": curve[best]["epsilon_spent"],
        "protects": detectors[best].about["protects"],
        **{m: {way: _mean([s[m] for s in ways[way]]) for way in ways} for m in MEASURES},
        "unseen_attacks": _unseen(held, alone, curve[best], ways["pooled"][0]),
        "sites": [
            {"records": sum(counts.values()), "classes": dict(sorted(counts.items())), **scores}
            for counts, scores in zip(held, alone, strict=True)
        ],
        "coordinator_records": len(train) + len(start.features.validation),
        "test_records": data.records.select(usable("test").sum()).item(),
        "weight": weight,
        "curve": curve,
        "simulated": data.simulated,
    }
    detectors[best].about["simulated"] = data.simulated
    return result, detectors[best]


def _scorer(start: Detector, data: DataSet, part: str) -> Callable[[Detector], dict[str, Any]]:
    """Detectors share the profile of `start`, so the part's features are computed once.

    A score has the `MEASURES`, and under `flagged`, the share of each class that was.
    """
    classes = data.records["label"].drop_nulls().unique().sort().to_list()
    rows = rows_of_part(start.profile, get_domain(start.domain), data.records, part, classes)

    def score(detector: Detector) -> dict[str, Any]:
        scores = score_rows(detector, rows, classes)
        flagged = {name: of_class["flagged"] for name, of_class in scores["classes"].items()}
        return {name: scores[key] for name, key in MEASURES.items()} | {"flagged": flagged}

    return score


def _unseen(
    held: list[dict[str, int]],
    alone: list[dict[str, Any]],
    federated: dict[str, Any],
    pooled: dict[str, Any],
) -> dict[str, dict[str, Any]]:
    """For each attack, the share that is flagged. `alone` is the mean of the sites that lack it."""
    unseen = {}
    for attack in federated["flagged"]:
        lacking = [s for classes, s in zip(held, alone, strict=True) if attack not in classes]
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
