"""The words in which a study is declared."""

from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self

from roadsentry.domains.labels import Level
from roadsentry.evaluation.scores import Fraction
from roadsentry.settings import Recipe

Effort = Literal["quick", "usual", "full"]

# A recipe with these `features` gets the inputs that the papers use (`Papers.paper_inputs`).
PAPERS = "papers"

FULL_SEEDS = 10
QUICK_ROUNDS, QUICK_ROWS = 2, 3000
QUICK_SETTINGS = {
    "epochs": 8,
    "trees": 10,
    "rounds": 6,
    "max_iter": 60,
    "n_estimators": 10,
    "most_rows": QUICK_ROWS,
}


class Leak(StrEnum):
    """These are listed in the order in which the report takes them away."""

    BALANCED_FIRST = "balancing before the split"
    PREPARED_FIRST = "selection and scaling before the split"
    IDENTIFIERS = "identifiers as features"
    CLEAN_FILES = "normal traffic from attack-free files alone"
    TRUE_SENDERS = "windows that follow the true sender"
    SHUFFLED = "shuffled rows"


@dataclass(frozen=True)
class Folds:
    """A round is one fold of cross-validation."""

    count: int


@dataclass(frozen=True)
class Holdout:
    """A round is one seed's split."""

    test: float
    validation: float = 0.0


@dataclass(frozen=True)
class PublishersTest:
    """A round is one seed's model, tested on the file that the data's publisher set aside."""


@dataclass(frozen=True)
class AsPipeline:
    """A round is the split that the training pipeline makes with one seed."""


Scheme = Folds | Holdout | PublishersTest | AsPipeline


@dataclass(frozen=True)
class Entry:
    """One line of a table. `published` has the paper's accuracy on each public data set.

    Short of full effort it runs `rounds` rounds, learns from and scores at most `sample` rows, and
    has its model's settings changed by `reduced`. `layers` scores the first layers of a DFSENet, or
    as many as it would have grown, so that one fit serves every depth.
    """

    name: str
    recipe: Recipe
    published: dict[str, float] = field(default_factory=dict)
    _: KW_ONLY
    rounds: int = 3
    sample: int | None = None
    reduced: dict[str, Any] = field(default_factory=dict)
    layers: int | Literal["grown"] | None = None

    def at(self, effort: Effort, scheme: Scheme) -> Self:
        if effort == "full":
            rounds = scheme.count if isinstance(scheme, Folds) else FULL_SEEDS
            return replace(self, rounds=rounds, sample=None, reduced={})
        if effort == "usual":
            return self
        model = self.recipe.model | self.reduced
        less = {key: min(model[key], most) for key, most in QUICK_SETTINGS.items() if key in model}
        rounds = min(self.rounds, QUICK_ROUNDS)
        return replace(self, rounds=rounds, sample=QUICK_ROWS, reduced=self.reduced | less)


@dataclass(frozen=True)
class Experiment:
    """One table. Its first entry is the one that the figures show."""

    name: str
    scheme: Scheme
    classes: Level
    entries: list[Entry]
    _: KW_ONLY
    leak_free_only: bool = False
    sweep: bool = False  # the entries are named "MODEL, NUMBER", and drawn as curves


@dataclass(frozen=True)
class Claim:
    """That one entry beats another. Each is named by its experiment and its own name."""

    text: str
    better: tuple[str, str]
    worse: tuple[str, str]
    measure: Fraction = "macro_f1"


@dataclass(frozen=True)
class Study:
    """`records` is the size of each public data set in the paper. `traced` names the entry that
    is run with one leak fewer at a time, and `without` the classes that the paper leaves out.
    A comparison of methods has no leaks, and measures each entry against its `reference`.
    """

    name: str
    title: str
    experiments: list[Experiment]
    domains: tuple[str, ...] = ()
    leaks: tuple[Leak, ...] = ()
    traced: tuple[str, str] | None = None
    claims: list[Claim] = field(default_factory=list)
    records: dict[str, int] = field(default_factory=dict)
    without: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    reference: str | None = None

    def at(self, effort: Effort) -> Self:
        experiments = []
        for experiment in self.experiments:
            entries = [entry.at(effort, experiment.scheme) for entry in experiment.entries]
            experiments.append(replace(experiment, entries=entries))
        return replace(self, experiments=experiments)
