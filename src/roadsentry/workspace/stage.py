"""What a DVC stage does around its flow."""

import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from roadsentry.errors import RoadsentryError
from roadsentry.progress import say
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.prefect_server import prefect_server


def run_stage(flow: str, arguments: Sequence[str]) -> None:
    """Run the flow named `module:function`, with a Prefect server and short errors."""
    # Recipes and folds run side by side, each on one core.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # the libraries' advice to programmers
    try:
        with prefect_server(Workspace.find()):
            resolve_name(flow)(*arguments)
    except (RoadsentryError, OSError) as error:
        say(f"Error: {error}", "red")
        sys.exit(1)
