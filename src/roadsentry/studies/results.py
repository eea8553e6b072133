"""What a study's trials add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import stdev
from typing import Any

import numpy as np
from scipy import stats

from roadsentry.evaluation.metrics import mean, pool
from roadsentry.evaluation.scores import Fraction, Scores
from roadsentry.studies.data import StudyData
from roadsentry.studies.design import Leak, Study
from roadsentry.studies.protocols import leaks_in
from roadsentry.studies.trials import Line, Trial

PAPER, LEAK_FREE = "paper", "leak-free"


@dataclass(frozen=True, eq=False)
class StudyResult:
    """A line with the trial of each of its rounds."""

    line: Line
    trials: list[Trial]

    @property
    def rounds(self) -> list[Scores]:
        return [trial["test"] for trial in self.trials]

    @cached_property
    def scores(self) -> Scores:
        return pool(self.rounds)

    @property
    def spread(self) -> float | None:
        """The standard deviation of macro F1 between the rounds."""
        f1_scores = [scores["macro_f1"] for scores in self.rounds]
        return stdev(f1_scores) if len(f1_scores) > 1 else None

    @property
    def fit_seconds(self) -> float | None:
        return mean(trial.get("fit_seconds") for trial in self.trials)

    @property
    def published(self) -> float | None:
        return self.line.entry.published.get(self.line.data.public)

    @property
    def notes(self) -> list[str]:
        entry = self.line.entry
        notes = list(self.trials[0]["notes"])
        if entry.reduced:
            changes = ", ".join(f"{name} {value:,}" for name, value in entry.reduced.items())
            notes.append(f"To save time: {changes}.")
        if entry.layers == "grown":
            depths = ", ".join(str(trial["layers"]) for trial in self.trials)
            notes.append(f"Layers kept, {PAPER if self.line.leaks else LEAK_FREE}: {depths}.")
        return notes


@dataclass(frozen=True)
class Difference:
    """How far one result leads another on the same rounds, with a 95% confidence `interval`."""

    mean: float
    interval: tuple[float, float] | None
    wins: int
    rounds: int

    @property
    def verdict(self) -> str:
        if self.interval and self.interval[0] > 0:
            return "holds"
        return "the opposite holds" if self.interval and self.interval[1] < 0 else "not shown"


def difference(ours: Sequence[Trial], theirs: Sequence[Trial], measure: Fraction) -> Difference:
    """Rounds share much of their training data, so the plain t interval would be too narrow.

    This is the corrected resampled one (Nadeau and Bengio, Machine Learning 52, 2003).
    """
    pairs = [
        (our_trial["test"][measure], their_trial["test"][measure])
        for our_trial, their_trial in zip(ours, theirs, strict=False)
    ]
    gaps = np.array([our - their for our, their in pairs if our is not None and their is not None])
    count = len(gaps)
    gap = float(gaps.sum() / max(count, 1))
    interval = None
    if count > 1:
        error = np.sqrt(gaps.var(ddof=1) * (1 / count + ours[0]["test_to_train"]))
        reach = float(stats.t.ppf(0.975, count - 1) * error)
        interval = max(gap - reach, -1), min(gap + reach, 1)
    return Difference(gap, interval, int((gaps > 0).sum()), count)


@dataclass(frozen=True, eq=False)
class Section:
    """The results of a study on one data set."""

    study: Study
    data: StudyData
    results: list[StudyResult]

    @cached_property
    def leaks(self) -> tuple[Leak, ...]:
        return leaks_in(self.study, self.data)

    @property
    def protocols(self) -> dict[str, tuple[Leak, ...]]:
        return {PAPER: self.leaks, LEAK_FREE: ()} if self.leaks else {LEAK_FREE: ()}

    def under(self, experiment: str, leaks: tuple[Leak, ...]) -> dict[str, StudyResult]:
        """An experiment's results, by their entries' names."""
        return {
            result.line.entry.name: result
            for result in self.results
            if (result.line.experiment.name, result.line.leaks) == (experiment, leaks)
        }

    def ablation(self) -> list[StudyResult]:
        """The traced entry with all leaks, then with one fewer, and so on."""
        if not self.study.traced:
            return []
        experiment, name = self.study.traced
        return [self.under(experiment, self.leaks[n:])[name] for n in range(len(self.leaks) + 1)]

    def against_reference(self, result: StudyResult) -> Difference | None:
        reference = self.under(result.line.experiment.name, ()).get(self.study.reference or "")
        if not reference or reference is result:
            return None
        return difference(result.trials, reference.trials, "macro_f1")

    def rows(self) -> list[dict[str, Any]]:
        """As `--json` prints them. Those with some leaks but not all are the experiment `leaks`."""
        return [self._row(result) for result in self.results]

    def _row(self, result: StudyResult) -> dict[str, Any]:
        line, scores = result.line, result.scores
        row = {
            "experiment": line.experiment.name,
            "model": line.entry.name,
            "protocol": PAPER if line.leaks else LEAK_FREE,
            "accuracy": scores["accuracy"],
            "macro_f1": scores["macro_f1"],
            "published": result.published,
            "dataset": self.data.name,
            "simulated": self.data.dataset.simulated,
            "injected": self.data.plan.data.clean,
            "comparable": result.published is not None and not self.data.mismatch(self.study),
            "leaks": list(line.leaks),
            **{key: value for key, value in scores.items() if not isinstance(value, dict)},
            "accuracy_low": scores["intervals"]["accuracy"][0],
            "accuracy_high": scores["intervals"]["accuracy"][1],
            "macro_f1_spread": result.spread,
            "fit_seconds": result.fit_seconds,
            "rounds": len(result.trials),
            "notes": result.notes,
        }
        if line.leaks not in self.protocols.values():
            gone = " or ".join(leak for leak in self.leaks if leak not in line.leaks)
            model = f"{line.entry.name}, without {gone}"
            row |= {"experiment": "leaks", "model": model, "published": None, "comparable": False}
        if self.study.reference:
            gap = self.against_reference(result)
            low, high = gap.interval if gap and gap.interval else (None, None)
            row |= {
                "reference": self.study.reference,
                "macro_f1_difference": gap.mean if gap else None,
                "difference_low": low,
                "difference_high": high,
            }
        return row
