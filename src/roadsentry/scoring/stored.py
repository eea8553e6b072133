"""Estimators that the engine cannot run as arrays. skops stores them, without pickle.

Such a file names classes, and loading it imports them. So each must be one that skops knows to be
safe, or come from a package that the user trusts.
"""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from roadsentry.components import Component
from roadsentry.errors import BundleError
from roadsentry.scoring.contract import Scorer, softmax
from roadsentry.scoring.transforms import Transform

TRUST = "ROADSENTRY_TRUST"
# What LightGBM's and XGBoost's estimators hold, beside their own classes.
CONTAINERS = {"builtins.bytearray", "collections.OrderedDict", "collections.defaultdict"}
# A stored estimator's work cannot be counted. This is above that of our models, so it loses ties.
UNCOUNTED_WORK = 1e6

_trusted: set[str] = set()


def trust(import_paths: Iterable[str], folder: Path) -> None:
    """Trust, in this process, the packages that the user's settings name. Some are in `folder`."""
    packages = set(map(_package, import_paths))
    _trusted.update(packages)
    # Last, so that no file in the folder takes the place of an installed package.
    if packages and str(folder) not in sys.path:
        sys.path.append(str(folder))


@dataclass
class Stored(Component):
    """In a bundle, `estimator` is the bytes of a skops file."""

    estimator: Any
    width: int

    def __post_init__(self) -> None:
        if isinstance(self.estimator, np.ndarray):
            self.estimator = _load(self.estimator.tobytes())

    def bundled_fields(self) -> dict[str, Any]:
        from skops import io

        try:
            data = io.dumps(self.estimator)
        except Exception as error:  # skops passes on whatever the estimator's own methods raise
            raise BundleError(
                f"{type(self.estimator).__name__} cannot be stored without pickle ({error}). "
                "Let it keep only arrays, plain values and other estimators."
            ) from error
        return super().bundled_fields() | {"estimator": np.frombuffer(data, np.uint8)}


@dataclass
class StoredTransformer(Stored, Transform, kind="stored_transformer"):
    """`width` is the number of columns that it gives."""

    def apply(self, features: np.ndarray) -> np.ndarray:
        if not len(features):
            return np.empty((0, self.width), np.float32)
        rows = self.estimator.transform(features.astype(float))
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        with np.errstate(over="ignore"):
            return np.nan_to_num(np.ascontiguousarray(rows, np.float32))


@dataclass
class StoredClassifier(Stored, Scorer, kind="stored_classifier"):
    """`width` is the number of classes."""

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        if not len(features):
            return np.empty((0, self.width))
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(features), float)
        if hasattr(self.estimator, "decision_function"):
            margins = self.estimator.decision_function(features)
            return softmax(margins if margins.ndim == 2 else np.c_[-margins, margins])
        return np.eye(self.width)[self.estimator.predict(features)]

    @property
    def work(self) -> float:
        return UNCOUNTED_WORK


def _load(data: bytes) -> Any:
    from skops import io

    packages = _trusted | set(os.environ.get(TRUST, "").replace(",", " ").split())
    if packages:  # nearly every estimator holds some of scikit-learn's trees or losses
        packages.add("sklearn")
    names = io.get_untrusted_types(data=data)
    needed = [name for name in names if name not in CONTAINERS]
    try:
        untrusted = set(map(_package, needed)) - packages
        if not untrusted:  # a trusted module may merely have imported a class from another package
            untrusted = {_package(resolve_name(name).__module__) for name in needed} - packages
    except (ImportError, AttributeError) as error:
        raise BundleError(
            f"This bundle needs {', '.join(needed)} ({error}). Install that, or add its folder "
            "to PYTHONPATH."
        ) from error
    if untrusted:
        raise BundleError(
            f"This bundle would run code that you have not trusted: {', '.join(needed)}. "
            f"If you trust it and the bundle's maker, set {TRUST}={','.join(sorted(untrusted))}."
        )
    return io.loads(data, trusted=names)


def _package(import_path: str) -> str:
    return import_path.replace(":", ".").partition(".")[0]
