"""A real run from the coordinator's workspace: the rounds, the bundle, the registry, the gate."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.federation.coordinator import run_rounds
from roadsentry.federation.exchange import Exchange, Offer
from roadsentry.federation.model import choose_features, make_start
from roadsentry.pipeline.bundling import save_result
from roadsentry.pipeline.preparing import load_facts, load_processed
from roadsentry.pipeline.results import LEARNED, RESULT
from roadsentry.registry import gate, tracking
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.store import aliases, connect
from roadsentry.settings import Recipe, read_params
from roadsentry.workspace.layout import Workspace

RECIPE = "federated"


class BesideDvc(Workspace):
    """The same workspace, with results kept out of `models/`, which a DVC stage owns."""

    def models(self, name: str) -> Path:
        return self.cache / "federation" / name


def coordinate(
    workspace: Workspace,
    name: str,
    exchange: Exchange,
    offer: Offer,
    wait: float,
    features: str | None = None,
) -> dict[str, Any]:
    """Train with the sites, and enter the result as a version of the data set `name`'s model."""
    params = read_params(workspace.params)
    plan, processed = params.plan(name), workspace.processed(name)
    if not processed.exists():
        raise WorkspaceError(f"The data set {name} is not prepared. Run `roadsentry run` first.")
    if "normal" in plan.data.options:
        raise SettingsError(
            f"{name} names its normal class with the option `normal`, which sites do not apply. "
            "Label that class 'normal' in all files, and remove the option."
        )
    kind = choose_features(plan, features)
    recipe = Recipe(features=kind, model={"name": RECIPE, **offer.model_dump()})
    plan, data = plan.model_copy(update={"recipes": {RECIPE: recipe}}), load_processed(processed)
    start, started = make_start(plan, data, kind), time.perf_counter()
    weights, counts = run_rounds(exchange, offer, start.fitted.detector, wait)

    fitted = start.finish(weights)
    privacy = offer.terms.model_dump(include={"epsilon", "delta"})
    fitted = replace(
        fitted,
        detector=replace(fitted.detector, about=fitted.detector.about | privacy),
        facts=fitted.facts
        | {"fit_seconds": time.perf_counter() - started, "history": {"updates": counts}},
    )
    beside = BesideDvc(workspace.root)
    folder = beside.models(name) / RECIPE
    save_result(folder, plan, RECIPE, data, fitted, folds=[], unseen={})
    learned = data.records.filter(pl.col("part").is_in(["train", "validation"]))["unit"]
    np.save(folder.with_name(LEARNED), np.unique(learned))

    client, result = connect(workspace), json.loads((folder / RESULT).read_bytes())
    version = tracking.register(client, beside, name, result, load_facts(processed)["hash"])
    for alias in (RECIPE, CHAMPION):
        gate.contest(client, workspace, params, alias, version)
    held = [alias for alias, n in aliases(client, name).items() if n == str(version.version)]
    return {
        "name": name,
        "version": int(version.version),
        "aliases": sorted(held),
        **privacy,
        "updates": counts,
        "decisions": [
            decision
            for decision in gate.read_decisions(workspace, name)
            if decision.get("bundle") == result["bundle"]
        ],
        "simulated": data.simulated,
        "test": {key: value for key, value in result["test"].items() if key != "curve"},
    }
