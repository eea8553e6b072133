"""The Prefect server: the user's own, the one of `roadsentry up`, or one for this run alone.

Prefect's own temporary server would start anew for each stage, and it drops the task records that
it has not saved when it exits.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from roadsentry.atomic import first_use, write_text
from roadsentry.environment import environment
from roadsentry.errors import WorkspaceError
from roadsentry.progress import say
from roadsentry.storage.layout import Workspace, sqlite_address
from roadsentry.workspace.processes import Server, answers, choose_port, free_port, running

RECORDS_SECONDS = 30
# A server for one run only records it: it has no page, and neither starts nor watches other runs.
UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP", "CLEANUP_RECONCILER", "FOREMAN", "LATE_RUNS", "PAUSE_EXPIRATIONS",
    "REPOSSESSOR", "SCHEDULER",
)  # fmt: skip
LEAN = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    **{f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in UNUSED_SERVICES},
}


@contextmanager
def prefect_server(
    workspace: Workspace, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Point `PREFECT_API_URL` at a server of the workspace's own, unless it is set already.

    `meanwhile` is called first in any case. If a server must start, it does so during that call.
    """
    if os.environ.get("PREFECT_API_URL"):
        meanwhile()
        yield
    elif url := _standing_address(workspace):
        with _pointing_at(workspace, url):
            meanwhile()
            yield
    else:
        with _serving(workspace, free_port(), LEAN, meanwhile) as (url, server):
            try:
                yield
            finally:
                try:
                    _wait_for_records(url, server)
                except Exception:  # it must not hide how the run itself ended
                    say(f"Prefect did not save all task records. See {server.log}", "yellow")


@contextmanager
def standing_server(
    workspace: Workspace, port: int | None, usual_port: int
) -> Iterator[tuple[str, Server | None]]:
    """A server with its page and its scheduler, which other commands in the workspace then use."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_standing_lock(workspace).acquire(timeout=1))
        except Timeout as error:
            raise WorkspaceError(
                f"`roadsentry up` is running in {workspace.root} already. Stop that one first."
            ) from error
        address = workspace.servers / "address"
        address.unlink(missing_ok=True)
        if url := os.environ.get("PREFECT_API_URL"):
            check_users_server()
            yield url, None
            return
        settings = {
            "PREFECT_UI_API_URL": "/api",  # so that the page works through a tunnel too
            "PREFECT_UI_STATIC_DIRECTORY": str(workspace.servers / "page"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",  # and not any web site
        }
        port = choose_port(port, usual_port)
        url, server = stack.enter_context(_serving(workspace, port, settings))
        write_text(address, url)
        stack.callback(address.unlink, missing_ok=True)
        yield url, server


def check_users_server() -> None:
    """If `PREFECT_API_URL` is set and nothing is there, say so before any work starts."""
    if url := os.environ.get("PREFECT_API_URL"):
        from prefect import get_client
        from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

        try:
            with (
                temporary_settings({PREFECT_API_URL: url, PREFECT_CLIENT_MAX_RETRIES: 0}),
                get_client(sync_client=True) as client,
            ):
                client.hello().raise_for_status()
        except Exception as error:  # Prefect raises its own errors, httpx's and RuntimeError
            raise WorkspaceError(
                f"The Prefect server that PREFECT_API_URL names does not answer ({error}). "
                "Start it, or unset the variable to use the workspace's own."
            ) from error


def _standing_lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.servers / "up.lock")


def _standing_address(workspace: Workspace) -> str | None:
    """The lock tells a live address from one that a killed or copied workspace left behind."""
    if not (address := workspace.servers / "address").exists():
        return None
    with suppress(Timeout), _standing_lock(workspace).acquire(timeout=0):
        return None
    return address.read_text()


@contextmanager
def _pointing_at(workspace: Workspace, url: str) -> Iterator[None]:
    with environment(PREFECT_HOME=str(workspace.servers), PREFECT_API_URL=url):
        yield


@contextmanager
def _serving(
    workspace: Workspace,
    port: int,
    settings: dict[str, str],
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[tuple[str, Server]]:
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-P", "-m", "roadsentry.environment", "prefect"]
    command += ["--no-prompt", "server", "start"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "ERROR"]
    database = workspace.servers / "prefect.db"
    if not any(name.endswith("DATABASE_CONNECTION_URL") for name in os.environ):
        address = sqlite_address(database, "sqlite+aiosqlite")
        settings = settings | {"PREFECT_SERVER_DATABASE_CONNECTION_URL": address}
    with _pointing_at(workspace, url), ExitStack() as stack:
        with (
            FileLock(workspace.cache / "prefect.lock"),
            first_use(database),
        ):
            server = stack.enter_context(running(workspace, "Prefect", command, settings))
            meanwhile()
            server.wait_until(lambda: answers(f"{url}/health"))
        yield url, server


def _wait_for_records(url: str, server: Server) -> None:
    """The server saves task records in order, so all are saved once one last task's is."""
    from prefect import get_client, task
    from prefect.exceptions import ObjectNotFound
    from prefect.logging.handlers import APILogHandler
    from prefect.runtime import task_run
    from prefect.settings import PREFECT_API_URL, temporary_settings

    def saved() -> bool:
        with suppress(ObjectNotFound):
            state = client.read_task_run(last).state
            return bool(state and state.is_final())
        return False

    server.check()
    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        last = task(name="save-records")(lambda: task_run.id)()
        APILogHandler().flush()  # log lines are sent in batches, apart from the records
        server.wait_until(saved, RECORDS_SECONDS)
