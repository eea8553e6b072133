"""A Prefect server for as long as the pipeline runs.

Prefect's own temporary server would start anew for each stage, and it drops the task records that
it has not saved when it exits.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from unittest import mock

from roadsentry.errors import WorkspaceError
from roadsentry.workspace.layout import Workspace

PATIENCE_SECONDS = 180


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """Point `PREFECT_API_URL` at a server of the workspace's own, unless it is set already."""
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    home = workspace.root / ".prefect"
    home.mkdir(exist_ok=True)
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "error"]
    # As in Prefect's temporary server, only the services that record runs are started.
    lean = {
        "PREFECT_UI_ENABLED": "0",
        "PREFECT__SERVER_EPHEMERAL": "1",
        "PREFECT__SERVER_FINAL": "1",
    }
    with (
        mock.patch.dict(os.environ, PREFECT_HOME=str(home), PREFECT_API_URL=url),
        (home / "server.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | lean, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_until(lambda: _answers(f"{url}/health"), server, log.name)
            try:
                yield
            finally:
                if server.poll() is None:
                    _wait_for_records(url, server, log.name)
        finally:
            server.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, timeout=5):
        return True
    return False


def _wait_until(done: Callable[[], bool], server: subprocess.Popen[bytes], log: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if server.poll() is not None or time.monotonic() > deadline:
            raise WorkspaceError(f"The Prefect server does not answer. See {log}, then try again.")
        time.sleep(0.1)


def _wait_for_records(url: str, server: subprocess.Popen[bytes], log: str) -> None:
    """The server saves task records in order, so all are saved once one last task's is."""
    from prefect import get_client, task
    from prefect.events.worker import EventsWorker
    from prefect.exceptions import ObjectNotFound
    from prefect.runtime import task_run
    from prefect.settings import PREFECT_API_URL, temporary_settings

    def saved() -> bool:
        with suppress(ObjectNotFound):
            state = client.read_task_run(last).state
            return bool(state and state.is_final())
        return False

    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        last = task(lambda: task_run.id, name="save-records")()
        EventsWorker.drain_all()
        _wait_until(saved, server, log)
