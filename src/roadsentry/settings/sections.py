"""The sections of `params.yaml`. Their docstrings are the manual's reference."""

# ruff: noqa: RUF012 - pydantic copies mutable defaults

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from roadsentry.domains.labels import Level
from roadsentry.domains.options import Options
from roadsentry.reading.options import DomainName
from roadsentry.settings.values import Budget, Factor, Mute, Rows, Seed, Share, keeping_hex


class Split(Options):
    """A share that a `params.yaml` leaves out stays as in 0.1.0, so that no unit changes sides.

    Parameters
    ----------
    test
        The share of the units that is kept for the reported scores.
    validation
        The share for early stopping and the threshold.
    selection
        The share for the choice of the champion, and for the gate.
    order
        `hashed` gives a unit its part by its hash. `chronological` cuts each recording in order of
        time.
    """

    test: Share = 0.2
    validation: Share = 0.1
    selection: Share = 0.1
    order: Literal["hashed", "chronological"] = "hashed"

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.test + self.validation + self.selection > 0.9:
            raise ValueError("the shares must leave a tenth or more for training")
        return self


class SharedSplit(Split):
    """The split of every data set that has none of its own.

    Parameters
    ----------
    clean
        The shares that differ for data sets with `clean: true`.
    """

    clean: dict[Literal["test", "validation", "selection"], Share] = {}


class Training(Options):
    """How much work a recipe's training does.

    Parameters
    ----------
    folds
        The folds of cross-validation, from 2 to 20. 0 skips it.
    most_rows
        Above this many rows, the largest classes are thinned. Above 3 million records, whole units
        are drawn first. The report says so.
    fold_rows
        The same limit for each fold.
    leave_one_attack_out
        Also report how much of each attack is caught by a model that never saw it.
    """

    folds: Annotated[int, Field(ge=2, le=20)] | Literal[0] = 5
    most_rows: Rows = 400_000
    fold_rows: Rows = 15_000
    leave_one_attack_out: bool = False


class SharedTraining(Training):
    """The training of every data set that does not override it.

    Parameters
    ----------
    clean
        What differs for data sets with `clean: true`, where folds choose nothing.
    """

    clean: dict[Literal["folds"], int] = {}


class Threshold(Options):
    """How the score from which a record is flagged is chosen.

    Parameters
    ----------
    miss_cost
        The cost of a missed attack, where a false alarm costs 1.
    ceiling
        The largest share of normal records that may be flagged. Null is 2% of flows, 1% of beacons
        or 0.2% of frames.
    false_alarms
        A budget to spend instead: `0.01` of normal records, or `0.1/h` in incidents.
    """

    miss_cost: Factor = 2.0
    ceiling: Share | None = None
    false_alarms: Budget | None = None


class Gate(Options):
    """What a challenger must show to take an alias from the version that holds it.

    Parameters
    ----------
    least_recall
        Rule 1: the share of attacks that a model flags must pass the share of normal records by
        this much.
    standard_errors
        Rule 3: a challenger must cost less by this many standard errors. Within as many, the two
        are level.
    more_missed
        Rule 2: it may miss at most this much more of the attacks.
    more_false_alarms
        Rule 2: it may flag at most this much more of the normal records.
    less_class_recall
        Rule 2: it may lose at most this much of any class's recall.
    far_better
        Rule 2: `more_false_alarms` is waived if it costs under this share of what the champion
        costs. 0 turns that off.
    most_microseconds
        Rule 1: the longest that a model may take for a record, in a batch.
    approval
        A model that passes still waits for `roadsentry promote`.
    """

    least_recall: Annotated[float, Field(ge=-1, le=1)] = 0.1
    standard_errors: NonNegativeFloat = 1.645
    more_missed: NonNegativeFloat = 0.01
    more_false_alarms: NonNegativeFloat = 0.005
    less_class_recall: NonNegativeFloat = 0.1
    far_better: Annotated[float, Field(ge=0, lt=1)] = 0.5  # see `registry.gate_criteria`; 0 is off
    most_microseconds: PositiveFloat = 1000
    approval: bool = False


class Retraining(Options):
    """New files are learned from once they reach either of `drift` and `growth`.

    Parameters
    ----------
    schedule
        A cron line in UTC, for `roadsentry up`.
    drift
        New files are learned from once one file's drift reaches this.
    growth
        They are also learned from once they hold more records to learn from than this share of the
        data set's.
    """

    schedule: str = "0 3 * * *"
    drift: PositiveFloat = 0.25  # the usual mark of a large shift in a population stability index
    growth: NonNegativeFloat = 0.0  # new records to learn from, as a share of the data set's


class Compute(Options):
    """Where training runs.

    Parameters
    ----------
    workers
        The recipes and folds that run at once. Null is one for each core.
    scheduler
        A Dask scheduler's address. Start its workers in the workspace's folder, with the same
        packages and a `PREFECT_API_URL` that they can reach.
    """

    workers: PositiveInt | None = None
    scheduler: str | None = None


class Recipe(Options):
    """Each step, and the model, is a `name` or an import path, with that one's settings.

    Parameters
    ----------
    features
        What the recipe sees: `default`, `raw` (the papers' CAN id and bytes), `context` (flows
        with their source's last minute) or `sequence` (windows of beacons).
    steps
        The steps of preparation, in order. A recipe that does not start with `impute` gets the
        median.
    model
        The model, with its settings.
    first_stage
        Put a few small trees before the model, which clear plainly normal records quickly.
    verdicts_only
        The model's settings that differ for a clean vehicle, where it raises no incident.
    """

    features: str = "default"
    steps: list[dict[str, Any]] = []
    model: dict[str, Any]
    first_stage: bool = False
    verdicts_only: dict[str, Any] = {}


class Data(Options):
    """How a data set's files are read and split.

    Parameters
    ----------
    domain
        The kind of traffic.
    label
        The label column, where its name does not say.
    classes
        Whether to learn normal against attack, families of attacks, or the files' own classes. Null
        is `family` for flows, and otherwise `raw`.
    clean
        The files hold no attacks, so the detector learns what is normal.
    reading
        The layout of files that are not recognised: `format`, `domain`, `columns`, `time_unit` and
        `id_base`.
    options
        The domain's own options.
    split
        Keys of `split` that differ for this data set.
    """

    domain: DomainName
    label: str | None = None
    classes: Level | None = None
    clean: bool = False
    reading: dict[str, Any] = {}
    options: dict[str, Any] = {}
    split: dict[str, Any] = {}


class DataSet(Options):
    """One entry of `datasets`.

    Parameters
    ----------
    data
        How its files are read and split.
    recipes
        The recipes to train. Null is the domain's usual ones.
    overrides
        Keys of `training`, `threshold` and `recipes` that differ for this data set.
    rules
        What you know of the vehicle, for CAN frames alone.
    mute
        Ids, addresses or pseudonyms that are counted and never raise an incident. `{id: 0x316,
        check: silence}` mutes one check.
    """

    data: Data
    recipes: list[str] | None = None
    overrides: dict[Literal["training", "threshold", "recipes"], dict[str, Any]] = {}
    rules: Annotated[dict[str, Any], BeforeValidator(keeping_hex)] = {}
    mute: list[Mute] = []


class Simulation(Options):
    """One entry of `samples`.

    Parameters
    ----------
    domain
        The kind of traffic to simulate.
    seed
        Each seed gives other traffic.
    scale
        Multiplies the sample's length.
    """

    domain: DomainName
    seed: Seed = 0
    scale: Factor = 1.0
