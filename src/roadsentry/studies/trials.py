"""A trial is one entry in one round. Each result is kept on disk, so a study resumes."""

import hashlib
import inspect
import json
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from time import thread_time
from typing import Any, NotRequired, cast

import numpy as np
from sklearn.base import BaseEstimator

from roadsentry.atomic import write_text
from roadsentry.detection.detector import Detector
from roadsentry.errors import DataError
from roadsentry.evaluation.scores import Scores, TrainingFacts
from roadsentry.models.dfsenet import DFSENet
from roadsentry.pipeline.evaluator import score_rows
from roadsentry.pipeline.features import Features
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.recipes import build_pipeline
from roadsentry.pipeline.results import LIBRARIES
from roadsentry.pipeline.training import fit_uncalibrated
from roadsentry.preparation.balancing import balance
from roadsentry.preparation.sample import Sample, draw
from roadsentry.preparation.selection import correlations
from roadsentry.preparation.steps import STATISTICS_ROWS, Prepared, fit_step
from roadsentry.progress import say
from roadsentry.reports.wording import counted
from roadsentry.scoring.composites import Layers
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.transforms import Take, apply_all
from roadsentry.settings import Recipe, import_paths
from roadsentry.studies.data import StudyData
from roadsentry.studies.design import Entry, Experiment, Leak, PublishersTest, Study
from roadsentry.studies.protocols import Protocol, leaks_in

VERSIONS = [version(library) for library in LIBRARIES]
ABOVE_HALF = 0.500001  # a tie goes to normal traffic


class Trial(TrainingFacts):
    test: Scores
    notes: list[str]
    test_to_train: float
    layers: NotRequired[int]
    correlations: NotRequired[dict[str, list[list[float]]]]


