"""`params.yaml`, as strict typed models."""

# ruff: noqa: RUF012 - pydantic copies mutable defaults

import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarint import HexCapsInt, HexInt

from roadsentry.domains import get_domain
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.labels import Level
from roadsentry.domains.options import Options
from roadsentry.errors import SettingsError
from roadsentry.reading.options import DomainName, ReadOptions

T = TypeVar("T")
Share = Annotated[float, Field(gt=0, lt=1)]
Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]  # the most that every learning library takes
NOVELTY = {
    "features": "context",
    "steps": [{"name": "impute", "strategy": "lowest"}, {"name": "one_hot"}],
    "model": {"name": "novelty"},
}


def _plain_name(name: str) -> str:
    """Names become folders, DVC stages and MLflow models."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("use up to 64 letters, digits, - and _, starting with a letter or a digit")
    return name


def _budget(budget: float | str) -> float | str:
    try:
        hourly = str(budget).endswith("/h")
        rate = float(str(budget).removesuffix("/h"))
    except ValueError:
        rate = -1
    if not 0 <= rate < (1e6 if hourly else 1):
        raise ValueError("give a share of normal records such as 0.01, or incidents such as 0.1/h")
    return f"{rate:g}/h" if hourly else rate


def _without_point(count: Any) -> Any:
    """YAML reads 400.000 as four hundred."""
    if isinstance(count, float):
        raise ValueError("write a whole number in digits alone, such as 400000")
    return count


def keeping_hex(value: Any) -> Any:
    """YAML makes 790 of 0x316, and then nobody can tell it from a 790 that was meant as hex."""
    if isinstance(value, Mapping):
        return {key: keeping_hex(item) for key, item in value.items()}
    if isinstance(value, list):
        return [keeping_hex(item) for item in value]
    return f"0x{value:X}" if isinstance(value, HexInt | HexCapsInt) else value


def _mute(mute: Any) -> Any:
    """As on the command line: `ID`, or `ID:CHECK`."""
    mute = keeping_hex(mute)
    if isinstance(mute, Mapping):
        if mute.keys() != {"id", "check"}:
            raise ValueError("give an id, or both as in {id: 0x316, check: silence}")
        return f"{mute['id']}:{mute['check']}"
    return str(mute) if isinstance(mute, int) else mute


Name = Annotated[str, AfterValidator(_plain_name)]
Rows = Annotated[PositiveInt, BeforeValidator(_without_point)]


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
    false_alarms: Annotated[float | str, AfterValidator(_budget)] | None = None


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
    far_better: Annotated[float, Field(ge=0, lt=1)] = 0.5  # see `registry.rules`; 0 is off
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
    mute: list[Annotated[str, BeforeValidator(_mute)]] = []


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


class Plan(Options):
    """All that decides one data set's results, with its overrides applied."""

    name: str
    seed: int
    data: Data
    split: Split
    training: Training
    threshold: Threshold
    recipes: dict[str, Recipe]
    rules: dict[str, Any] = {}
    mutes: list[str] = []

    @property
    def domain(self) -> Domain:
        domain = get_domain(self.data.domain)
        return domain.without_attacks() if self.data.clean else domain

    @property
    def injects(self) -> bool:
        return self.data.clean and self.domain.injector is not None

    @property
    def is_unsupervised(self) -> bool:
        """Whether it has no attacks to learn from, not even injected ones."""
        return self.data.clean and not self.injects

    @property
    def options(self) -> Any:
        kind, place = self.domain.options, f"datasets.{self.name}"
        if "rules" in self.data.options or (self.rules and "rules" not in kind.model_fields):
            raise SettingsError(f"Rules go under {place}.rules, and are for CAN frames alone.")
        options = check(kind, self.data.options, f"{place}.data.options")
        if not self.rules:
            return options
        ruled: Any = check(kind, {"rules": self.rules}, place)
        return options.model_copy(update={"rules": ruled.rules})

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions.remembered(self.data.model_dump())

    @property
    def classes(self) -> Level:
        return self.data.classes or self.domain.defaults.classes


