"""Putting a version before the gate, and recording whether it takes an alias."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from mlflow.entities.model_registry import ModelVersion

from roadsentry.detection.bundle import MANIFEST
from roadsentry.errors import BundleError, DataError
from roadsentry.pipeline.dataset import with_copies
from roadsentry.pipeline.processed import load_facts, load_processed
from roadsentry.pipeline.results import LEARNED
from roadsentry.registry.comparison import compare
from roadsentry.registry.decisions import (
    GATE,
    PROMOTED,
    REFUSED,
    WAITING,
    Decision,
    deciding,
    demoted,
    new_decision,
)
from roadsentry.registry.gate_criteria import GateResult, below_floor
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.paired import ComparedModel
from roadsentry.registry.registry import Registry
from roadsentry.registry.tracking import read_result
from roadsentry.settings import Gate, Params
from roadsentry.storage.layout import FILES


def run_gate(
    registry: Registry, params: Params, alias: str, challenger: ModelVersion
) -> Decision | None:
    """Give `alias` to the challenger if it deserves it, and record why or why not.

    A bundle that a person took the alias from is not considered, and none is refused twice under
    the same settings.
    """
    bundle = challenger.tags["bundle"]
    with deciding(registry.workspace):
        holder, decisions = registry.holder(alias), registry.decisions()
        held = holder.tags.get("bundle") if holder else None
        has_lost = _has_lost(decisions, alias, bundle, params.gate)
        if holder and (has_lost or bundle == held or bundle in demoted(decisions, alias)):
            return None
        result = _examine(registry, params, alias, challenger, holder)
        outcome, reason = _outcome(result, alias, params.gate)
        if has_lost and outcome != PROMOTED:
            return None
        registry.client.set_model_version_tag(
            registry.name, challenger.version, f"gate.{alias}", f"{outcome}: {reason:.4000}"
        )
        decision = new_decision(
            alias, challenger, holder=held, by=GATE, outcome=outcome, reason=reason
        )
        evidence = {
            "passed": not result.faults,
            "contradicts": result.contradicts,
            "figures": result.figures,
            "gate": dict(params.gate),
        }
        return registry.record(decision | evidence)


def broken_marks(registry: Registry, version: ModelVersion) -> list[str]:
    """Of the marks that the data set was last prepared with, whenever the version was made."""
    processed = registry.workspace.processed(registry.name)
    if not (processed.exists() and load_facts(processed)["marks"]):
        return []
    try:
        return load_processed(processed).broken_marks(registry.detector(version))
    except DataError:
        return ["it cannot score the marked incidents"]


def _has_lost(decisions: list[Decision], alias: str, bundle: str, gate: Gate) -> bool:
    """Whether the latest decision on this bundle went against it, under the same settings."""
    for decision in reversed(decisions):
        if (decision["alias"], decision["bundle"]) == (alias, bundle):
            return not decision["promoted"] and decision.get("gate") == dict(gate)
    return False


def _examine(
    registry: Registry,
    params: Params,
    alias: str,
    challenger: ModelVersion,
    holder: ModelVersion | None,
) -> GateResult:
    if holder:
        result = _compare_versions(registry, params, challenger, holder)
    else:
        result = GateResult(faults=[], merits=["no version held the alias"])
    if alias != CHAMPION:  # the other aliases do not go live
        return result
    floor = below_floor(read_result(registry.client, challenger)["selection"], params.gate)
    return replace(result, faults=[*floor, *broken_marks(registry, challenger), *result.faults])


def _outcome(result: GateResult, alias: str, gate: Gate) -> tuple[str, str]:
    """The outcome, and its reason."""
    obstacles = result.faults
    if not obstacles and gate.approval and alias == CHAMPION:
        obstacles = ["gate.approval is set"]
    reason = ", but ".join("; ".join(clauses) for clauses in (result.merits, obstacles) if clauses)
    if not obstacles:
        return PROMOTED, reason
    return (WAITING if alias == CHAMPION else REFUSED), reason


def _compare_versions(
    registry: Registry, params: Params, challenger: ModelVersion, holder: ModelVersion
) -> GateResult:
    if "bundle" not in holder.tags:
        return GateResult([f"version {holder.version} is not a Roadsentry bundle"])
    plan = params.plan(registry.name)
    processed = registry.workspace.processed(registry.name)
    present = with_copies(plan, load_processed(processed)).records
    earlier: pl.DataFrame | None = None
    has_retired_files = False
    if holder.tags["data_hash"] == load_facts(processed)["hash"]:
        earlier = present
    elif stored := registry.data(holder):
        whole = with_copies(plan, stored).records
        earlier = _without_retired(whole, registry.workspace.retired(registry.name))
        has_retired_files = len(earlier) < len(whole)
    ours = _compared_model(registry, challenger, present)
    try:
        theirs = _compared_model(registry, holder, earlier)
    except BundleError as error:
        return GateResult([f"version {holder.version} does not load: {error}"])
    return compare(ours, replace(theirs, has_retired_files=has_retired_files), params.gate, plan)


def _compared_model(
    registry: Registry, version: ModelVersion, records: pl.DataFrame | None
) -> ComparedModel:
    with TemporaryDirectory() as scratch:
        file = registry.client.download_artifacts(str(version.run_id), LEARNED, scratch)
        learned = pl.Series(np.load(file))
    return ComparedModel(
        title=f"version {version.version}",
        detector=registry.detector(version),
        learned=learned,
        records=records,
        result=read_result(registry.client, version),
        format=json.loads((registry.bundle(version) / MANIFEST).read_bytes())["format"],
    )


def _without_retired(records: pl.DataFrame, retired: Path) -> pl.DataFrame:
    """With `restrict`, a person has said that those files no longer show the traffic."""
    files = [file.relative_to(retired).as_posix() for file in retired.rglob("*") if file.is_file()]
    if not files:
        return records
    # A recording is named after its file, its archive, or the recording that it is a copy of.
    pattern = f"^{FILES}/({'|'.join(map(pl.escape_regex, files))})($|/| \\(injected)"
    return records.filter(~pl.col("recording").cast(pl.String).str.contains(pattern))
