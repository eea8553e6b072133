"""No stage or server outlives the command that started it, even if that is killed.

A guard waits on a pipe from the command. If the pipe breaks, it ends every process that has the
command's own variable in its environment, which all of its descendants inherit.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import psutil

from roadsentry.environment import environment


@contextmanager
def without_orphans() -> Iterator[None]:
    mark = f"ROADSENTRY_{uuid4().hex.upper()}"
    command = [sys.executable, "-P", "-m", __name__, mark]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guard:
        try:
            with environment(**{mark: "1"}):
                yield
        finally:
            guard.kill()


def _guard(mark: str) -> None:
    sys.stdin.buffer.read()
    # Again, since one of them may have been starting another.
    while orphans := [
        p for p in psutil.process_iter(["environ"]) if mark in (p.info["environ"] or ())
    ]:
        for orphan in orphans:
            with suppress(psutil.NoSuchProcess):
                orphan.kill()


if __name__ == "__main__":
    _guard(sys.argv[1])
