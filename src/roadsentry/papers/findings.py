"""What a study's trials add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from roadsentry.evaluation.metrics import fractions
from roadsentry.papers.design import Leak, Study
from roadsentry.papers.material import Material
from roadsentry.papers.protocols import leaks_in
from roadsentry.papers.trials import Line, Result

PAPER, LEAK_FREE = "paper", "leak-free"
COUNTS = ("records", "attacks", "missed", "false_alarms")
MEANS = ("auc", "fit_seconds", "microseconds_per_record")


@dataclass(frozen=True, eq=False)
class Finding:
    """A line with the result of each of its rounds."""

    line: Line
    results: list[Result]

    @cached_property
    def confusion(self) -> dict[str, Any]:
        """Of all rounds together."""
        matrices = [result["confusion"] for result in self.results]
        labels = list(dict.fromkeys(label for each in matrices for label in each["labels"]))
        counts = np.zeros((len(labels), len(labels)), int)
        for each in matrices:
            places = [labels.index(label) for label in each["labels"]]
            counts[np.ix_(places, places)] += each["counts"]
        return {"labels": labels, "counts": counts.tolist()}

    @cached_property
    def scores(self) -> dict[str, Any]:
        """Counts and fractions are of all rounds together. The rest are the rounds' means."""
        pooled = fractions(np.array(self.confusion["counts"]))
        bounds = np.mean([result["intervals"]["accuracy"] for result in self.results], axis=0)
        return {
            **{name: None if np.isnan(value) else float(value) for name, value in pooled.items()},
            **{name: sum(result[name] for result in self.results) for name in COUNTS},
            **{name: self._over_rounds(name, np.mean) for name in MEANS},
            "accuracy_low": float(bounds[0]),
            "accuracy_high": float(bounds[1]),
            "macro_f1_spread": self._over_rounds("macro_f1", stats.tstd, least=2),
            "rounds": len(self.results),
        }

    @property
    def published(self) -> float | None:
        return self.line.entry.published.get(self.line.material.public)

    @property
    def notes(self) -> list[str]:
        entry = self.line.entry
        notes = list(self.results[0]["notes"])
        if entry.thrift:
            changes = ", ".join(f"{name} {value:,}" for name, value in entry.thrift.items())
            notes.append(f"To save time: {changes}.")
        if entry.layers == "grown":
            depths = ", ".join(str(result["layers"]) for result in self.results)
            notes.append(f"Layers kept, {PAPER if self.line.leaks else LEAK_FREE}: {depths}.")
        return notes

    def _over_rounds(self, name: str, summary: Any, least: int = 1) -> float | None:
        values = [result[name] for result in self.results if result.get(name) is not None]
        return float(summary(values)) if len(values) >= least else None


@dataclass(frozen=True)
class Difference:
    """Of one measure, between two findings on the same rounds. `interval` is its 95% one."""

    mean: float
    interval: tuple[float, float] | None
    wins: int
    rounds: int

    @property
    def verdict(self) -> str:
        if self.interval and self.interval[0] > 0:
            return "holds"
        return "the opposite holds" if self.interval and self.interval[1] < 0 else "not shown"


def difference(ours: Sequence[Result], theirs: Sequence[Result], measure: str) -> Difference:
    """Rounds share much of their training data, so the plain t interval would be too narrow.

    This is the corrected resampled one (Nadeau and Bengio, Machine Learning 52, 2003).
    """
    pairs = [(a[measure], b[measure]) for a, b in zip(ours, theirs, strict=False)]
    gaps = np.array([a - b for a, b in pairs if a is not None and b is not None])
    count, mean, interval = len(gaps), float(gaps.sum() / max(len(gaps), 1)), None
    if count > 1:
        error = np.sqrt(gaps.var(ddof=1) * (1 / count + ours[0]["test_to_train"]))
        reach = float(stats.t.ppf(0.975, count - 1) * error)
        interval = max(mean - reach, -1), min(mean + reach, 1)
    return Difference(mean, interval, int((gaps > 0).sum()), count)


@dataclass(frozen=True, eq=False)
class Section:
    """The findings of a study on one material."""

    study: Study
    material: Material
    findings: list[Finding]

    @cached_property
    def leaks(self) -> tuple[Leak, ...]:
        return leaks_in(self.study, self.material)

    @property
    def protocols(self) -> dict[str, tuple[Leak, ...]]:
        return ({PAPER: self.leaks} if self.leaks else {}) | {LEAK_FREE: ()}

    def under(self, experiment: str, leaks: tuple[Leak, ...]) -> dict[str, Finding]:
        """An experiment's findings, by their entries' names."""
        return {
            finding.line.entry.name: finding
            for finding in self.findings
            if (finding.line.experiment.name, finding.line.leaks) == (experiment, leaks)
        }

    def ladder(self) -> list[Finding]:
        """The traced entry with all leaks, then with one fewer, and so on."""
        if not self.study.traced:
            return []
        experiment, name = self.study.traced
        return [self.under(experiment, self.leaks[n:])[name] for n in range(len(self.leaks) + 1)]

    def against_reference(self, finding: Finding) -> Difference | None:
        reference = self.under(finding.line.experiment.name, ()).get(self.study.reference or "")
        if not reference or reference is finding:
            return None
        return difference(finding.results, reference.results, "macro_f1")

    def rows(self) -> list[dict[str, Any]]:
        """As `--json` prints them. Those with some leaks but not all are the experiment `leaks`."""
        return [self._row(finding) for finding in self.findings]

    def _row(self, finding: Finding) -> dict[str, Any]:
        line, scores = finding.line, finding.scores
        row = {
            "experiment": line.experiment.name,
            "model": line.entry.name,
            "protocol": PAPER if line.leaks else LEAK_FREE,
            "accuracy": scores["accuracy"],
            "macro_f1": scores["macro_f1"],
            "published": finding.published,
            "dataset": self.material.name,
            "simulated": self.material.data.simulated,
            "injected": self.material.plan.data.clean,
            "comparable": finding.published is not None and not self.material.mismatch(self.study),
            "leaks": list(line.leaks),
            **scores,
            "notes": finding.notes,
        }
        if line.leaks not in self.protocols.values():
            gone = " or ".join(leak for leak in self.leaks if leak not in line.leaks)
            model = f"{line.entry.name}, without {gone}"
            row |= {"experiment": "leaks", "model": model, "published": None, "comparable": False}
        if self.study.reference:
            gap = self.against_reference(finding)
            low, high = gap.interval if gap and gap.interval else (None, None)
            row |= {"reference": self.study.reference, "macro_f1_difference": gap and gap.mean}
            row |= {"difference_low": low, "difference_high": high}
        return row
