"""A data set's mutes and rules in `params.yaml`, against those that its detector was given."""

import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from roadsentry.detection.detector import Detector
from roadsentry.detection.mutes import spell
from roadsentry.errors import RoadsentryWarning
from roadsentry.storage.layout import Workspace


def with_stated_mutes(detector: Detector, folder: Path | str = ".") -> Detector:
    """A new mute holds at once. Any other change needs `run`, and is said until then."""
    # A gateway's install cannot read settings, wherever it is run.
    if not (workspace := Workspace.around(Path(folder))) or not find_spec("ruamel"):
        return detector
    from roadsentry.settings import read_params

    name = detector.about.get("dataset", "")
    if not (dataset := read_params(workspace.params).datasets.get(name)):
        return detector
    mutes = [spell(mute, detector.profile) for mute in dataset.mute]
    if dataset.rules != detector.about.get("rules", {}) or set(detector.mutes) - set(mutes):
        message = (
            f"This model was trained under other rules or mutes than params.yaml states for "
            f"{name}, and keeps to its own. Bring it up to date with `roadsentry run`."
        )
        warnings.warn(message, RoadsentryWarning, stacklevel=3)
    return replace(detector, mutes=list(dict.fromkeys([*detector.mutes, *mutes])))