class Params(Options):
    """The whole file.

    Parameters
    ----------
    seed
        The seed of splits, samples of rows and models.
    """

    seed: Seed
    split: SharedSplit
    training: SharedTraining
    threshold: Threshold
    gate: Gate = Gate()
    retraining: Retraining = Retraining()
    compute: Compute = Compute()
    recipes: dict[Name, Recipe]
    samples: dict[Name, Simulation]
    datasets: dict[Name, DataSet]

    @property
    def import_paths(self) -> list[str]:
        """The classes that any recipe names."""
        recipes = [recipe.model_dump() for recipe in self.recipes.values()]
        return list(import_paths([*recipes, *(own.overrides for own in self.datasets.values())]))

    def plan(self, name: str) -> Plan:
        dataset = choose(self.datasets, name, "datasets")
        shared = self.model_dump(include={"seed", "split", "training", "threshold", "recipes"})
        clean = {key: shared[key].pop("clean") for key in ("split", "training")}
        shared = merge(shared, clean if dataset.data.clean else {})
        domain = get_domain(dataset.data.domain)
        for recipe in shared["recipes"].values():
            smaller = recipe.pop("verdicts_only")
            if dataset.data.clean and domain.profiles["default"].learns_from_stretches:
                recipe["model"] |= smaller
        fields = merge(shared, {**dataset.overrides, "split": dataset.data.split})
        if dataset.data.clean and not (domain := domain.without_attacks()).injector:
            # A params.yaml from before this recipe lacks it.
            fields["recipes"] = {"novelty": NOVELTY} | fields["recipes"]
            if (threshold := fields["threshold"]).get("false_alarms") is None:
                threshold["false_alarms"] = (
                    threshold.get("ceiling") or domain.defaults.false_alarm_ceiling
                )
        usual = [r for r in domain.defaults.recipes if r in fields["recipes"]]
        usual = usual or [
            r for r in get_domain(domain.name).defaults.recipes if r in fields["recipes"]
        ]
        fields["recipes"] = {
            recipe: choose(fields["recipes"], recipe, f"datasets.{name}.recipes")
            for recipe in dataset.recipes or usual
        }
        fields |= {"rules": dataset.rules, "mutes": dataset.mute}
        return check(Plan, {"name": name, "data": dataset.data, **fields}, f"datasets.{name}")


def read_document(path: Path) -> Any:
    """The file as it is written, comments included, for editing."""
    try:
        return YAML().load(path)
    except (YAMLError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path.name} is not valid YAML. Mend it here:\n{error}") from error


def read_params(path: Path) -> Params:
    if (document := read_document(path)) is None:
        raise SettingsError(f"{path.name} is empty. Restore it with `git restore {path.name}`.")
    return check(Params, document)


def check(kind: type[T], value: Any, place: str = "") -> T:
    """`value` as a `kind`, or an error that names the setting."""
    fix = "Correct it in params.yaml or on the command line; docs/settings.md lists them all."
    with naming_faults(place, fix):
        return TypeAdapter(kind).validate_python(value)


@contextmanager
def naming_faults(place: str, fix: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = ".".join(str(part) for part in (place, *fault["loc"]) if part != "")
            unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
            cause = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
            found = (
                "" if unknown or fault["type"] == "missing" else f" (not {fault['input']!r:.60})"
            )
            faults.append(f"{key or 'params.yaml'}: {cause}{found}.")
        raise SettingsError("\n".join([*faults, fix])) from error


def choose(choices: Mapping[str, T], name: Any, place: str) -> T:
    if not isinstance(name, str) or name not in choices:
        near = difflib.get_close_matches(str(name), choices, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(choices)}."
        raise SettingsError(f"{place}: there is no {name!r}. {hint}")
    return choices[name]


def import_path(settings: Any) -> str | None:
    """The class that a step or a model names, unless it is one of ours."""
    if not isinstance(settings, Mapping):
        return None
    name = settings.get("name", "estimator")
    path = settings.get("path") if name == "estimator" else name
    return path if isinstance(path, str) and "." in path else None


def import_paths(settings: Any) -> Iterator[str]:
    """Those at any depth."""
    if path := import_path(settings):
        yield path
    if isinstance(settings, Mapping | list):
        for item in settings.values() if isinstance(settings, Mapping) else settings:
            yield from import_paths(item)


def merge(base: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """`base` with `changes`, mapping by mapping."""
    merged = dict(base)
    for key, change in changes.items():
        nested = isinstance(change, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], change) if nested else change
    return merged
