"""What a DVC stage does around its flow."""

import os
import shutil
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from roadsentry.environment import set_defaults
from roadsentry.errors import FULL_DISK, explain
from roadsentry.progress import say
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.prefect_server import prefect_server


def run_stage(flow: str, arguments: Sequence[str]) -> None:
    """Run the flow named `module:function`, with a Prefect server and short errors."""
    set_defaults()
    # Recipes and folds run side by side, each on one core.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # the libraries' advice to programmers
    try:
        with prefect_server(Workspace.find()):
            resolve_name(flow)(*arguments)
    except Exception as error:
        # Prefect's server answers with a bare 500 when it cannot write.
        if not (message := explain(error) or (shutil.disk_usage(".").free < 1e6 and FULL_DISK)):
            raise
        say(f"Error: {message}", "red")
        sys.exit(1)
