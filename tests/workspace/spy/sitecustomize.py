"""On PYTHONPATH, this watches each Python process of a run.

It lists each host that is looked up or called in the file SPY_HOSTS. Just before a path that
matches SPY_AT is written or renamed into place, it fills the disk with the file SPY_FILL. Without
that, it kills this process and the command, and no other.
"""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

COMMAND = int(os.environ.setdefault("SPY_COMMAND", str(os.getpid())))


def watch(event, arguments):
    if event == "os.rename":
        strike(arguments[1])
    elif event == "open" and "w" in (arguments[1] or ""):
        strike(arguments[0])
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        note(arguments[1][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        note(arguments[0])


def strike(path):
    if not re.search(os.environ.get("SPY_AT", "(?!)"), str(path)):
        return
    if "SPY_FILL" not in os.environ:
        os.kill(COMMAND, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    with suppress(OSError), Path(os.environ["SPY_FILL"]).open("ab", buffering=0) as filler:
        for _ in range(1000):  # the test's disk is far smaller
            filler.write(bytes(1 << 17))


def note(host):
    with Path(os.environ["SPY_HOSTS"]).open("a") as hosts:
        print(host, file=hosts)


sys.addaudithook(watch)
