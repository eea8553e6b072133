"""Whether a challenger takes an alias."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from roadsentry.detection.bundle import MANIFEST, load_bundle
from roadsentry.domains.datasets import recordings_of
from roadsentry.errors import BundleError, DataError
from roadsentry.evaluation.scores import Result
from roadsentry.pipeline.dataset import DataSet, usable, with_copies
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.processed import load_facts, load_processed
from roadsentry.pipeline.recipes import RESERVED_ALIASES
from roadsentry.pipeline.results import LEARNED, settings_of
from roadsentry.reading.recordings import NORMAL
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
from roadsentry.registry.paired import Candidate, compare_on
from roadsentry.registry.rules import GateResult, below_floor, judge
from roadsentry.registry.store import aliases
from roadsentry.registry.tracking import read_result
from roadsentry.settings import Gate, Params, Plan
from roadsentry.storage.layout import FILES, Workspace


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
        if held and (lost or bundle in demoted(decisions, alias)):
            return None
        holder = client.get_model_version(name, held) if held else None
        if holder and holder.tags.get("bundle") == bundle:
            return None
        result = GateResult([], ["no version held the alias"])
        if holder:
            result = _compare(client, workspace, params, challenger, holder)
        faults = result.faults
        if alias == CHAMPION:  # the other aliases do not go live
            floor = below_floor(read_result(client, challenger)["selection"], gate)
            faults = [*floor, *broken_marks(workspace, challenger), *faults]
        passed = not faults
        faults = faults or ["gate.approval is set"] * (gate.approval and alias == CHAMPION)
        outcome = PROMOTED if not faults else WAITING if alias == CHAMPION else REFUSED
        if not faults:
            client.set_registered_model_alias(name, alias, challenger.version)
        elif lost:
            return None
        reason = ", but ".join("; ".join(said) for said in (result.merits, faults) if said)
        client.set_model_version_tag(
            name, challenger.version, f"gate.{alias}", f"{outcome}: {reason:.4000}"
        )
        return record(
            *(workspace, alias, challenger, holder.tags.get("bundle") if holder else None),
            *(GATE, outcome, reason),
            passed=passed,
            contradicts=result.contradicts,
            figures=result.figures,
            gate=dict(gate),
        )


def broken_marks(workspace: Workspace, version: ModelVersion) -> list[str]:
    """Of the marks that the data set was last prepared with, whenever the version was made."""
    processed = workspace.processed(version.name)
    if not (processed.exists() and load_facts(processed).get("marks")):
        return []
    try:
        return load_processed(processed).broken_marks(load_bundle(fetch_bundle(workspace, version)))
    except DataError:
        return ["it cannot score the marked incidents"]


def data_of(workspace: Workspace, version: ModelVersion) -> DataSet | None:
    """The data set that a version was made from, unless that was in another workspace."""
    name, wanted = version.name, version.tags["data_hash"]
    for folder in archived_data(workspace, name, wanted), workspace.processed(name):
        if folder.exists() and load_facts(folder)["hash"] == wanted:
            return load_processed(folder)
    return None


def compare(challenger: Candidate, champion: Candidate, gate: Gate, plan: Plan) -> GateResult:
    """Each is judged on records that neither model learned from."""
    title, options = champion.title, plan.options
    if champion.records is None:
        return GateResult([f"the data of {title} is not in this workspace"])
    # Under another threshold, more misses or more false alarms are what the user asked for. And
    # where only checks raise alerts, the threshold is no part of what goes live.
    moved = champion.result["settings"]["threshold"] != challenger.result["settings"]["threshold"]
    same_alarms = moved or not challenger.detector.model_alerts
    try:
        past = present = compare_on(challenger, champion, champion, options, same_alarms)
    except DataError as error:
        cause = str(error).partition(". ")[0]
        return GateResult([f"it cannot score the data of {title} ({cause})"])
    if new_data := champion.records is not challenger.records:
        with suppress(DataError):  # the champion needs a column that was dropped
            present = compare_on(challenger, champion, challenger, options, same_alarms) or past
    if not present:
        return GateResult([f"no selection record is left that neither it nor {title} learned from"])
    incidents = (
        None if challenger.detector.model_alerts else _false_incidents(challenger, champion, plan)
    )
    result = judge(present, past, incidents, _change(challenger, champion, plan), title, gate, plan)
    return replace(result, contradicts=result.contradicts and new_data)


def _change(challenger: Candidate, champion: Candidate, plan: Plan) -> str | None:
    """What lets a challenger pass although it is only level."""
    if _settings_changed(champion.result, plan):
        return "it has the settings that are now in params.yaml"
    if challenger.result.get("marks", {}) != champion.result.get("marks", {}):
        return "it follows the marks as they now stand"
    if champion.has_retired_files:
        return "it is without the files that were retired"
    if champion.format < challenger.format:
        return "it has a newer bundle format"
    if _clean_records(challenger.records) > _clean_records(champion.records):
        return "it has more clean data"
    return None


def _false_incidents(challenger: Candidate, champion: Candidate, plan: Plan) -> tuple[int, int]:
    """On the same data, those that each raised on its held-out time.

    Otherwise no time is new to both, since a vehicle's profile learns from all of it. Each then
    watches the champion's data, which only shows whether one has become the noisier.
    """
    ours, theirs = challenger.result["selection"], champion.result["selection"]
    if champion.records is challenger.records and ours["clean_hours"] == theirs["clean_hours"]:
        return ours["false_incidents"], theirs["false_incidents"]
    assert champion.records is not None
    genuine = champion.records.filter(~pl.col("injected"))
    if genuine.filter(usable("selection")).is_empty():  # its files were retired
        return 0, 0
    ours, theirs = (
        score_part(side.detector, genuine, "selection", plan).scores
        for side in (challenger, champion)
    )
    return ours["false_incidents"], theirs["false_incidents"]


def _compare(
    client: MlflowClient,
    workspace: Workspace,
    params: Params,
    challenger: ModelVersion,
    holder: ModelVersion,
) -> GateResult:
    if "bundle" not in holder.tags:
        return GateResult([f"version {holder.version} is not a Roadsentry bundle"])
    name, plan = challenger.name, params.plan(challenger.name)
    present = earlier = with_copies(plan, load_processed(workspace.processed(name))).records
    retired = False
    if holder.tags["data_hash"] != load_facts(workspace.processed(name))["hash"]:
        stored = data_of(workspace, holder)
        whole = with_copies(plan, stored).records if stored else None
        earlier = _without_retired(whole, workspace.retired(name))
        retired = whole is not None and len(earlier) < len(whole)
    ours = _candidate(client, workspace, challenger, present)
    try:
        theirs = _candidate(client, workspace, holder, earlier)
    except BundleError as error:
        return GateResult([f"version {holder.version} does not load: {error}"])
    return compare(ours, replace(theirs, has_retired_files=retired), params.gate, plan)


def _candidate(
    client: MlflowClient, workspace: Workspace, version: ModelVersion, records: pl.DataFrame | None
) -> Candidate:
    with TemporaryDirectory() as scratch:
        file = client.download_artifacts(str(version.run_id), LEARNED, scratch)
        learned = pl.Series(np.load(file))
    detector = load_bundle(bundle := fetch_bundle(workspace, version))
    facts = read_result(client, version), json.loads((bundle / MANIFEST).read_bytes())["format"]
    return Candidate(f"version {version.version}", detector, learned, records, *facts)


def _without_retired(records: Any, retired: Path) -> Any:
    """With `restrict`, a person has said that those files no longer show the traffic."""
    files = [file.relative_to(retired).as_posix() for file in retired.rglob("*") if file.is_file()]
    if records is None or not files:
        return records
    # A recording is named after its file, its archive, or the recording that it is a copy of.
    pattern = f"^{FILES}/({'|'.join(map(pl.escape_regex, files))})($|/| \\(injected)"
    return records.filter(~pl.col("recording").cast(pl.String).str.contains(pattern))


def _settings_changed(champion: Result, plan: Plan) -> bool:
    """Whether the champion's recipe would be trained otherwise today, or not at all."""
    if (recipe := champion["recipe"]) not in plan.recipes:
        return not re.fullmatch(RESERVED_ALIASES, recipe)  # as a federated one is
    now = json.loads(json.dumps(settings_of(plan, recipe)))
    return _stated(champion["settings"]) != _stated(now)


def _stated(settings: Any) -> Any:
    """Without what is empty, since an older result lacks the keys that were added later."""
    if not isinstance(settings, dict):
        return settings
    return {key: own for key, value in settings.items() if (own := _stated(value))}


def _clean_records(records: pl.DataFrame | None) -> int:
    """Those of the recordings that hold no attack."""
    assert records is not None
    recordings = (own for _, own in recordings_of(records) if not own["injected"][0])
    return sum(own["label"].count() for own in recordings if (own["label"] == NORMAL).all())
