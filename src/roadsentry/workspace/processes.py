"""Servers as child processes, which end when the command that started them does."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import psutil

from roadsentry.errors import WorkspaceError
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.orphans import without_orphans

T = TypeVar("T")

PATIENCE_SECONDS = 300
GRACE_SECONDS = 20


@dataclass(frozen=True)
class Server:
    title: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise WorkspaceError(f"The {self.title} process ended. See {self.log}, then try again.")

    def wait_until(self, done: Callable[[], bool], seconds: float = PATIENCE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            self.check()
            if time.monotonic() > deadline:
                raise WorkspaceError(
                    f"{self.title} does not answer. See {self.log}, and try again."
                )
            time.sleep(0.2)


@contextmanager
def running(
    workspace: Workspace,
    title: str,
    command: list[str],
    settings: Mapping[str, str] | None = None,
    detached: bool = True,
) -> Iterator[Server]:
    """A `detached` one does not get the terminal's Ctrl-C, so that servers stop in order."""
    workspace.servers.mkdir(exist_ok=True)
    path = workspace.servers / f"{title.lower()}.log"
    with without_orphans(), path.open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=workspace.root,
            env={**os.environ, **(settings or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=detached,
        )
        try:
            yield Server(title, process, path)
        finally:
            _stop(process)


def run_flow(workspace: Workspace, *arguments: str) -> int:
    """Run one of the workspace's own flows, and return its exit code."""
    command = [sys.executable, "-m", "flows", *arguments]
    # Whatever a library prints goes to standard error, which leaves the output to the results.
    with without_orphans():
        return subprocess.run(command, cwd=workspace.root, stdout=sys.__stderr__).returncode


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Call it in a process of its own, so that what it imports does not stay in memory here."""
    quiet = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(1, get_context("spawn"), signal.signal, quiet) as pool:
        return pool.submit(function, *arguments).result()


def free_port(wanted: int = 0) -> int:
    with socket.create_server(("127.0.0.1", wanted)) as listener:
        return listener.getsockname()[1]


def choose_port(asked: int | None, usual: int) -> int:
    """The port that was asked for, or else the usual one, or any if that is taken."""
    try:
        return free_port(usual if asked is None else asked)
    except OSError as error:
        if asked is None:
            return free_port()
        raise WorkspaceError(f"Port {asked} is taken. Choose another.") from error


def answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, timeout=5):
        return True
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask it to end, and then end whatever it leaves behind."""
    if process.poll() is not None:
        return
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    process.wait()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
