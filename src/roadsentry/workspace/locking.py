"""One command at a time may change a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from roadsentry.atomic import put_back
from roadsentry.errors import WorkspaceError
from roadsentry.progress import say
from roadsentry.storage.layout import Workspace


@contextmanager
def exclusively(workspace: Workspace, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the workspace against other commands that change it. The same thread may nest this."""
    lock = FileLock(workspace.cache / "run.lock", is_singleton=True)
    busy = f"Another run is at work in {workspace.root}."
    try:
        held = lock.acquire(0)
    except Timeout:
        if wait_seconds:
            say(f"{busy} Waiting for it to end.")
        try:
            held = lock.acquire(wait_seconds)
        except Timeout as error:
            raise WorkspaceError(f"{busy} Wait for it to end, then try again.") from error
    with held:
        put_back(workspace.root / "data" / "raw")
        yield
