"""A simulation on files, with its results written down."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from roadsentry.atomic import write_text
from roadsentry.detection.bundle import save_bundle
from roadsentry.federation.privacy import Terms
from roadsentry.federation.simulation import MEASURES, simulate
from roadsentry.federation.trade_off import draw
from roadsentry.pipeline.training import load_data
from roadsentry.registry.store import connect
from roadsentry.registry.tracking import logged_run
from roadsentry.settings import check, read_params
from roadsentry.storage.layout import Workspace

EXPERIMENT = "federation"
BUNDLE, RESULT, CURVE = "bundle", "simulation.json", "curve.html"
Weight: Any = Annotated[float, Field(ge=0, le=1)]


def simulate_files(
    files: Sequence[Path],
    sites: int,
    choices: Sequence[Terms],
    *,
    test: Sequence[Path] = (),
    label: str | None = None,
    weight: float = 0.5,
    features: str | None = None,
) -> dict[str, Any]:
    """Write to `reports/federation`. A workspace lends its settings, and tracks the run."""
    weight = check(Weight, weight, "--weight")
    workspace = Workspace.around()
    settings = {}
    if workspace:
        settings = read_params(workspace.params).model_dump(include={"seed", "split", "threshold"})
    plan, data = load_data(files, test, settings, label=label)
    result, detector = simulate(plan, data, sites, choices, weight=weight, features=features)

    folder = (workspace or Workspace(Path.cwd())).report.with_name(EXPERIMENT)
    result |= {"notes": data.notes, "folder": str(folder)}
    save_bundle(detector, folder / BUNDLE)
    write_text(folder / RESULT, json.dumps(result, indent=1))
    if len(choices) > 1:
        write_text(folder / CURVE, draw(result))
    else:
        (folder / CURVE).unlink(missing_ok=True)
    if workspace:
        _track(workspace, result, folder)
    return result


def _track(workspace: Workspace, result: dict[str, Any], folder: Path) -> None:
    client = connect(workspace)
    settings = [*Terms.model_fields, "weight", "protects"]
    with logged_run(
        client,
        workspace,
        EXPERIMENT,
        "simulation",
        tags={"simulated": result["simulated"]},
        params={key: result[key] for key in settings} | {"sites": len(result["sites"])},
        metrics={key: result[key] for key in ("epsilon_spent", *MEASURES)},
    ) as run:
        client.log_artifacts(run, str(folder))
