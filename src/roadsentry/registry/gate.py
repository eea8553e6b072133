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
    deposed,
    read_decisions,
    record,
)
from roadsentry.registry.duels import Contender
from roadsentry.registry.lookup import CHAMPION, fetch_bundle
from roadsentry.registry.rules import Ruling, judge
from roadsentry.registry.store import aliases
from roadsentry.settings import Gate, Params
from roadsentry.workspace.layout import Workspace


def contest(
    client: MlflowClient, workspace: Workspace, params: Params, alias: str, challenger: ModelVersion
) -> Decision | None:
    """Give `alias` to the challenger if it deserves it, and record why or why not.

    There is no contest for a bundle that a person took the alias from, nor a second one under the
    same settings.
    """
    name, bundle, gate = challenger.name, challenger.tags["bundle"], params.gate
    with deciding(workspace):
        held, decisions = aliases(client, name).get(alias), read_decisions(workspace, name)
        earlier = [d for d in decisions if (d["alias"], d["bundle"]) == (alias, bundle)]
        lost = earlier and not earlier[-1]["promoted"] and earlier[-1].get("gate") == dict(gate)
        if held == str(challenger.version) or (
            held and (lost or bundle in deposed(decisions, alias))
        ):
            return None
        rival = client.get_model_version(name, held) if held else None
        if rival:
            ruling = _compare(client, workspace, params, challenger, rival)
        else:
            ruling = Ruling(PROMOTED, ["no version held the alias"])
        if alias == CHAMPION:
            ruling = _fit_for_service(client, challenger, gate, ruling)
        if ruling.outcome == PROMOTED:
            client.set_registered_model_alias(name, alias, challenger.version)
        elif lost:
            return None
        reason = "; ".join(ruling.reasons)
        client.set_model_version_tag(
            name, challenger.version, f"gate.{alias}", f"{ruling.outcome}: {reason:.4000}"
        )
        return record(
            *(workspace, alias, challenger, rival.tags.get("bundle") if rival else None),
            *(GATE, ruling.outcome, reason),
            contradicts=ruling.contradicts,
            figures=ruling.figures,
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
    rival: ModelVersion,
) -> Ruling:
    if "bundle" not in rival.tags:
        return Ruling(WAITING, [f"version {rival.version} is not a Roadsentry bundle"])
    present = load_processed(workspace.processed(challenger.name)).records
    same = rival.tags["data_hash"] == load_facts(workspace.processed(challenger.name))["hash"]
    ours = _contender(client, workspace, challenger, present)
    try:
        theirs = _contender(
            client, workspace, rival, present if same else data_of(workspace, rival)
        )
    except BundleError as error:
        return Ruling(WAITING, [f"version {rival.version} does not load: {error}"])
    return judge(ours, theirs, params.gate, params.plan(challenger.name))


def _contender(
    client: MlflowClient, workspace: Workspace, version: ModelVersion, records: pl.DataFrame | None
) -> Contender:
    with TemporaryDirectory() as scratch:
        file = client.download_artifacts(str(version.run_id), LEARNED, scratch)
        learned = pl.Series(np.load(file))
    detector = load_bundle(fetch_bundle(workspace, version))
    return Contender(f"version {version.version}", detector, learned, records)


def _fit_for_service(
    client: MlflowClient, challenger: ModelVersion, gate: Gate, ruling: Ruling
) -> Ruling:
    """What only the champion must pass. The other aliases do not go live."""
    metrics = client.get_run(str(challenger.run_id)).data.metrics
    took = metrics["selection.microseconds_per_record"]
    if took > gate.most_microseconds:
        slow = f"it takes {took:.3g} µs a record, and the limit is {gate.most_microseconds:g}"
        return replace(ruling, outcome=REFUSED, reasons=[*ruling.reasons, slow])
    if gate.approval and ruling.outcome == PROMOTED:
        return replace(ruling, outcome=WAITING, reasons=[*ruling.reasons, "gate.approval is set"])
    return ruling
