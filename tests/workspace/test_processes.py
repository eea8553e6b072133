"""Signals, on a run whose stage has children and waits for ever."""

import os
import signal
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from ruamel.yaml import YAML

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.processes import run_in_subprocess, running

STAGE = """
import pathlib, subprocess, sys, time

subprocess.Popen(["sleep", "600"], env={})
try:
    pathlib.Path("started").touch()
    time.sleep(600)
except KeyboardInterrupt:
    pathlib.Path("interrupted").touch()
    sys.exit(1)
"""
# Stands for a shell with job control: the command is the terminal's foreground process group.
SHELL = """
import fcntl, os, signal, subprocess, sys, termios

def foreground():
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)

for number in signal.SIGINT, signal.SIGTSTP:
    signal.signal(number, signal.SIG_DFL)
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
sys.exit(subprocess.call(sys.argv[1:], process_group=0, preexec_fn=foreground))
"""


def eventually(found):
    deadline = time.monotonic() + 300
    while not found():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = create_workspace(tmp_path_factory.mktemp("signals")).root
    (root / "stage.py").write_text(STAGE)
    pipeline = YAML().load(root / "dvc.yaml")
    pipeline["stages"]["simulate"]["do"]["cmd"] = "python stage.py"
    YAML().dump(pipeline, root / "dvc.yaml")
    return root


@contextmanager
def run_on_a_terminal(root):
    """The keyboard, the shell, the command, and all that it has started by its first stage."""
    (root / "started").unlink(missing_ok=True)
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-c", SHELL, sys.executable, "-m", "roadsentry", "run"]
    with (root / "errors").open("w") as log:
        shell = psutil.Popen(command, cwd=root, stdin=terminal, stderr=log, start_new_session=True)
    try:
        eventually(lambda: (root / "started").exists() or shell.poll() is not None)
        assert shell.poll() is None, (root / "errors").read_text()
        family = shell.children(recursive=True)
        assert any("prefect" in " ".join(process.cmdline()) for process in family)
        yield keyboard, shell, shell.children()[0], family
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in shell.children():
                process.kill()
        shell.wait()
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.slow
@pytest.mark.parametrize(("kill", "number"), [(os.kill, "SIGKILL"), (os.killpg, "SIGTERM")])
def test_a_killed_run_leaves_nothing_behind(root, kill, number):
    with run_on_a_terminal(root) as (_, _, command, family):
        kill(command.pid, signal.Signals[number])
        eventually(lambda: not any(map(alive, family)))


@pytest.mark.slow
def test_a_run_follows_ctrl_z_fg_and_ctrl_c(root):
    with run_on_a_terminal(root) as (keyboard, shell, command, family):
        stage = [process for process in family if "stage.py" in process.cmdline()][-1]
        os.write(keyboard, b"\x1a")
        eventually(lambda: command.status() == stage.status() == psutil.STATUS_STOPPED)
        command.resume()
        eventually(lambda: stage.status() != psutil.STATUS_STOPPED)

        os.write(keyboard, b"\x03")
        assert shell.wait(120) == 130
        assert (root / "interrupted").exists()
        eventually(lambda: not any(map(alive, family)))
    assert "Traceback" not in (root / "errors").read_text()


def test_a_server_that_stops_takes_its_children_with_it(tmp_path):
    with running(Workspace(tmp_path), "server", [sys.executable, "-c", STAGE]) as server:
        server.wait_until((tmp_path / "started").exists)
        family = psutil.Process(server.process.pid).children(recursive=True)
    assert len(family) == 2
    eventually(lambda: not any(map(alive, family)))


def test_a_call_in_a_subprocess_gives_its_result_or_its_error(capfd):
    assert run_in_subprocess("os:getpgrp") != os.getpgrp()
    assert run_in_subprocess("subprocess:call", ["echo", "chatter"]) == 0
    assert capfd.readouterr() == ("", "chatter\n")
    with pytest.raises(SettingsError, match="Did you mean net"):
        run_in_subprocess("roadsentry.settings:choose", {"net": 1}, "nett", "models")
    with pytest.raises(WorkspaceError, match="code 137"):
        run_in_subprocess("signal:raise_signal", signal.SIGKILL)
