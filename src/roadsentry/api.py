"""The commands as functions. Tables are pandas, and each import waits until it is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.detector import Detector
from roadsentry.registry.lookup import find_bundle
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.stated import with_stated_mutes

if TYPE_CHECKING:
    import pandas as pd

    from roadsentry.detection.summary import Summary

Paths = Path | str | Iterable[Path | str]
Model = Detector | Path | str


@dataclass(frozen=True)
class Detection:
    verdicts: "pd.DataFrame"
    incidents: "pd.DataFrame"
    summary: "Summary"
    notices: "pd.DataFrame"


def init(folder: Path | str = ".") -> Path:
    """Lay out a workspace, and return its root."""
    from roadsentry.workspace.creation import create_workspace

    return create_workspace(Path(folder)).root


def run(workspace: Path | str = ".", force: bool = False) -> "pd.DataFrame":
    """Bring a workspace up to date, and return the comparison of its models."""
    from roadsentry.workspace.running import run_pipeline

    run_pipeline(Workspace.find(workspace), force=force)
    return versions(workspace=workspace)


def train(
    files: Paths,
    name: str,
    *,
    test: Paths = (),
    recipes: Sequence[str] = (),
    label: str | None = None,
    normal: str | None = None,
    drop: Sequence[str] = (),
    clean: bool = False,
    false_alarms: float | str | None = None,
    dbc: Path | str | None = None,
    workspace: Path | str = ".",
) -> "pd.DataFrame":
    """Make the files a data set, run the pipeline for it, and return the comparison."""
    from roadsentry.workspace.adding import add_dataset
    from roadsentry.workspace.running import run_pipeline

    data: dict[str, Any] = {"clean": clean}
    data |= {"label": label} if label else {}
    if options := {key: value for key, value in (("normal", normal), ("drop", [*drop])) if value}:
        data["options"] = options
    entry: dict[str, Any] = {"data": data} | ({"recipes": list(recipes)} if recipes else {})
    if false_alarms is not None:
        entry["overrides"] = {"threshold": {"false_alarms": false_alarms}}
    found = add_dataset(
        Path(workspace), name, _paths(files), _paths(test), entry, Path(dbc) if dbc else None
    )
    run_pipeline(found, name)
    return versions(name, workspace=found.root)


def versions(
    name: str | None = None, every: bool = False, workspace: Path | str = "."
) -> "pd.DataFrame":
    """The registered versions and their test scores, as `roadsentry models` lists them."""
    import pandas as pd

    from roadsentry.registry.comparison import compare_versions

    return pd.DataFrame(compare_versions(Workspace.find(workspace), name, every))


def inspect(files: Paths, label: str | None = None) -> dict[str, Any]:
    """What the files hold."""
    from roadsentry.domains.inspection import inspect_files

    return inspect_files(_paths(files), label)


def inject(
    file: Path | str, out: Path | str, attacks: Sequence[str] = (), seed: int = 0
) -> dict[str, int]:
    """Write a labelled copy of a clean recording with attacks added, and count its classes."""
    from roadsentry.pipeline.injecting import inject_file

    return inject_file(Path(file), Path(out), attacks, seed)


def load(model: Model, workspace: Path | str = ".") -> Detector:
    """The detector that `NAME`, `NAME@ALIAS` or a bundle's path names, with its mutes."""
    if isinstance(model, Detector):
        return model
    return with_stated_mutes(load_bundle(find_bundle(model, workspace)), workspace)


def detect(model: Model, files: Paths, mute: Sequence[str | int] = ()) -> Detection:
    """A verdict for each record of the files, and the incidents that they make."""
    import pandas as pd
    import polars as pl

    from roadsentry.detection.files import open_for, watch_recordings
    from roadsentry.detection.incidents import Incident
    from roadsentry.detection.summary import Summary

    detector, summary = load(model), Summary()
    alerts: list[Incident] = []
    recordings = open_for(detector, _paths(files))
    chunks = watch_recordings(detector, recordings, alerts.append, summary, mute)
    verdicts = (
        pl.concat(verdicts for *_, verdicts in chunks).cast({"label": pl.String}).sort("record")
    )
    incidents = [alert.as_json() for alert in alerts if alert.status == "closed"]
    return Detection(
        verdicts.to_pandas(), pd.DataFrame(incidents), summary, pd.DataFrame(summary.notices)
    )


def score(model: Model, table: "pd.DataFrame") -> "pd.DataFrame":
    """A `label` and a `score` for each row of a table of raw records."""
    from roadsentry.detection.tables import score_table

    return score_table(load(model), table)


def evaluate(
    model: Model, files: Paths, clean: bool = False, label: str | None = None
) -> dict[str, Any]:
    """Scores on labelled files, or with `clean`, false alarms on ordinary traffic."""
    from roadsentry.evaluation.files import evaluate_files

    return dict(evaluate_files(load(model), _paths(files), clean, label))


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]
