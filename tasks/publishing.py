import json

from mlflow.entities.model_registry import ModelVersion

from roadsentry.atomic import write_text
from roadsentry.pipeline.preparing import load_facts
from roadsentry.pipeline.results import choose_best, load_results
from roadsentry.progress import say
from roadsentry.registry import archive as archiving
from roadsentry.registry import gate, promotion, tracking
from roadsentry.registry.comparison import report_section
from roadsentry.registry.decisions import describe
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.store import connect
from roadsentry.reports import write_report
from roadsentry.settings import read_params
from tasks import task
from tasks.data import workspace


@task
def find_trained() -> list[str]:
    say("Publishing")
    names = read_params(workspace.params).datasets
    return [n for n in names if workspace.models(n).exists() and workspace.processed(n).exists()]


@task(task_run_name="reconcile {name}")
def reconcile(name: str) -> None:
    promotion.reconcile(connect(workspace), workspace, name)


@task(task_run_name="archive {name}")
def archive(name: str) -> None:
    archiving.keep_results(workspace, name)


@task(task_run_name="register {name}")
def register(name: str) -> dict[str, ModelVersion]:
    client, data_hash = connect(workspace), load_facts(workspace.processed(name))["hash"]
    return {
        recipe: tracking.register(
            client, workspace, name, workspace.models(name) / recipe, data_hash
        )
        for recipe in load_results(workspace.models(name))
    }


@task(task_run_name="gate and promote {name}")
def promote(name: str, versions: dict[str, ModelVersion]) -> None:
    client, params = connect(workspace), read_params(workspace.params)
    challengers = versions | {CHAMPION: versions[choose_best(workspace.models(name))]}
    for alias, challenger in challengers.items():
        decision = gate.run_gate(client, workspace, params, alias, challenger)
        if decision and alias == CHAMPION:
            say(describe(name, decision), None if decision["promoted"] else "yellow")
            if decision["contradicts"]:
                say(f"If the new data is right: roadsentry promote {name}@{decision['version']}")


@task
def report(names: list[str], experiment: bool) -> None:
    write_report(workspace.report, [report_section(workspace, name) for name in names])
    write_text(workspace.receipt, json.dumps({"experiment": experiment}))
