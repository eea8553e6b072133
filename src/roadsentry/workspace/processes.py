"""Child processes, each in a process group that ends when the command that started it does."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from tempfile import NamedTemporaryFile
from typing import Any

from roadsentry.environment import set_training_defaults
from roadsentry.errors import RoadsentryError, WorkspaceError, explain
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import process_guard
from roadsentry.workspace.migration import migrate

PATIENCE_SECONDS = 300
GRACE_SECONDS = 20
INTERRUPTED = 128 + signal.SIGINT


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
            time.sleep(0.05)


@contextmanager
def process_group(
    command: list[str], stop: int, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run it under a guard, which stands for it. On leaving, it gets `stop` and time to end.

    The group is away from the terminal, so Ctrl-C reaches this process alone.
    """
    guarded = [sys.executable, "-I", "-S", process_guard.__file__, *command]
    guard = subprocess.Popen(
        guarded, bufsize=0, stdin=subprocess.PIPE, start_new_session=True, **options
    )
    try:
        yield guard
    finally:
        try:
            _send(guard, stop)
            with suppress(subprocess.TimeoutExpired):
                guard.wait(GRACE_SECONDS)
        finally:  # at once, after a second Ctrl-C
            for pipe in filter(None, (guard.stdin, guard.stdout)):
                pipe.close()
            guard.wait()


@contextmanager
def running(
    workspace: Workspace, title: str, command: list[str], settings: Mapping[str, str] | None = None
) -> Iterator[Server]:
    workspace.servers.mkdir(exist_ok=True)
    path = workspace.servers / f"{title.lower()}.log"
    options = {"cwd": workspace.root, "env": {**os.environ, **(settings or {})}}
    with (
        path.open("w") as log,
        process_group(command, signal.SIGTERM, stdout=log, stderr=log, **options) as process,
    ):
        yield Server(title, process, path)


def run_flow(workspace: Workspace, *arguments: str) -> int:
    """Run one of the workspace's own flows, and return its exit code."""
    migrate(workspace)
    command = [sys.executable, "-m", "flows", *arguments]
    # Whatever a library prints goes to standard error, which leaves the output to the results.
    with _in_foreground(command, cwd=workspace.root, stdout=sys.__stderr__) as process:
        return process.wait()


def run_in_subprocess(function: str, *arguments: Any, **options: Any) -> Any:
    """Call `module:function` in a process group of its own. This process need not import it.

    Multiprocessing would import a user's script again, and leave its worker behind after a kill.
    """
    with NamedTemporaryFile(prefix="roadsentry-") as call:
        pickle.dump((arguments, options), call)
        call.flush()
        command = [sys.executable, "-P", "-m", __name__, function, call.name, *sys.path]
        with _in_foreground(command, stdout=subprocess.PIPE) as process:
            answer = process.stdout.read() if process.stdout else b""
            if code := process.wait():
                raise WorkspaceError(f"A child process ended with code {code}. Try again.")
    if isinstance(result := pickle.loads(answer), RoadsentryError):
        raise result
    return result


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


@contextmanager
def _in_foreground(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process group that follows this process through Ctrl-C, Ctrl-Z and `fg`."""

    def suspend(*_: object) -> None:
        _send(guard, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)  # returns when this process is continued
        signal.signal(signal.SIGTSTP, suspend)
        _send(guard, signal.SIGCONT)

    with process_group(command, signal.SIGINT, **options) as guard, ExitStack() as stack:
        if os.name == "posix" and threading.current_thread() is threading.main_thread():
            # Polars' handler has the system resume a wait, which would hide Ctrl-C until its end.
            signal.siginterrupt(signal.SIGINT, True)
            if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
                signal.signal(signal.SIGTSTP, suspend)
                stack.callback(signal.signal, signal.SIGTSTP, signal.SIG_DFL)
        yield guard


def _send(guard: subprocess.Popen[bytes], number: int) -> None:
    if guard.stdin and guard.poll() is None:
        with suppress(BrokenPipeError):
            guard.stdin.write(bytes([number]))


def _answer(function: str, call: Path) -> None:
    """The other end of `run_in_subprocess`. Standard output carries the result alone."""
    set_training_defaults()
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        try:
            arguments, options = pickle.loads(call.read_bytes())
            result = resolve_name(function)(*arguments, **options)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except Exception as error:
            if not (message := explain(error)):
                raise
            kind = type(error) if isinstance(error, RoadsentryError) else WorkspaceError
            result = kind(message)
        pickle.dump(result, answer)


if __name__ == "__main__":
    # DVC names the holder of a lock by its arguments, so these are taken out.
    _function, _call, *sys.path[:] = sys.argv[1:]
    del sys.argv[1:]
    _answer(_function, Path(_call))
