"""The score of a detector, as all of Roadsentry passes it on, stores it and prints it.

These are typed dictionaries, so a score is the JSON of `evaluate --json` and of `result.json` as it
stands. A fraction that the records leave undefined is None.
"""

from typing import Any, Literal, NotRequired, TypedDict

Fraction = Literal[
    "missed_rate",
    "false_alarm_rate",
    "accuracy",
    "two_class_accuracy",
    "precision",
    "recall",
    "f1",
    "macro_precision",
    "macro_recall",
    "macro_f1",
    "mcc",
    "auc",
]
# Points of the ROC and precision-recall curves, as `metrics.trade_off` gives them.
Curve = dict[str, list[float]]


class ClassScores(TypedDict):
    """`flagged` is the share that was called an attack, by whatever name."""

    records: int
    recall: float
    precision: float
    f1: float
    flagged: float


class Confusion(TypedDict):
    """A row of `counts` is a true class, and a column is a verdict."""

    labels: list[str]
    counts: list[list[int]]


class IncidentScores(TypedDict, total=False):
    """What an operator would have felt. It takes whole records, so rows of features have none."""

    false_incidents: int
    clean_hours: float | None
    false_incidents_per_hour: float | None
    false_incidents_per_hour_bound: float | None
    notices: int
    episodes: int
    episodes_found: int
    median_delay_seconds: float | None
    longest_delay_seconds: float | None


class Scores(IncidentScores):
    """`precision`, `recall` and `f1` are of attack against normal. Bounds hold with 95%."""

    records: int
    attacks: int
    missed: int
    false_alarms: int
    errors: int
    missed_rate: float | None
    false_alarm_rate: float | None
    false_alarm_rate_bound: float
    accuracy: float
    two_class_accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    macro_precision: float
    macro_recall: float
    macro_f1: float
    mcc: float | None
    auc: float | None
    intervals: dict[str, list[float]]
    classes: dict[str, ClassScores]
    confusion: Confusion
    unknown_rate: NotRequired[float]  # of attacks; not every stored result has it
    cost: NotRequired[float]  # the mean of `metrics.costs`
    brier_score: NotRequired[float]
    ordinary: bool  # the data set has no attacks, real or injected, to be tested on
    over_budget: NotRequired[str | None]  # how its false alarms pass the ceiling or the budget
    from_test_files: NotRequired[bool]  # the test part is the files that the user gave as such
    recorded_attacks: NotRequired[bool]  # those hold attacks, so none were injected into them
    broken_marks: NotRequired[list[str]]  # how it contradicts a person's marks
    microseconds_per_record: NotRequired[float]
    curve: NotRequired[Curve]


class AttackResult(TypedDict):
    """An episode of an attack, and the first `incident` about it, which `called` it some class."""

    name: str | None  # from the scenario of `inject`
    attack: str
    file: str
    line: int
    start: float | None
    seconds: float | None
    subjects: list[str]
    records: int
    flagged: int
    found: bool
    delay_seconds: float | None
    incident: str | None
    called: str | None
    checks: list[str]


class Evaluation(Scores):
    """The scores on a user's files, with what could not be scored."""

    simulated: bool
    warnings: list[str]
    injected: NotRequired[bool]
    model: NotRequired[dict[str, Any]]
    attack_results: NotRequired[list[AttackResult]]
    false_incident_list: NotRequired[list[dict[str, Any]]]
    incidents: NotRequired[int]
    muted: NotRequired[int]
    unwatched: NotRequired[list[dict[str, Any]]]
    unreadable: NotRequired[int]
    unreadable_attacks: NotRequired[int]
    unlabelled: NotRequired[int]


class TrainingFacts(TypedDict, total=False):
    """What a fit tells about itself, for the figures."""

    fit_seconds: float
    features: int
    balance: dict[str, dict[str, float]]
    history: dict[str, list[float]]
    feature_scores: dict[str, Any]
    threshold: float
    validation_trade_off: Curve
    first_stage_clears: float | None
    warnings: list[str]


class Result(TrainingFacts):
    """A recipe's `result.json`. The file also has the keys of its detector's `about`."""

    dataset: str
    recipe: str
    simulated: bool
    injected: bool
    bundle: str
    bytes: int
    work: float
    marks: NotRequired[dict[str, str]]  # the label of each incident that it learned from
    settings: dict[str, Any]
    versions: dict[str, str]
    notes: list[str]
    folds: list[Scores]
    unseen_attacks: dict[str, Scores]
    selection: Scores
    test: Scores


# The test scores by which versions are listed.
COMPARED = (
    "records", "attacks", "missed", "false_alarms", "missed_rate", "false_alarm_rate",
    "false_alarm_rate_bound", "accuracy", "macro_f1", "mcc", "auc", "microseconds_per_record",
    "false_incidents", "notices", "clean_hours", "false_incidents_per_hour_bound",
    "episodes", "episodes_found", "from_test_files", "recorded_attacks",
)  # fmt: skip
