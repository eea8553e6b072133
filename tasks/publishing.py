from __future__ import annotations

from roadsentry import workflow
from tasks import log, task


@task(task_run_name="archive {name}")
def archive(name: str) -> None:
    workflow.archive_results(name)
    log(f"The latest results are in archive/{name}")


@task(task_run_name="register {name}")
def register(name: str) -> dict[str, workflow.ModelVersion]:
    versions = workflow.register(name)
    for recipe, version in versions.items():
        log(f"{recipe} is version {version.version}, from MLflow's run {version.run_id}")
    return versions


@task(task_run_name="gate and promote {name}")
def promote(name: str, versions: dict[str, workflow.ModelVersion]) -> None:
    for decision in workflow.promote(name, versions) or ["No new version came before the gate"]:
        log(decision)


@task(task_run_name="report")
def report(names: list[str], experiment: bool) -> None:
    log(f"Wrote {workflow.write_report(names, experiment)}")