@dataclass(eq=False)
class Subsample(BaseEstimator):
    """A sampler of about `rows` rows. The classes keep their shares, and each at least one row."""

    rows: int
    random_state: int = 0

    def fit_resample(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        quotas = np.ceil(np.bincount(y) * min(self.rows / len(y), 1)).astype(int)
        self.sample_indices_ = draw(y, quotas, np.random.default_rng(self.random_state))
        return X[self.sample_indices_], y[self.sample_indices_]


@dataclass
class Likeliest(Scorer):
    """Normal against the likeliest attack alone, so that a verdict is the likeliest class."""

    scorer: Scorer

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        of_all = self.scorer.probabilities(features)
        return of_all / (of_all[:, :1] + of_all[:, 1:].max(axis=1, keepdims=True))

    @property
    def work(self) -> float:
        return self.scorer.work


@dataclass(frozen=True, eq=False)
class Line:
    """An entry of an experiment, on one data set, with some of the paper's leaks."""

    data: StudyData
    experiment: Experiment
    entry: Entry
    leaks: tuple[Leak, ...]
    without: tuple[str, ...] = ()

    def __str__(self) -> str:
        place = f"{self.data.name}, {self.experiment.name}"
        leaks = f", with {counted(len(self.leaks), 'leak')}" if self.leaks else ""
        return f"{place}: {self.entry.name}{leaks}"

    @property
    def protocol(self) -> Protocol:
        scheme, level = self.experiment.scheme, self.experiment.classes
        features = self.entry.recipe.features
        return Protocol(self.data, self.leaks, scheme, level, features, self.without)

    def path(self, cache: Path, number: int) -> Path:
        """A trial's file, named by its data, its settings, the libraries and the user's code."""
        entry, experiment, plan = self.entry, self.experiment, self.data.plan
        features = entry.recipe.features
        protocol = [self.leaks, experiment.scheme, experiment.classes, features, self.without]
        settings = entry.recipe.model_dump(), entry.reduced, entry.sample, entry.layers
        key = self.data.digest, protocol, plan.seed, plan.training.most_rows, settings, number
        text = repr((key, VERSIONS, _sources(entry)))
        return cache / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.json"

    def paths(self, cache: Path) -> Iterator[Path]:
        return (self.path(cache, number) for number in range(self.entry.rounds))

    def trials(self, cache: Path) -> list[Trial]:
        return [json.loads(path.read_bytes()) for path in self.paths(cache)]


def lines_of(study: Study, data: StudyData) -> Iterator[Line]:
    """Each entry with all leaks and with none, and the traced one with each number between."""
    leaks = leaks_in(study, data)
    for experiment in study.experiments:
        if isinstance(experiment.scheme, PublishersTest) and not data.has_test_files:
            continue
        for entry in experiment.entries:
            gone = {len(leaks)} if experiment.leak_free_only else {0, len(leaks)}
            if (experiment.name, entry.name) == study.traced:
                gone = set(range(len(leaks) + 1))
            for count in sorted(gone):
                yield Line(data, experiment, entry, leaks[count:], study.without)


def unfinished(lines: list[Line], cache: Path) -> list[list[Line]]:
    """The lines that lack a result, in batches that share their rounds."""
    batches: dict[Protocol, list[Line]] = {}
    for line in lines:
        if not all(path.exists() for path in line.paths(cache)):
            batches.setdefault(line.protocol, []).append(line)
    return list(batches.values())


def run_batch(lines: list[Line], cache: Path) -> None:
    protocol = lines[0].protocol
    for number in range(max(line.entry.rounds for line in lines)):
        round_ = Round(protocol, number)
        for line in lines:
            if number < line.entry.rounds and not (path := line.path(cache, number)).exists():
                started = thread_time()
                write_text(path, json.dumps(round_.trial(line.entry)))
                say(f"  {line}, round {number + 1}: {thread_time() - started:.1f} s", "dim")


class Round:
    """Entries that begin with the same steps share them, and depths share their fit."""

    def __init__(self, protocol: Protocol, number: int) -> None:
        self.protocol = protocol
        self.number = number
        self.plan = protocol.data.seeded(number)
        self.prepared: dict[str, Prepared] = {}
        self.fits: dict[str, Fitted] = {}

    def trial(self, entry: Entry) -> Trial:
        features, recipe = self.protocol.rows(self.number, entry.recipe)
        train, test = features.train, features.held_out
        if train.labels.all() or not train.labels.any() or not len(test):
            raise DataError(
                f"The files of {self.plan.name} are too small: a split leaves no attack or no "
                "normal traffic to learn from, or nothing to score. Give more data."
            )
        fitted = self._fit(entry, features, recipe)
        detector = _cut(fitted, entry) if entry.layers else fitted.detector
        trial = {**fitted.facts, "notes": [*fitted.notes], "test_to_train": len(test) / len(train)}
        if entry.sample and len(test) > entry.sample:
            test = balance(Subsample(entry.sample, self.plan.seed), test)
            trial["notes"].append(f"It was scored on {entry.sample:,} rows.")
        untuned = replace(detector, scorer=Likeliest(detector.scorer), threshold=ABOVE_HALF)
        trial["test"] = score_rows(untuned, test, features.classes, with_curve=True)
        if Leak.BALANCED_FIRST in self.protocol.leaks:
            sizes = np.bincount(self.protocol.unsplit.train.labels).tolist()
            trial["balance"]["before"] = dict(zip(features.classes, sizes, strict=True))
        if isinstance(detector.scorer, Layers) and entry.layers == "grown":
            trial["layers"] = len(detector.scorer.layers)
            trial["correlations"] = {} if self.number else _correlations(detector, train)
        return cast(Trial, trial)

    def _fit(self, entry: Entry, features: Features, recipe: Recipe) -> Fitted:
        """`recipe` is what is left of the entry's once the protocol's leaks have run."""
        steps, model = _steps_and_model(entry, recipe)
        if (key := repr((entry.recipe.steps, steps, model))) in self.fits:
            return self.fits[key]
        done: list[Any] = entry.recipe.steps[: len(entry.recipe.steps) - len(recipe.steps)]
        notes = []
        seconds = []

        def run(_: str, function: Callable[..., Any], *arguments: Any) -> Any:
            if function is not fit_step:
                started = thread_time()
                made = function(*arguments)
                seconds.append(thread_time() - started)
                return made
            step, before, _ = arguments
            done.append(pickle.dumps(step))
            if not (after := self.prepared.get(repr(done))):
                # A generator for each step, so that no result depends on the entries before it.
                rng = np.random.default_rng([self.plan.seed, len(done)])
                after = self.prepared[repr(done)] = fit_step(step, before, rng)
            if isinstance(step, Subsample) and len(after.sample) < len(before.sample):
                notes.append(f"It learned from a sample of {step.rows:,} rows.")
            return after

        plan = self.plan.model_copy(
            update={"recipes": {entry.name: Recipe(steps=steps, model=model)}}
        )
        fitted = fit_uncalibrated(plan, features, entry.name, run)
        facts = fitted.facts | {"fit_seconds": sum(seconds)}
        self.fits[key] = Fitted(fitted.detector, facts, fitted.notes + notes)
        return self.fits[key]


def _steps_and_model(entry: Entry, recipe: Recipe) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Those of the recipe, with the changes that the entry asks for."""
    steps = list(recipe.steps)
    if entry.sample:
        steps.append({"name": f"{__name__}.Subsample", "rows": entry.sample})
    model = recipe.model | entry.reduced
    if entry.layers:  # No setting makes it grow every layer, but its class takes any gain.
        model |= {"name": f"{DFSENet.__module__}.DFSENet", "gain": -np.inf}
    return steps, model


def _cut(fitted: Fitted, entry: Entry) -> Detector:
    """A DFSENet that grew every layer, cut back to the entry's depth or to where it stalled."""
    detector, layers = fitted.detector, entry.layers
    assert isinstance(detector.scorer, Layers)
    if not isinstance(layers, int):
        gains = np.diff(fitted.facts["history"]["macro recall by depth"], append=-np.inf)
        layers = int(np.argmax(gains <= entry.recipe.model.get("gain", DFSENet.gain))) + 1
    return replace(detector, scorer=Layers(detector.scorer.layers[:layers]))


def _correlations(detector: Detector, train: Sample) -> dict[str, list[list[float]]]:
    """The features' correlations before and after the first selection, and at the model."""
    steps = detector.transforms
    at = next((i for i, step in enumerate(steps) if isinstance(step, Take)), None)
    if at is None:
        return {}
    rows = train.drawn(STATISTICS_ROWS, np.random.default_rng(0))
    stages = {"all features": steps[:at], "after selection": steps[: at + 1], "at the end": steps}
    return {
        title: correlations(apply_all(stage, rows.features)).round(2).tolist()
        for title, stage in stages.items()
    }


def _sources(entry: Entry) -> list[str]:
    """The files that define a recipe's imported classes, since a researcher edits them."""
    build_pipeline(entry.recipe, 0, f"recipes.{entry.name}")  # which says what cannot be imported
    sources = []
    for path in import_paths(entry.recipe.model_dump()):
        with suppress(OSError, TypeError):
            sources.append(Path(inspect.getfile(resolve_name(path))).read_text(encoding="utf-8"))
    return sources
