"""`roadsentry up`: Prefect, MLflow's page, and the process that starts scheduled runs."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from prefect import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, temporary_settings

from roadsentry.errors import SettingsError
from roadsentry.settings import read_params
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.prefect_server import standing_server
from roadsentry.workspace.processes import Server, answers, apart, choose_port, running

FLOW = "retrain"
PREFECT_PORT, MLFLOW_PORT = 4200, 5000  # the tools' own defaults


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
        announce({"Prefect": api.removesuffix("/api"), "MLflow": page})
        while True:
            for server in filter(None, (prefect, mlflow, scheduler)):
                server.check()
            time.sleep(1)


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
    store, served = apart(_make_ready, workspace)
    if served:
        yield store, None
        return
    port = choose_port(port, MLFLOW_PORT)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    # With its defaults the server is 16 processes and 2.8 GB. The store's address may hold a
    # password, which a command line would show to every user.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store,
        "MLFLOW_ARTIFACTS_DESTINATION": (workspace.mlruns / "artifacts").as_uri(),
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with running(workspace, "MLflow", [*command, "--workers", "1"], settings) as server:
        yield f"http://127.0.0.1:{port}", server


def _make_ready(workspace: Workspace) -> tuple[str, bool]:
    """Return the address of MLflow's store, and whether that is a server with a page already."""
    from roadsentry.operation.folders import make_folder
    from roadsentry.registry.promotion import reconcile
    from roadsentry.registry.store import connect, is_served

    client = connect(workspace)
    for name in read_params(workspace.params).datasets:
        make_folder(workspace.incoming(name))
        reconcile(client, workspace, name)
    return client.tracking_uri, is_served(client)


def _is_deployed(workspace: Workspace, api: str, since: float) -> bool:
    """An earlier `up` leaves its deployment behind, so this asks when it was last polled for."""
    with temporary_settings({PREFECT_API_URL: api}), get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(f"{FLOW}/{deployment_name(workspace)}")
        except ObjectNotFound:
            return False
    return bool(deployment.last_polled and deployment.last_polled.timestamp() > since)


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """A service manager's SIGTERM, or a closed terminal, is as Ctrl-C. A second one is ignored."""
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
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
