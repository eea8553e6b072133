"""A challenger against the version that holds an alias: what the gate's rules are given."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import polars as pl

from roadsentry.domains.datasets import recordings_of
from roadsentry.errors import DataError
from roadsentry.evaluation.scores import Result
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.recipes import RESERVED_ALIASES
from roadsentry.pipeline.results import settings_of
from roadsentry.reading.recordings import NORMAL
from roadsentry.registry.gate_criteria import Contest, GateResult, judge
from roadsentry.registry.paired import ComparedModel, compare_on
from roadsentry.settings import Gate, Plan
from roadsentry.storage.upgrade import without_empty_settings


def compare(
    challenger: ComparedModel, champion: ComparedModel, gate: Gate, plan: Plan
) -> GateResult:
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
    has_new_data = champion.records is not challenger.records
    if has_new_data:
        with suppress(DataError):  # the champion needs a column that was dropped
            present = compare_on(challenger, champion, challenger, options, same_alarms) or past
    if not present:
        return GateResult([f"no selection record is left that neither it nor {title} learned from"])
    contest = Contest(title, present, past, change=_change(challenger, champion, plan))
    if not challenger.detector.model_alerts:
        contest = replace(contest, false_incidents=_false_incidents(challenger, champion, plan))
    result = judge(contest, gate, plan)
    return replace(result, contradicts=result.contradicts and has_new_data)


def _change(challenger: ComparedModel, champion: ComparedModel, plan: Plan) -> str | None:
    """What lets a challenger pass although it is only level."""
    if _settings_changed(champion.result, plan):
        return "it has the settings that are now in params.yaml"
    if challenger.result.get("marks") != champion.result.get("marks"):
        return "it follows the marks as they now stand"
    if champion.has_retired_files:
        return "it is without the files that were retired"
    if champion.format < challenger.format:
        return "it has a newer bundle format"
    if _clean_records(challenger.records) > _clean_records(champion.records):
        return "it has more clean data"
    return None


def _false_incidents(
    challenger: ComparedModel, champion: ComparedModel, plan: Plan
) -> tuple[int, int]:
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


def _settings_changed(champion: Result, plan: Plan) -> bool:
    """Whether the champion's recipe would be trained otherwise today, or not at all."""
    if (recipe := champion["recipe"]) not in plan.recipes:
        return not re.fullmatch(RESERVED_ALIASES, recipe)  # as a federated one is
    now = json.loads(json.dumps(settings_of(plan, recipe)))
    return without_empty_settings(champion["settings"]) != without_empty_settings(now)


def _clean_records(records: pl.DataFrame | None) -> int:
    """How many are in the recordings that hold no attack."""
    assert records is not None
    return sum(
        recording["label"].count()
        for _, recording in recordings_of(records)
        if not recording["injected"][0] and (recording["label"] == NORMAL).all()
    )
