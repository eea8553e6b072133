"""What every flow needs, which is quick to import."""

from collections.abc import Callable
from typing import Any

from roadsentry.errors import RoadsentryError as RoadsentryError
from roadsentry.progress import say as say
from roadsentry.progress import track as track
from roadsentry.workspace.processes import run_in_subprocess
from roadsentry.workspace.stage import run_stage as run_stage


def apart(function: Callable[[], Any]) -> Any:
    """Its result, from a subprocess, so that what it imports does not stay in memory."""
    return run_in_subprocess(f"{function.__module__}:{function.__qualname__}")
