"""`roadsentry up`: Prefect, MLflow's page, and the process that starts scheduled runs."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from mlflow import MlflowException
from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, temporary_settings

from roadsentry.errors import RoadsentryError, SettingsError
from roadsentry.operation.folders import make_folder
from roadsentry.progress import say
from roadsentry.registry.registry import Registry, reconcile
from roadsentry.registry.reporting import refresh_report
from roadsentry.registry.store import aliases, connect, is_served
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.prefect_server import standing_server
from roadsentry.workspace.processes import Server, answers, choose_port, running

FLOW = "retrain"
PREFECT_PORT, MLFLOW_PORT = 4200, 5000  # the tools' own defaults
WATCH_SECONDS = 1.0  # a person takes longer than this between two moves of an alias


def deployment_name(workspace: Workspace) -> str:
    """Workspaces that share a Prefect server must not start each other's runs."""
    return "".join(c if c.isalnum() else "-" for c in workspace.root.name) or "workspace"


def stay_up(
    workspace: Workspace,
    announce: Callable[[dict[str, str]], None],
    prefect_port: int | None = None,
    mlflow_port: int | None = None,
) -> None:
    """Run until interrupted. `announce` gets the addresses once all is ready."""
    _check_schedule(read_params(workspace.params).retraining.schedule)
    migrate(workspace)
    with suppress(KeyboardInterrupt), _ending_on_signals(), ExitStack() as stack:
        api, prefect = stack.enter_context(standing_server(workspace, prefect_port, PREFECT_PORT))
        page, mlflow = stack.enter_context(_mlflow_page(workspace, mlflow_port))
        started = time.time()
        command = [sys.executable, "-m", "flows", "schedule"]
        scheduler = stack.enter_context(running(workspace, "scheduler", command))
        scheduler.wait_until(lambda: _is_deployed(workspace, api, started))
        if mlflow:
            mlflow.wait_until(lambda: answers(f"{page}/health"))
        addresses = {"Prefect": api.removesuffix("/api"), "MLflow": f"{page}/#/models"}
        announce(addresses | {"Schedule": _schedule_in_words(_deployment(workspace, api))})
        reporter = stack.enter_context(ThreadPoolExecutor(1))  # drawing takes seconds
        reporter.submit(_refresh_report, workspace)
        while True:
            for server in filter(None, (prefect, mlflow, scheduler)):
                server.check()
            if _record_moves(workspace):
                reporter.submit(_refresh_report, workspace)
            time.sleep(WATCH_SECONDS)


def deployment_settings(workspace: Workspace) -> dict[str, Any]:
    """A change on Prefect's page holds until `retraining.schedule` is changed in its turn."""
    cron = read_params(workspace.params).retraining.schedule
    description = f"Retrains on new files. params.yaml last set its schedule to `{cron}`."
    earlier = _deployment(workspace, os.environ["PREFECT_API_URL"])
    if not earlier or earlier.description != description:
        return {"description": description, "cron": cron, "paused": False}
    schedules = [
        DeploymentScheduleCreate(
            schedule=entry.schedule, active=entry.active, parameters=entry.parameters
        )
        for entry in earlier.schedules
    ]
    return {"description": description, "schedules": schedules, "paused": earlier.paused}


def _schedule_in_words(deployment: Any) -> str:
    entries = [] if deployment.paused else deployment.schedules
    active = [entry.schedule for entry in entries if entry.active]
    words = [
        f"{schedule.cron} ({schedule.timezone or 'UTC'})"
        if hasattr(schedule, "cron")
        else str(schedule)
        for schedule in active
    ]
    return ", ".join(words) or "paused on Prefect's page"


def _record_moves(workspace: Workspace) -> bool:
    """MLflow keeps no history of an alias, so each move on its page is recorded as it is made."""
    try:
        client = connect(workspace)
        names = [name for name in read_params(workspace.params).datasets if aliases(client, name)]
        moved = [Registry(workspace, name, watched=True).moves_in_mlflow for name in names]
    except (RoadsentryError, MlflowException):
        return False  # params.yaml is being edited, or the store is away for a moment
    return any(moved)


def _refresh_report(workspace: Workspace) -> None:
    try:
        refresh_report(workspace)
    except Exception as error:  # nothing else would hear of it from this thread
        say(f"Warning: {workspace.report} may name an old champion: {error}", "yellow")


def _check_schedule(schedule: str) -> None:
    try:
        CronSchedule(cron=schedule)
    except ValueError as error:
        raise SettingsError(
            f"retraining.schedule: {schedule!r} is not a cron line. "
            'Correct it in params.yaml: "0 3 * * *" is every night at 3, in UTC.'
        ) from error


@contextmanager
def _mlflow_page(workspace: Workspace, port: int | None) -> Iterator[tuple[str, Server | None]]:
    client = connect(workspace)
    for name in read_params(workspace.params).datasets:
        make_folder(workspace.incoming(name))
        reconcile(workspace, name)
    if is_served(client):
        yield client.tracking_uri.rstrip("/"), None
        return
    port = choose_port(port, MLFLOW_PORT)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    # With its defaults the server is 16 processes and 2.8 GB. The store's address may hold a
    # password, which a command line would show to every user.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": client.tracking_uri,
        "MLFLOW_ARTIFACTS_DESTINATION": (workspace.mlruns / "artifacts").as_uri(),
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with running(workspace, "MLflow", [*command, "--workers", "1"], settings) as server:
        yield f"http://127.0.0.1:{port}", server


def _deployment(workspace: Workspace, api: str) -> Any:
    with temporary_settings({PREFECT_API_URL: api}), get_client(sync_client=True) as client:
        try:
            return client.read_deployment_by_name(f"{FLOW}/{deployment_name(workspace)}")
        except ObjectNotFound:
            return None


def _is_deployed(workspace: Workspace, api: str, since: float) -> bool:
    """An earlier `up` leaves its deployment behind, so this asks when it was last polled for."""
    deployment = _deployment(workspace, api)
    if not deployment or not deployment.last_polled:
        return False
    return deployment.last_polled.timestamp() > since


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """A service manager's SIGTERM, or a closed terminal, is as Ctrl-C. A second one is ignored."""
    numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
    ]
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        numbers.remove(signal.SIGHUP)  # under nohup

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
