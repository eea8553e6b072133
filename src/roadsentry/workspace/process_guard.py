"""The guard of a process group, so that no stage or server outlives the command that started it.

    python process_guard.py COMMAND...

runs the command as the leader of a new group, and exits with its code. Each byte on standard input
is a signal to pass on. The whole group is killed when its leader ends, or when standard input does,
which happens however the process at the other end dies.

The guard stays outside the group so that it can reap the leader: DVC takes a dead process that
nobody has reaped for one that still holds its locks.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress


def guard(command: list[str]) -> int:
    leader = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    threading.Thread(target=_pass_signals, args=[leader], daemon=True).start()
    code = leader.wait()
    _kill(leader)
    return code if code >= 0 else 128 - code  # as a shell reports a signal


def _pass_signals(leader: subprocess.Popen[bytes]) -> None:
    while number := os.read(0, 1):
        if number[0] == signal.SIGTERM:
            leader.terminate()  # a server stops its own workers, in order
        elif os.name == "posix":
            with suppress(ProcessLookupError):
                os.killpg(leader.pid, number[0])
    _kill(leader)


def _kill(leader: subprocess.Popen[bytes]) -> None:
    if os.name != "posix":
        leader.kill()
        return
    # macOS gives the second error for a group whose members have all ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(guard(sys.argv[1:]))
