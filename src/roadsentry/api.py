"""The commands as functions. Tables are pandas, and each import waits until it is needed."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from roadsentry.detection.dataframe_files import on_disk
from roadsentry.errors import RoadsentryWarning
from roadsentry.reading.options import ReadOptions
from roadsentry.storage.layout import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from roadsentry.detection.detector import Detector
    from roadsentry.detection.summary import Summary
    from roadsentry.evaluation.scores import Evaluation
    from roadsentry.tuning import Search

    File: TypeAlias = Path | str | pd.DataFrame
    Files: TypeAlias = File | Iterable[File]
    Reading: TypeAlias = Mapping[str, Any] | None
    Model = Detector | Path | str


@dataclass(frozen=True)
class Detection:
    """What `detect` found.

    Attributes
    ----------
    verdicts
        `record`, `label` and `score`, with a row for each record.
    incidents
        A row for each alert, with its `id`, `class`, `reason`, `subjects` and times.
    summary
        The counts, warnings and notes that the command prints at its end.
    notices
        As `incidents`, for what is too weak for an alert, with how many `times` it came.
    """

    verdicts: pd.DataFrame
    incidents: pd.DataFrame
    summary: Summary
    notices: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<Detection: {len(self.verdicts):,} verdicts, {self.summary.flagged:,} flagged, "
            f"{len(self.incidents):,} incidents, {len(self.notices):,} notices>"
        )


class InjectedCounts(dict[str, int]):
    """The records of each class in a copy. `notes` has what else the command says of it."""

    def __init__(self, counts: Mapping[str, int], notes: Sequence[str] = ()) -> None:
        super().__init__(counts)
        self.notes = notes


def init(folder: Path | str = ".") -> Path:
    """Lay out a workspace with git, DVC and the simulated samples, and return its root.

    Parameters
    ----------
    folder
        It is made if need be. No file in it is overwritten.

    Examples
    --------
    >>> roadsentry.run(roadsentry.init("fleet"))
    """
    from roadsentry.workspace.creation import create_workspace

    return create_workspace(Path(folder)).root


def run(workspace: Path | str = ".", force: bool = False) -> pd.DataFrame:
    """Bring a workspace up to date, and return the table of `versions`.

    Parameters
    ----------
    workspace
        Any folder in it.
    force
        Also run the stages that are up to date. Recipes still come from their cache.

    Examples
    --------
    >>> roadsentry.run()[["name", "recipe", "missed_rate"]]
    """
    from roadsentry.workspace.processes import run_in_subprocess

    rows = run_in_subprocess("roadsentry.operation.training:run", Workspace.find(workspace), force)
    return _with_warnings(_versions_table(rows))


def train(  # noqa: PLR0913 - the manual documents this signature
    files: Files,
    name: str,
    *,
    test: Files = (),
    recipes: Sequence[str] = (),
    label: str | None = None,
    normal: str | None = None,
    drop: Sequence[str] = (),
    clean: bool | None = None,
    false_alarms: float | str | None = None,
    dbc: Path | str | None = None,
    reading: Reading = None,
    workspace: Path | str = ".",
) -> pd.DataFrame:
    """Make the files a data set, run the pipeline for it, and return its table of `versions`.

    Parameters
    ----------
    files
        A path or a DataFrame, or several. The data set keeps a DataFrame as a CSV file.
    name
        Of the data set and its model.
    test
        Files or DataFrames to keep whole as the test part.
    recipes
        Train only these of the recipes in `params.yaml`.
    label, normal
        The label column and the label of normal rows, where their names do not say.
    drop
        Columns that must never be features.
    clean
        The files hold no attacks: learn what is normal. Like every option here, a data set
        remembers it; `False` takes it back.
    false_alarms
        A budget: `0.01` of normal records, or `"0.1/h"` in incidents.
    dbc
        A DBC file of the vehicle's messages and signals.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.
    workspace
        Any folder in it. Outside a workspace, one is laid out there.

    Examples
    --------
    >>> roadsentry.train(pd.read_csv("flows.csv"), name="net", recipes=["boosted"])
    """
    from roadsentry.workspace.processes import run_in_subprocess

    data: dict[str, Any] = {} if clean is None else {"clean": clean}
    options = {"normal": normal, "drop": list(drop)}
    if any(options.values()):
        data["options"] = {key: value for key, value in options.items() if value}
    entry: dict[str, Any] = {"data": data}
    if recipes:
        entry["recipes"] = list(recipes)
    if false_alarms is not None:
        entry["overrides"] = {"threshold": {"false_alarms": false_alarms}}
    with on_disk(files) as training, on_disk(test, "test-table") as held_out:
        rows = run_in_subprocess(
            "roadsentry.operation.training:train",
            Path(workspace),
            name,
            training.paths,
            held_out.paths,
            entry,
            dbc=Path(dbc) if dbc else None,
            reading=ReadOptions.of(label, reading),
        )
    return _with_warnings(_versions_table(rows))


def tune(
    name: str,
    recipe: str | None = None,
    *,
    minutes: float = 10,
    ranges: Mapping[str, str] | None = None,
    apply: bool = False,
    workspace: Path | str = ".",
) -> pd.DataFrame:
    """Search a recipe's settings on validation data, and return the trials, best first.

    A row has a trial's scores and the settings that it changed. Trial 0 is the recipe as it stands.

    Parameters
    ----------
    name
        A data set that has been trained.
    recipe
        By default, its best one.
    minutes
        No trial starts after this time.
    ranges
        Search only these, each as `LOW..HIGH` or as a list with commas.
    apply
        Write the winner into `params.yaml`, from where `run` trains it.
    workspace
        Any folder in it.

    Examples
    --------
    >>> roadsentry.tune("net", "boosted", minutes=2, ranges={"model.leaves": "15..127"}).head()
    """
    import pandas as pd

    search = search_settings(
        name, recipe, minutes=minutes, ranges=ranges, apply=apply, workspace=workspace
    )
    rows = [vars(trial) | trial.settings for trial in search.trials]
    trials = pd.DataFrame(rows).drop(columns="settings").set_index("number").rename_axis("trial")
    return trials.sort_values("brier_score", kind="stable")


def search_settings(
    name: str,
    recipe: str | None,
    *,
    minutes: float,
    ranges: Mapping[str, str] | None,
    apply: bool,
    workspace: Path | str = ".",
) -> Search:
    """The work of `tune`. The command prints more of the search than the table of trials holds."""
    from roadsentry import tuning

    place = Workspace.find(workspace)
    search = tuning.tune(place, name, recipe, minutes, ranges)
    if apply and search.changes:
        tuning.apply_winner(place, name, search)
    return search


def versions(
    name: str | None = None, every: bool = False, workspace: Path | str = "."
) -> pd.DataFrame:
    """The registered versions with their aliases and test scores, as `roadsentry models` has them.

    Parameters
    ----------
    name
        Only this data set's.
    every
        Also the versions that were superseded.
    workspace
        Any folder in it.

    Examples
    --------
    >>> roadsentry.versions("net").sort_values("missed_rate")
    """
    from roadsentry.registry.reporting import compare_versions

    return _versions_table(compare_versions(Workspace.find(workspace), name, every))


def inspect(files: Files, label: str | None = None, reading: Reading = None) -> dict[str, Any]:
    """What the files hold: `domain`, `format`, `records`, `skipped`, `labels` and `warnings`.

    Parameters
    ----------
    files
        A path or a DataFrame, or several.
    label
        The label column, where its name does not say.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.

    Examples
    --------
    >>> roadsentry.inspect("flows.csv")["labels"]
    {'normal': 1050, 'flood': 300, 'scan': 150}
    """
    from roadsentry.domains.inspection import inspect_files

    with on_disk(files) as inputs:
        contents = inputs.renamed(inspect_files(inputs.paths, ReadOptions.of(label, reading)))
    _warn(contents["warnings"])
    return contents


def inject(  # noqa: PLR0913, PLR0917 - the manual documents this signature
    file: File,
    out: Path | str,
    attacks: Sequence[str] = (),
    seed: int = 0,
    reading: Reading = None,
    scenario: Sequence[Mapping[str, Any]] = (),
    dbc: Path | str | None = None,
    model: Model | None = None,
) -> InjectedCounts:
    """Write a labelled copy of a clean recording with attacks added, and count its classes.

    Parameters
    ----------
    file
        A path or a DataFrame, of CAN frames or V2X beacons.
    out
        Where to write the copy.
    attacks
        Only these kinds.
    seed
        For the attacks' victims and times.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.
    scenario
        Aimed attacks in place of random ones, each as in a scenario file.
    dbc
        A DBC file with the signals that they aim at.
    model
        A detector, or what `load` takes. Forged frames keep the counters and checksums it knows.

    Examples
    --------
    >>> roadsentry.inject("drive.log", "attacked.csv", seed=1)
    """
    from roadsentry.pipeline.injecting import Attacker, inject_file

    attacker = Attacker(
        kinds=attacks,
        aims=scenario,
        seed=seed,
        dbc=Path(dbc) if dbc else None,
        detector=load(model) if model else None,
    )
    with on_disk([file]) as inputs:
        options = ReadOptions.of(reading=reading)
        injected = inject_file(inputs.paths[0], Path(out), attacker, options)
    return InjectedCounts(injected.counts, injected.notes)


def load(model: Model, workspace: Path | str = ".") -> Detector:
    """A detector, with the mutes that `params.yaml` has for it.

    Parameters
    ----------
    model
        `NAME` for the champion, `NAME@ALIAS`, `NAME@VERSION`, or a bundle's path.
    workspace
        Any folder in it.

    Examples
    --------
    >>> roadsentry.load("net@forest").classes
    ['normal', 'flood', 'scan']
    """
    from roadsentry.detection.detector import Detector
    from roadsentry.registry.lookup import find_bundle
    from roadsentry.workspace.configured_mutes import with_stated_mutes

    if isinstance(model, Detector):
        return model
    return with_stated_mutes(find_bundle(model, workspace).load(), workspace)


def detect(
    model: Model,
    files: Files,
    mute: Sequence[str | int] = (),
    reading: Reading = None,
    source: str | None = None,
) -> Detection:
    """The `verdicts`, `incidents`, `notices` and `summary` of some recordings.

    Parameters
    ----------
    model
        A detector, or what `load` takes.
    files
        A path or a DataFrame, or several. Each is one recording.
    mute
        Ids, addresses or pseudonyms that are counted, and never raise an incident.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.
    source
        The vehicle's name, for the incidents.

    Examples
    --------
    >>> roadsentry.detect("car", "drive.log").incidents[["class", "start", "reason"]]
    """
    import polars as pl

    from roadsentry.detection.files import for_detection, open_for
    from roadsentry.detection.incidents import Incident
    from roadsentry.detection.options import WatchOptions
    from roadsentry.detection.running import watch_recordings
    from roadsentry.detection.summary import Summary

    detector = load(model)
    summary = Summary()
    incidents: list[Incident] = []
    options = WatchOptions(mute=mute, source=source, closed_only=True)
    with on_disk(files) as inputs:
        read_options = for_detection(detector, ReadOptions.of(reading=reading))
        recordings = open_for(detector, inputs.paths, read_options)
        for recording in recordings:
            recording.name = inputs.renamed(recording.name)
        chunks = watch_recordings(detector, recordings, incidents.append, summary, options)
        verdicts = pl.concat(chunk.verdicts for chunk in chunks)
    _warn(inputs.renamed(summary.warnings))
    keys = Incident.json_keys(detector.domain)
    return Detection(
        verdicts.cast({"label": pl.String}).sort("record").to_pandas(),
        _table([incident.as_json() for incident in incidents], keys),
        summary,
        _table(summary.notices, [*keys, "times"]),
    )


def describe(model: Model) -> dict[str, Any]:
    """What a detector has learned, as the dict that `roadsentry describe --json` prints.

    Parameters
    ----------
    model
        A detector, or what `load` takes.

    Examples
    --------
    >>> pd.DataFrame(roadsentry.describe("car")["ids"])[["id", "period", "unprotected"]]
    """
    from roadsentry.detection import description

    return description.describe(load(model)).facts


def mark(
    name: str,
    file: File,
    incident: str,
    attack: str | None = None,
    *,
    note: str = "",
    reading: Reading = None,
    workspace: Path | str = ".",
) -> None:
    """Record that an incident was false or a real attack, for `run` to learn from.

    Parameters
    ----------
    name
        Of the data set.
    file
        The path or DataFrame that `detect` was given.
    incident
        Its `id`.
    attack
        The class of a real attack. Without it, the incident was false.
    note
        Why, for the list of marks.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.
    workspace
        Any folder in it.

    Examples
    --------
    >>> roadsentry.mark("car", "drive.log", "3fa9-1c27be04d1", note="the new trailer unit")
    """
    from roadsentry.operation.marking import RaisedIncident, add_mark

    with on_disk([file]) as inputs:
        raised = RaisedIncident(incident, inputs.paths[0], reading=ReadOptions.of(reading=reading))
        add_mark(Workspace.find(workspace), name, raised, attack, note)


def score(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """A `label` and a `score` for each row, under the table's own index. It gathers no incidents.

    Parameters
    ----------
    model
        A detector, or what `load` takes.
    table
        Raw records in the order of their arrival. `detector.profile.inputs` names the columns.

    Examples
    --------
    >>> table.join(roadsentry.score("net", table), rsuffix="_predicted")
    """
    from roadsentry.detection.tables import score_table

    messages: list[str] = []
    verdicts = score_table(load(model), table, messages)
    _warn(messages)
    return verdicts


def evaluate(
    model: Model,
    files: Files,
    clean: bool = False,
    label: str | None = None,
    reading: Reading = None,
) -> Evaluation:
    """A detector's scores on labelled files, as the dict that `roadsentry evaluate --json` prints.

    Parameters
    ----------
    model
        A detector, or what `load` takes.
    files
        A path or a DataFrame, or several.
    clean
        The files are ordinary traffic: count the false alarms in them.
    label
        The label column, where its name does not say.
    reading
        For files that are not recognised: `format`, `domain`, `columns`, `time_unit` and `id_base`.

    Examples
    --------
    >>> roadsentry.evaluate("net", "tuesday.csv")["missed_rate"]
    """
    from roadsentry.evaluation.files import evaluate_files

    with on_disk(files) as inputs:
        scores = inputs.renamed(
            evaluate_files(load(model), inputs.paths, clean, ReadOptions.of(label, reading))
        )
    _warn(scores["warnings"])
    return scores


def _table(rows: list[dict[str, Any]], columns_if_empty: list[str]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=None if rows else columns_if_empty)


def _versions_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    from roadsentry.evaluation.scores import COMPARED

    columns = "name", "version", "aliases", "recipe", "bundle", "simulated", "injected"
    return _table(rows, [*columns, *COMPARED, "bytes", "from_inject", "warnings"])


def _with_warnings(table: pd.DataFrame) -> pd.DataFrame:
    """Raise what training had to say of each champion, or of the newest version without one."""
    for name, rows in table.groupby("name"):
        champions = rows[["champion" in aliases for aliases in rows["aliases"]]]
        messages = (champions if len(champions) else rows)["warnings"].iloc[-1]
        _warn([f"{name}: {warning}" for warning in messages])
    return table


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, RoadsentryWarning, stacklevel=3)
