"""How well V2X misbehaviour is classified, always on vehicles that training never saw.

    ROADSENTRY_DATA=... python -m benchmarks.v2x_quality [published] [injected] [clean] [scale]

`$ROADSENTRY_DATA/v2x/messages` holds flat VeReMi files. Use `--part selection` while changing the
design, so that the test vehicles only ever report.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.measure import real, row, run_chosen
from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.v2x.classes import CLASSES
from roadsentry.domains.v2x.profiles.features import Plausibility
from roadsentry.domains.v2x.profiles.windows import WINDOW
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.evaluator import ScoredPart, score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Plan

V2X = get_domain("v2x")
MIXALL_SCALE = 143  # times the simulated sample makes 3.2 million beacons
MESSAGES = "v2x/messages"
BY_SENDER = {"group_by": "sender"}


def published(arguments: argparse.Namespace) -> None:
    print("Real VeReMi classes, by sender\n")
    plan, data = load_data([real(MESSAGES)], options=BY_SENDER)
    row("Recipe", "Macro F1, whole windows", "Macro F1, every beacon", "Cost on selection")
    for recipe in arguments.recipe or V2X.defaults.recipes:
        detector = fit(plan, data, recipe)
        windows = trial(plan, detector, whole_windows(data.records), arguments.part).scores
        every = trial(plan, detector, data.records, arguments.part).scores
        cost = trial(plan, detector, data.records, "selection").scores["cost"]
        row(recipe, interval(windows, "macro_f1"), interval(every, "macro_f1"), f"{cost:.4f}")


def injected(arguments: argparse.Namespace) -> None:
    print("Real honest traffic with Roadsentry's own 19 misbehaviours injected\n")
    protocols = {
        "20 classes, by sender": {"options": BY_SENDER},
        "3 classes, by sender": {"options": BY_SENDER, "classes": "family"},
        "20 classes, by pseudonym": {},
    }
    for recipe in arguments.recipe or ["boosted"]:
        row(recipe, "Macro F1", "F1, misbehaving or not", "Honest flagged", "Beacons")
        results = []
        for name, settings in protocols.items():
            plan, data = load_honest(**settings)
            scores = trial(plan, fit(plan, data, recipe), data.records, arguments.part).scores
            row(
                name,
                interval(scores, "macro_f1"),
                interval(scores, "f1"),
                f"{scores['false_alarm_rate']:.2%}",
                f"{scores['records']:,}",
            )
            results.append(scores["classes"])
        by_sender, _, by_pseudonym = results
        print()
        row("Class", "F1, by sender", "F1, by pseudonym", "Flagged, by pseudonym")
        for name in filter(by_sender.__contains__, CLASSES):
            f1s = (f"{classes[name]['f1']:.3f}" for classes in (by_sender, by_pseudonym))
            row(name, *f1s, f"{by_pseudonym[name]['flagged']:.1%}")


def clean(arguments: argparse.Namespace) -> None:
    print("Trained on honest beacons alone, by pseudonym; tried on real misbehaviour\n")
    plan, honest = load_honest()
    records = load_data([real(MESSAGES)])[1].records
    side = honest.records.filter(part=arguments.part)["unit"].implode()
    new = ~pl.col("unit").is_in(honest.records["unit"].unique().implode())
    tried = pl.col("unit").is_in(side) | (new & (pl.col("part") == arguments.part))
    if arguments.part == "test":  # no design choice was made on the training attackers either
        tried |= new & (pl.col("part") == "train")
    for recipe in arguments.recipe or ["boosted"]:
        detector = fit(plan, honest, recipe)
        features = detector.profile.extract(records, np.ones(len(records), bool))
        verdicts = detector.name(detector.judge(features).codes).cast(pl.String)
        judged = records.with_columns(verdict=verdicts, settled=~early("pseudonym")).filter(tried)
        groups = {name: judged.filter(label=name) for name in CLASSES}
        groups["GridSybil, without pseudonym 1"] = groups["GridSybil"].filter(
            pl.col("pseudonym") != "1"
        )
        row(recipe, "Beacons", "Flagged, from the tenth", "Flagged, all", "Named rightly, all")
        for name, rows in groups.items():
            if len(rows):
                flagged = rows["verdict"] != NORMAL
                shares = flagged.filter(rows["settled"]), flagged, rows["verdict"] == rows["label"]
                row(name, f"{len(rows):,}", *(f"{share.mean():.2%}" for share in shares))


def scale(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(run_in_subprocess(simulate, Path(folder)))
        print(run_in_subprocess(make_features, Path(folder)))


def simulate(folder: Path) -> str:
    started = time.perf_counter()
    V2X.simulate(folder, 0, MIXALL_SCALE)
    return f"Simulated in {time.perf_counter() - started:.0f} s"


def make_features(folder: Path) -> str:
    started, cpu = time.perf_counter(), time.process_time()
    plan, data = load_data([folder])
    learn = (data.records["part"] == "train").to_numpy()
    all_rows = np.ones(len(learn), bool)
    profile, _ = Plausibility.learn_and_extract(data.records, learn, all_rows, plan.options)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9

    def seconds_each(chunks: list[pl.DataFrame]) -> float:
        tracker = profile.tracker()
        started = time.thread_time()
        for chunk in chunks:
            tracker.update(chunk)
        return (time.thread_time() - started) / len(chunks)

    rate = 100_000 / seconds_each(list(data.records.head(3_000_000).iter_slices(100_000)))
    call = seconds_each(list(data.records.head(20_000).iter_slices(4)))
    return (
        f"{len(learn):,} simulated beacons read, split and made features in {seconds:.1f} s "
        f"({cpu:.1f} s of CPU) and {peak:.2f} GB\nThe checks alone: {rate / 1e6:.1f} million "
        f"beacons a second on one core, and {call * 1e6:.0f} µs for a call with four beacons"
    )


def run_in_subprocess(work: Callable[[Path], str], folder: Path) -> str:
    """A fresh process has a peak of memory that no earlier work has raised."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, folder).result()


def load_honest(**settings: Any) -> tuple[Plan, DataSet]:
    """As `train --clean` on the honest beacons of the real files."""
    with tempfile.TemporaryDirectory() as folder:
        for number, recording in enumerate(open_recordings([real(MESSAGES)])):
            honest = recording.whole().filter(label=NORMAL)
            V2X.injector.write(honest, Path(folder, f"honest-{number}.csv"))
        return load_data([folder], clean=True, **settings)


def fit(plan: Plan, data: DataSet, recipe: str) -> Detector:
    features = extract_features(plan, data, plan.recipes[recipe].features)
    return fit_recipe(plan, features, recipe).detector


def trial(plan: Plan, detector: Detector, records: pl.DataFrame, part: str) -> ScoredPart:
    return score_part(detector, records, part, plan)


def early(key: str) -> pl.Expr:
    """Whether a beacon comes before its track has filled a window."""
    return pl.int_range(pl.len()).over("recording", key) < WINDOW - 1


def whole_windows(records: pl.DataFrame) -> pl.DataFrame:
    return records.with_columns(context_only=pl.col("context_only") | early("sender"))


def interval(scores: dict[str, Any], metric: str) -> str:
    low, high = scores["intervals"][metric]
    return f"{scores[metric]:.4f} ({low:.3f} to {high:.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", action="append", choices=V2X.defaults.recipes)
    parser.add_argument("--part", default="test", choices=["selection", "test"])
    run_chosen(parser, published, injected, clean, scale)
