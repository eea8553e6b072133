"""Intrusion detectors for CAN, network flow and V2X traffic.

>>> import roadsentry
>>> detector = roadsentry.load("car")  # doctest: +SKIP
>>> roadsentry.detect(detector, "drive.log").incidents  # doctest: +SKIP
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from roadsentry.api import (
        describe,
        detect,
        evaluate,
        init,
        inject,
        inspect,
        load,
        mark,
        run,
        score,
        train,
        tune,
        versions,
    )
    from roadsentry.pipeline.recipes import make_estimator

__version__ = "0.3.0"

# Nothing phones home. These must be set before the libraries are imported, and children inherit
# them.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)

__all__ = [
    "describe",
    "detect",
    "evaluate",
    "init",
    "inject",
    "inspect",
    "load",
    "make_estimator",
    "mark",
    "run",
    "score",
    "train",
    "tune",
    "versions",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `--help` does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'roadsentry' has no attribute {name!r}")
    module = "pipeline.recipes" if name == "make_estimator" else "api"
    return getattr(import_module(f"roadsentry.{module}"), name)
