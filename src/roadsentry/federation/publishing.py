"""A real run from the coordinator's workspace: the rounds, the bundle, the registry, the gate."""

import time
from collections.abc import Mapping
from typing import Any

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.federation.coordinator import run_rounds
from roadsentry.federation.exchange import Exchange, Offer
from roadsentry.federation.model import RECIPE, choose_features, make_start
from roadsentry.pipeline.bundling import save_result
from roadsentry.pipeline.dataset import DataSet, with_copies
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.processed import load_facts, load_processed
from roadsentry.pipeline.results import load_results, save_learned_units
from roadsentry.registry import archive, gate, tracking
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.registry import Registry
from roadsentry.settings import Plan, Recipe, read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.locking import exclusively


def coordinate(
    workspace: Workspace,
    name: str,
    exchange: Exchange,
    offer: Offer,
    *,
    wait: float,
    features: str | None = None,
) -> dict[str, Any]:
    """Train with the sites, and enter the result as a version of the data set `name`'s model."""
    params = read_params(workspace.params)
    models = workspace.cache / "federation" / name  # not under `models/`, which a DVC stage owns
    processed = workspace.processed(name)
    with exclusively(workspace):
        plan = _federated_plan(workspace, params.plan(name), offer, features)
        data = with_copies(plan, load_processed(processed))
        fitted = _train(plan, data, exchange, offer, wait)
        save_result(models / RECIPE, plan, RECIPE, data, fitted, folds=[], unseen={})
        save_learned_units(processed, models)

        registry = Registry(workspace, name)
        result = load_results(models)[RECIPE]
        data_hash = load_facts(processed)["hash"]
        # No stage can make this result again, and making it cost the sites their budget.
        archive.keep_results(workspace, name, models)
        version = tracking.register(registry.client, workspace, name, models / RECIPE, data_hash)
        decisions = [
            gate.run_gate(registry, params, alias, version) for alias in (RECIPE, CHAMPION)
        ]
    held = [alias for alias, number in registry.aliases().items() if number == str(version.version)]
    return {
        "name": name,
        "version": int(version.version),
        "aliases": sorted(held),
        "decisions": [decision for decision in decisions if decision],
        **_summary(result),
    }


def _summary(result: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "updates": result["history"]["updates"],
        **{key: result[key] for key in ("epsilon", "delta", "protects", "simulated", "injected")},
        "test": {key: value for key, value in result["test"].items() if key != "curve"},
    }


def _federated_plan(workspace: Workspace, plan: Plan, offer: Offer, features: str | None) -> Plan:
    """The data set's plan, with one recipe that records the offer."""
    if not workspace.processed(plan.name).exists():
        raise WorkspaceError(f"The data set {plan.name} is not prepared. Run `roadsentry run`.")
    if plan.data.options.get("normal"):
        raise SettingsError(
            f"{plan.name} names its normal class with the option `normal`, which sites do not "
            "apply. Label that class 'normal' in all files, and remove the option."
        )
    kind = choose_features(plan, features)
    recipe = Recipe(features=kind, model={"name": RECIPE, **offer.model_dump()})
    return plan.model_copy(update={"recipes": {RECIPE: recipe}})


def _train(plan: Plan, data: DataSet, exchange: Exchange, offer: Offer, wait: float) -> Fitted:
    start = make_start(plan, data, plan.recipes[RECIPE].features)
    started = time.perf_counter()
    weights, counts = run_rounds(exchange, offer, start.fitted.detector, wait)
    fitted = start.finish(weights, offer.terms)
    fitted.facts.update(fit_seconds=time.perf_counter() - started, history={"updates": counts})
    return fitted
