"""A trial is one entry in one round. Each result is kept on disk, so a study resumes."""

import hashlib
import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from time import thread_time
from typing import Any

import numpy as np
import polars as pl

from roadsentry.atomic import write_text
from roadsentry.detection.detector import Detector, attack_scores
from roadsentry.evaluation.metrics import score_verdicts, trade_off
from roadsentry.models.contract import Model
from roadsentry.models.external import External
from roadsentry.papers.design import Entry, Experiment, Leak, PublishersTest, Study
from roadsentry.papers.material import Material
from roadsentry.papers.protocols import Protocol, check_round, leaks_in
from roadsentry.pipeline.features import Features
from roadsentry.pipeline.fitting import Fitted, fit_model
from roadsentry.pipeline.recipes import as_model, build_pipeline
from roadsentry.pipeline.results import LIBRARIES
from roadsentry.preparation.sample import Sample, draw
from roadsentry.preparation.selection import Correlation, correlations
from roadsentry.preparation.steps import STATISTICS_ROWS, Prepared, fit_step
from roadsentry.progress import say
from roadsentry.reports.wording import counted
from roadsentry.scoring.layers import Layers
from roadsentry.settings import Plan

Result = dict[str, Any]
VERSIONS = [version(library) for library in LIBRARIES]


@dataclass(frozen=True, eq=False)
class Line:
    """An entry of an experiment, on one material, with some of the paper's leaks."""

    material: Material
    experiment: Experiment
    entry: Entry
    leaks: tuple[Leak, ...]
    without: tuple[str, ...] = ()

    def __str__(self) -> str:
        place = f"{self.material.name}, {self.experiment.name}"
        leaks = f", with {counted(len(self.leaks), 'leak')}" if self.leaks else ""
        return f"{place}: {self.entry.name}{leaks}"

    @property
    def protocol(self) -> tuple[Any, ...]:
        """The arguments of its `Protocol`."""
        scheme, level = self.experiment.scheme, self.experiment.classes
        return self.material, self.leaks, scheme, level, self.entry.recipe.features, self.without

    def build(self, plan: Plan) -> tuple[list[Any], Model]:
        recipe, name = self.entry.recipe, self.entry.name
        settings = recipe.model | self.entry.thrift
        pipeline = build_pipeline(
            recipe.model_copy(update={"model": settings}), plan.seed, f"recipes.{name}"
        )
        *steps, model = pipeline.named_steps.values()
        return steps, as_model(model)

    def path(self, cache: Path, number: int) -> Path:
        """Named by the data, the settings and the versions. Of code, only an estimator's counts."""
        material, *protocol = self.protocol
        steps, model = self.build(material.plan)
        plan = material.plan.model_dump(include={"seed": True, "training": {"most_rows"}})
        settings = steps, type(model).__name__, model.get_params(), self.entry.sample
        key = material.digest, protocol, plan, settings, self.entry.layers, number
        text = repr((key, VERSIONS, _source(model)))
        return cache / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.json"

    def results(self, cache: Path) -> list[Result]:
        return [json.loads(self.path(cache, n).read_bytes()) for n in range(self.entry.rounds)]


def lines_of(study: Study, material: Material) -> Iterator[Line]:
    """Each entry with all leaks and with none, and the traced one with each number between."""
    leaks = leaks_in(study, material)
    for experiment in study.experiments:
        test_files = any(read.held_out for read in material.reads)
        if isinstance(experiment.scheme, PublishersTest) and not test_files:
            continue
        for entry in experiment.entries:
            gone = {len(leaks)} if experiment.leak_free_only else {0, len(leaks)}
            if (experiment.name, entry.name) == study.traced:
                gone = set(range(len(leaks) + 1))
            for count in sorted(gone):
                yield Line(material, experiment, entry, leaks[count:], study.without)


def unfinished(lines: list[Line], cache: Path) -> list[list[Line]]:
    """The lines that lack a result, in batches that share their rounds."""
    batches: dict[tuple[Any, ...], list[Line]] = {}
    for line in lines:
        if not all(line.path(cache, n).exists() for n in range(line.entry.rounds)):
            batches.setdefault(line.protocol, []).append(line)
    return list(batches.values())


def run_batch(lines: list[Line], cache: Path) -> None:
    protocol = Protocol(*lines[0].protocol)
    for number in range(max(line.entry.rounds for line in lines)):
        round_ = Round(protocol, number)
        for line in lines:
            if number < line.entry.rounds and not (path := line.path(cache, number)).exists():
                started = thread_time()
                result = round_.run(line)
                result["cpu_seconds"] = thread_time() - started
                write_text(path, json.dumps(result))
                say(f"  {line}, round {number + 1}: {result['cpu_seconds']:.1f} s", "dim")


