"""Environment variables: those of Roadsentry's own processes, and changes for a while."""

import os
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


def set_defaults() -> None:
    """For a command or a stage, before it imports the libraries. The user's own values stay."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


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
