"""A team's run on PostgreSQL and S3, a clone of it, and `roadsentry up` in a real browser.

`python -m benchmarks.operating [team] [pages]`. The pages are those of the clone that `team` made.
It needs PostgreSQL, SeaweedFS's `weed` and Chromium, and boto3, dvc-s3 and psycopg2-binary.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil
from playwright.sync_api import Page, expect, sync_playwright
from ruamel.yaml import YAML

from benchmarks import team
from benchmarks.measure import ROADSENTRY, WORK, header, row, run
from roadsentry.domains import get_domain
from roadsentry.settings import merge, read_document
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.creation import create_workspace

HOME = WORK / "operating"
CLONE = Workspace(HOME / "clone")
DVC = Path(ROADSENTRY).with_name("dvc")
RECIPES = {
    "cascade": {"model": {"epochs": 5}},
    "dfsenet": {"model": {"depth": 1, "most_rows": 1000, "trees": 4, "rounds": 4}},
    "forest": {},
}


def simulate(seed: int) -> Path:
    get_domain("flow").simulate(HOME / f"flows-{seed}", seed, 0.25)
    return next((HOME / f"flows-{seed}").iterdir())


def change_settings(workspace: Workspace, **changes: object) -> None:
    YAML().dump(merge(read_document(workspace.params), changes), workspace.params)


def bundles(workspace: Workspace) -> dict[str, str]:
    rows = json.loads(run(ROADSENTRY, "models", "--json", cwd=workspace.root).output)
    return {alias: version["bundle"] for version in rows for alias in version["aliases"]}


def check_team() -> None:
    import boto3
    from sqlalchemy import create_engine, text

    shutil.rmtree(HOME, ignore_errors=True)
    workspace, file = create_workspace(HOME / "team", samples=False), simulate(0)
    root = workspace.root
    with team.postgres() as store, team.s3(workspace):
        with (
            team.services(workspace, store) as (addresses, scheduler),
            mock.patch.dict(os.environ, addresses),
        ):
            compute = {"scheduler": scheduler}
            change_settings(workspace, training={"folds": 0}, recipes=RECIPES, compute=compute)
            run(
                ROADSENTRY,
                "train",
                file,
                "--name",
                "net",
                *(f"--recipe={r}" for r in RECIPES),
                cwd=root,
            )
            held = bundles(workspace)
            run(ROADSENTRY, "detect", "net", file, "--verdicts", HOME / "team.csv", cwd=root)
            with up_in(workspace) as (_, prefect, mlflow):
                assert [mlflow, f"{prefect}/api"] == list(addresses.values())
            change_settings(workspace, compute={"scheduler": None})
        with create_engine(store).connect() as database:
            versions = database.scalar(text("SELECT count(*) FROM model_versions"))
        stored = boto3.client("s3").list_objects_v2(Bucket=team.BUCKET, Prefix="mlflow/")
        assert versions == len(RECIPES) and not workspace.database.exists()
        row(
            "A run with Dask, a Prefect server and an MLflow server",
            f"{versions} versions in PostgreSQL, {stored['KeyCount']} artifacts in S3",
        )

        run(DVC, "remote", "add", "--default", "team", f"s3://{team.BUCKET}/dvc", cwd=root)
        run(DVC, "push", cwd=root)
        run("git", "add", "--all", cwd=root)
        run(
            "git",
            "-c",
            "user.name=Roadsentry",
            "-c",
            "user.email=",
            "commit",
            "-m",
            "Train",
            cwd=root,
        )
        run("git", "clone", root, CLONE.root)
        run(DVC, "pull", cwd=CLONE.root)
    run(ROADSENTRY, "run", cwd=CLONE.root)
    run(ROADSENTRY, "detect", "net", file, "--verdicts", HOME / "clone.csv", cwd=CLONE.root)
    assert bundles(CLONE) == held and not (CLONE.cache / "recipes").exists()
    assert (HOME / "clone.csv").read_bytes() == (HOME / "team.csv").read_bytes()
    row(
        "`dvc push`, then `dvc pull` and `roadsentry run` in a clone",
        "the same aliases and verdicts, with no training",
    )


@contextmanager
def up_in(workspace: Workspace) -> Iterator[tuple[psutil.Process, str, str]]:
    """`roadsentry up`, with the addresses of Prefect and MLflow. It must leave nothing behind."""
    command = [ROADSENTRY, "up", "--prefect-port", "0", "--mlflow-port", "0"]
    with psutil.Popen(command, cwd=workspace.root, stdout=subprocess.PIPE, text=True) as up:
        try:
            yield up, *(up.stdout.readline().split()[1] for _ in range(2))
            family = up.children(recursive=True)
        finally:
            up.terminate()
    assert up.returncode == 0 and not psutil.wait_procs(family, 10)[1]


def check_pages() -> None:
    with up_in(CLONE) as (up, prefect, mlflow):
        browse(prefect, mlflow)
        time.sleep(10)
        family = [up, *up.children(recursive=True)]
        megabytes = sum(member.memory_info().rss for member in family) / 1e6
        row("`roadsentry up`, idle after that", f"{megabytes:,.0f} MB in {len(family)} processes")


def browse(prefect: str, mlflow: str) -> None:
    blocked = []
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=team.program("chromium"), args=[only_loopback]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1100}, service_workers="block")
        page.set_default_timeout(600_000)
        expect.set_options(timeout=120_000)
        page.route(
            lambda url: not url.startswith((prefect, mlflow)),
            lambda route: (blocked.append(route.request.url), route.abort()),
        )
        compare_versions(page, mlflow)
        start_run(page, prefect)
    row("Requests beyond loopback from the two pages", ", ".join(blocked) or "none")


def compare_versions(page: Page, mlflow: str) -> None:
    page.goto(f"{mlflow}/#/models/net")
    for recipe in RECIPES:
        page.get_by_role("row").filter(has_text=recipe).get_by_role("checkbox").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    for words in ("Comparing 3 Versions", *RECIPES, "test.macro_f1"):
        expect(page.get_by_text(words).first).to_be_attached()
    page.screenshot(path=HOME / "mlflow.png")
    row("MLflow's registry in Chromium", f"compares {', '.join(RECIPES)}")


def start_run(page: Page, prefect: str) -> None:
    shutil.copyfile(simulate(1), CLONE.incoming("net") / "simulated_more.csv")
    page.goto(f"{prefect}/deployments")
    page.get_by_role("link", name=CLONE.root.name).first.click()
    expect(page.get_by_text("At 03:00 AM").first).to_be_visible()
    page.screenshot(path=HOME / "deployment.png")
    page.get_by_role("button", name="Run", exact=True).click()
    with page.expect_response(re.compile("create_flow_run")) as created:
        page.get_by_text("Quick run").click()
    identity = created.value.json()["id"]
    while page.request.get(f"{prefect}/api/flow_runs/{identity}").json()["end_time"] is None:
        time.sleep(2)
    page.goto(f"{prefect}/runs/flow-run/{identity}")
    for task in ("validate", "score with the champion", "measure drift", "retrain through DVC"):
        expect(page.get_by_text(task).first).to_be_attached()
    expect(page.locator("canvas").first).to_be_visible()
    time.sleep(3)  # the graph is drawn on a canvas, which tells nothing of when it is done
    page.screenshot(path=HOME / "prefect.png")
    assert (
        page.request.get(f"{prefect}/api/flow_runs/{identity}").json()["state_name"] == "Completed"
    )
    row("Prefect in Chromium", "shows the schedule, starts a run, and draws its tasks")


if __name__ == "__main__":
    checks = {"team": check_team, "pages": check_pages}
    header("Check", "Result")
    for name in sys.argv[1:] or checks:
        checks[name]()
    print(f"\nThe screenshots are in {HOME}")