class Round:
    """Entries that begin with the same steps share them, and depths share their fit."""

    def __init__(self, protocol: Protocol, number: int) -> None:
        self.protocol, self.number, self.plan = protocol, number, protocol.plan(number)
        self.prepared: dict[str, Prepared] = {}
        self.fits: dict[str, Fitted] = {}

    def run(self, line: Line) -> Result:
        entry, (steps, model) = line.entry, line.build(self.plan)
        features, prepared, later = self.protocol.rows(self.number, steps)
        check_round(features, line.material)
        stages = [prepared]
        for done, step in enumerate(later, len(steps) - len(later) + 1):
            if (key := repr(steps[:done])) not in self.prepared:
                self.prepared[key] = fit_step(step, stages[-1], self._rng(done))
            stages.append(self.prepared[key])
        gain = model.get_params().get("gain")
        if entry.layers:
            model.set_params(gain=-np.inf)
        if (key := repr((steps, type(model), model.get_params(), entry.sample))) not in self.fits:
            self.fits[key] = self._fit(features, stages[-1], model, entry.sample)
        fitted = self.fits[key]
        detector = _cut(fitted, entry.layers, gain) if entry.layers else fitted.detector
        held_out = _sampled(features.held_out, entry.sample, self._rng(0))
        thinned = len(held_out) < len(features.held_out)
        before = self.protocol.before_balancing(features, steps).tolist()
        balance = {"before": dict(zip(features.classes, before, strict=True))}
        return {
            **fitted.facts,
            **_score(detector, features, held_out),
            "balance": fitted.facts["balance"] | balance,
            "test_to_train": len(features.held_out) / len(features.train),
            "layers": len(getattr(detector.scorer, "layers", [])),
            "correlations": self._correlations(later, stages) if entry.layers == "grown" else {},
            "notes": fitted.notes + [f"It was scored on {entry.sample or 0:,} rows."] * thinned,
        }

    def _fit(self, rows: Features, prepared: Prepared, model: Model, most: int | None) -> Fitted:
        train, started = _sampled(prepared.sample, most, self._rng(0)), thread_time()
        fitted = fit_model(self.plan, rows, replace(prepared, sample=train), model)
        notes = [*rows.notes, *model.notes_]
        if len(train) < len(prepared.sample):
            notes.append(f"It learned from a sample of {most:,} rows.")
        facts = fitted.facts | {"fit_seconds": thread_time() - started}
        return Fitted(fitted.detector, facts, notes)

    def _rng(self, step: int) -> np.random.Generator:
        """One for each step, so that a result does not depend on which entries ran before it."""
        return np.random.default_rng([self.plan.seed, step])

    def _correlations(self, steps: list[Any], stages: list[Prepared]) -> dict[str, Any]:
        """Either side of the step that drops correlated features, and as the model gets them."""
        places = [i for i, step in enumerate(steps) if isinstance(step, Correlation)]
        if self.number or not places:
            return {}
        titles = {"all features": places[0], "after selection": places[0] + 1, "at the end": -1}
        return {
            title: correlations(stages[place].sample.drawn(STATISTICS_ROWS, self._rng(0)).features)
            .round(2)
            .tolist()
            for title, place in titles.items()
        }


def _sampled(sample: Sample, most: int | None, rng: np.random.Generator) -> Sample:
    """The classes keep their shares, and each at least one row."""
    if not most or len(sample) <= most:
        return sample
    quotas = np.ceil(np.bincount(sample.labels) * most / len(sample)).astype(int)
    return sample.take(draw(sample.labels, quotas, rng))


def _cut(fitted: Fitted, layers: int | str, gain: float) -> Detector:
    """A DFSENet that was made to grow every layer, cut back to `layers` or to where it stalled."""
    detector = fitted.detector
    assert isinstance(detector.scorer, Layers)
    if not isinstance(layers, int):
        recalls = fitted.facts["history"]["macro recall by depth"]
        layers = int(np.argmax(np.diff(recalls, append=-np.inf) <= gain)) + 1
    return replace(detector, scorer=Layers(detector.scorer.layers[:layers]))


def _score(detector: Detector, features: Features, held_out: Sample) -> Result:
    """The verdict is the likeliest class, as in the papers: no threshold is tuned."""
    detector.probabilities(held_out.features[:1])  # so that loading compiled code is not timed
    started = thread_time()
    probabilities = detector.probabilities(held_out.features)
    seconds = thread_time() - started
    codes = np.array([features.classes.index(name) for name in detector.classes])
    verdicts, scores = codes[probabilities.argmax(axis=1)], attack_scores(probabilities)
    names = pl.Series(features.classes)
    assert held_out.units is not None
    return {
        **score_verdicts(
            names[held_out.labels], names[verdicts], scores, held_out.units, features.classes
        ),
        "curve": trade_off(held_out.labels > 0, scores),
        "microseconds_per_record": seconds / len(held_out) * 1e6,
    }


def _source(model: Model) -> str:
    """The file that defines an estimator, since a researcher edits it between runs."""
    if isinstance(model, External):
        kind = type(model.estimator)
        with suppress(OSError, TypeError):
            return Path(inspect.getfile(kind)).read_text(encoding="utf-8")
    return ""
