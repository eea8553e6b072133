"""What a workspace of an earlier release has stored, in today's form. No file is changed.

Each reader of a stored file calls one function here, so that no other code knows the old forms.
Bundles are upgraded by their domains, and `workspace.migration` replaces the flows of 0.1.0.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.storage.layout import FILES, TAKEN_IN_FORMAT

if TYPE_CHECKING:  # the command of each stage imports this module
    import polars as pl

NOVELTY_RECIPE = {
    "features": "context",
    "steps": [{"name": "impute", "strategy": "lowest"}, {"name": "one_hot"}],
    "model": {"name": "novelty"},
}


def upgrade_recipes(recipes: Mapping[str, Any]) -> dict[str, Any]:
    """The `params.yaml` of 0.1.0 lacks the recipe for clean flows."""
    return {"novelty": NOVELTY_RECIPE, **recipes}


def upgrade_records(records: "pl.LazyFrame") -> "pl.LazyFrame":
    """Of a processed data set."""
    return records.rename({"spare": "context_only"}, strict=False)


def upgrade_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """Of a processed data set."""
    return {"from_inject": False, "format": "", "marks": [], **facts}


def upgrade_result(result: dict[str, Any]) -> dict[str, Any]:
    """Of a recipe."""
    return {"from_inject": False, "marks": {}, "warnings": [], **result}


def upgrade_decision(decision: dict[str, Any]) -> dict[str, Any]:
    return {"by": "gate", "holder": None, **decision}


def without_empty_settings(settings: Any) -> Any:
    """For comparing a result's settings, which lack the keys that later releases added."""
    if not isinstance(settings, dict):
        return settings
    pruned = {key: without_empty_settings(value) for key, value in settings.items()}
    return {key: value for key, value in pruned.items() if value}


def added_before_manifests(file: Path, raw: Path, decisions: list[dict[str, Any]]) -> datetime:
    """A retraining's folder is named by its time. Other files came before the first decision."""
    with suppress(ValueError):
        return datetime.strptime(file.relative_to(raw / FILES).parts[0], TAKEN_IN_FORMAT)
    if not decisions:
        return datetime.now()
    return datetime.fromisoformat(decisions[0]["time"]).astimezone().replace(tzinfo=None)
