"""Whether a challenger takes an alias, and the record of each decision."""

import json
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from roadsentry.atomic import write_text
from roadsentry.detection.bundle import load_bundle
from roadsentry.errors import DataError
from roadsentry.evaluation.metrics import advantage
from roadsentry.pipeline.preparing import load_processed
from roadsentry.pipeline.results import LEARNED
from roadsentry.pipeline.testing import try_on_part
from roadsentry.registry.lookup import fetch_bundle
from roadsentry.registry.store import aliases
from roadsentry.settings import Params
from roadsentry.workspace.layout import Workspace


def contest(
    client: MlflowClient, workspace: Workspace, params: Params, alias: str, challenger: ModelVersion
) -> None:
    """Give `alias` to the challenger if it is free, or if the challenger is better beyond noise.

    A challenger gets one contest, so an alias that someone moved by hand stays where it is.
    """
    name, bundle = challenger.name, challenger.tags["bundle"]
    holder = aliases(client, name).get(alias)
    decisions = read_decisions(workspace, name)
    if holder is None:
        promoted, reason = True, "no version held the alias"
    elif holder == str(challenger.version) or any(
        (d["alias"], d["bundle"]) == (alias, bundle) for d in decisions
    ):
        return
    else:
        rival = client.get_model_version(name, holder)
        promoted, reason = _compare(client, workspace, params, challenger, rival)
    if promoted:
        client.set_registered_model_alias(name, alias, challenger.version)
    decision = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "alias": alias,
        "bundle": bundle,
        "recipe": challenger.tags["recipe"],
        "promoted": promoted,
        "reason": reason,
    }
    lines = (json.dumps(entry) + "\n" for entry in [*decisions, decision])
    write_text(workspace.decisions(name), "".join(lines))


def read_decisions(workspace: Workspace, name: str) -> list[dict[str, Any]]:
    path = workspace.decisions(name)
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def _compare(
    client: MlflowClient,
    workspace: Workspace,
    params: Params,
    challenger: ModelVersion,
    rival: ModelVersion,
) -> tuple[bool, str]:
    """Score both on the selection units that neither learned from."""
    records = load_processed(workspace.processed(challenger.name)).records
    learned = pl.Series(np.load(client.download_artifacts(rival.run_id, LEARNED)))
    records = records.with_columns(pl.col("spare") | pl.col("unit").is_in(learned.implode()))
    miss_cost = params.plan(challenger.name).threshold.miss_cost
    try:
        ours, theirs = (
            try_on_part(load_bundle(fetch_bundle(workspace, v)), records, "selection", miss_cost)
            for v in (challenger, rival)
        )
    except DataError as error:
        return True, f"version {rival.version} cannot score the present data: {error}"
    lead = advantage(ours.costs, theirs.costs, ours.units)
    return lead > params.gate.standard_errors, (
        f"its errors cost {ours.costs.sum():g} against {theirs.costs.sum():g} for version "
        f"{rival.version} on {len(ours.costs):,} records, a lead of {lead:.1f} standard errors"
    )
