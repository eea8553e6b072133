"""The settings of Roadsentry's own processes, and changes to the environment for a while."""

import atexit
import gc
import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# TensorFlow leaves the cores to the recipes that run side by side. oneDNN is off since its sums
# vary from run to run.
TENSORFLOW = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_NUM_INTEROP_THREADS": "-1",
    "TF_NUM_INTRAOP_THREADS": "1",
}
DEFAULTS = {
    **TENSORFLOW,
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
}
# New objects between two garbage collections. At Python's 700, those take a quarter of the time
# in which the libraries are imported.
YOUNG_OBJECTS = 100_000


def set_defaults() -> None:
    """For a command or a stage, before it imports the libraries. The user's own values stay."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # or Python would take seconds to take the libraries apart


def set_training_defaults() -> None:
    """For a process that runs flows."""
    set_defaults()
    # Recipes and folds run side by side, each on one core.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # the libraries' advice to programmers


@contextmanager
def environment(**changes: str) -> Iterator[None]:
    """On leaving, these are undone, and so is whatever a library has set meanwhile."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


if __name__ == "__main__":  # `python -m roadsentry.environment MODULE...` runs a server so
    set_defaults()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
