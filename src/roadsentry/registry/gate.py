"""Whether a challenger takes an alias."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from roadsentry.detection.bundle import load_bundle
from roadsentry.errors import BundleError
from roadsentry.pipeline.preparing import load_facts, load_processed
from roadsentry.pipeline.results import LEARNED
from roadsentry.registry.archive import archived_data
from roadsentry.registry.decisions import (
    GATE,
    PROMOTED,
    REFUSED,
    WAITING,
    Decision,
    deciding,
    demoted,
    read_decisions,
    record,
)
from roadsentry.registry.lookup import CHAMPION, fetch_bundle
from roadsentry.registry.paired import Candidate
from roadsentry.registry.rules import GateResult, judge
from roadsentry.registry.store import aliases
from roadsentry.settings import Gate, Params
from roadsentry.workspace.layout import Workspace


def run_gate(
    client: MlflowClient, workspace: Workspace, params: Params, alias: str, challenger: ModelVersion
) -> Decision | None:
    """Give `alias` to the challenger if it deserves it, and record why or why not.

    A bundle that a person took the alias from is not considered, and none is considered twice under
    the same settings.
    """
    name, bundle, gate = challenger.name, challenger.tags["bundle"], params.gate
    with deciding(workspace):
        held, decisions = aliases(client, name).get(alias), read_decisions(workspace, name)
        earlier = [d for d in decisions if (d["alias"], d["bundle"]) == (alias, bundle)]
        lost = earlier and not earlier[-1]["promoted"] and earlier[-1].get("gate") == dict(gate)
        if held == str(challenger.version) or (
            held and (lost or bundle in demoted(decisions, alias))
        ):
            return None
        holder = client.get_model_version(name, held) if held else None
        if holder:
            result = _compare(client, workspace, params, challenger, holder)
        else:
            result = GateResult(PROMOTED, ["no version held the alias"])
        if alias == CHAMPION:
            result = _fit_for_service(client, challenger, gate, result)
        if result.outcome == PROMOTED:
            client.set_registered_model_alias(name, alias, challenger.version)
        elif lost:
            return None
        reason = "; ".join(result.reasons)
        client.set_model_version_tag(
            name, challenger.version, f"gate.{alias}", f"{result.outcome}: {reason:.4000}"
        )
        return record(
            *(workspace, alias, challenger, holder.tags.get("bundle") if holder else None),
            *(GATE, result.outcome, reason),
            contradicts=result.contradicts,
            figures=result.figures,
            gate=dict(gate),
        )


def data_of(workspace: Workspace, version: ModelVersion) -> pl.DataFrame | None:
    """The data set that a version was made from, unless that was in another workspace."""
    name, wanted = version.name, version.tags["data_hash"]
    for folder in archived_data(workspace, name, wanted), workspace.processed(name):
        if folder.exists() and load_facts(folder)["hash"] == wanted:
            return load_processed(folder).records
    return None


def _compare(
    client: MlflowClient,
    workspace: Workspace,
    params: Params,
    challenger: ModelVersion,
    holder: ModelVersion,
) -> GateResult:
    if "bundle" not in holder.tags:
        return GateResult(WAITING, [f"version {holder.version} is not a Roadsentry bundle"])
    present = load_processed(workspace.processed(challenger.name)).records
    same = holder.tags["data_hash"] == load_facts(workspace.processed(challenger.name))["hash"]
    ours = _candidate(client, workspace, challenger, present)
    try:
        theirs = _candidate(
            client, workspace, holder, present if same else data_of(workspace, holder)
        )
    except BundleError as error:
        return GateResult(WAITING, [f"version {holder.version} does not load: {error}"])
    return judge(ours, theirs, params.gate, params.plan(challenger.name))


def _candidate(
    client: MlflowClient, workspace: Workspace, version: ModelVersion, records: pl.DataFrame | None
) -> Candidate:
    with TemporaryDirectory() as scratch:
        file = client.download_artifacts(str(version.run_id), LEARNED, scratch)
        learned = pl.Series(np.load(file))
    detector = load_bundle(fetch_bundle(workspace, version))
    return Candidate(f"version {version.version}", detector, learned, records)


def _fit_for_service(
    client: MlflowClient, challenger: ModelVersion, gate: Gate, result: GateResult
) -> GateResult:
    """What only the champion must pass. The other aliases do not go live."""
    metrics = client.get_run(str(challenger.run_id)).data.metrics
    took = metrics["selection.microseconds_per_record"]
    if took > gate.most_microseconds:
        slow = f"it takes {took:.3g} µs a record, and the limit is {gate.most_microseconds:g}"
        return replace(result, outcome=REFUSED, reasons=[*result.reasons, slow])
    if gate.approval and result.outcome == PROMOTED:
        return replace(result, outcome=WAITING, reasons=[*result.reasons, "gate.approval is set"])
    return result
