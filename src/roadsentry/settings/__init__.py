"""`params.yaml`, as strict typed models."""

from roadsentry.settings.checking import check, choose, naming_faults
from roadsentry.settings.estimators import import_path, import_paths
from roadsentry.settings.params import Params, merge, read_document, read_params
from roadsentry.settings.plan import Plan
from roadsentry.settings.sections import (
    Compute,
    Data,
    DataSet,
    Gate,
    Recipe,
    Retraining,
    SharedSplit,
    SharedTraining,
    Simulation,
    Split,
    Threshold,
    Training,
)
from roadsentry.settings.values import Name, keeping_hex

__all__ = [
    "Compute",
    "Data",
    "DataSet",
    "Gate",
    "Name",
    "Params",
    "Plan",
    "Recipe",
    "Retraining",
    "SharedSplit",
    "SharedTraining",
    "Simulation",
    "Split",
    "Threshold",
    "Training",
    "check",
    "choose",
    "import_path",
    "import_paths",
    "keeping_hex",
    "merge",
    "naming_faults",
    "read_document",
    "read_params",
]
