"""The simulated data sets."""

import shutil

from roadsentry.atomic import replacing
from roadsentry.domains import get_domain
from roadsentry.settings import read_params
from roadsentry.storage.layout import FILES, MARKS, TAKEN_IN, Workspace


def write_sample(workspace: Workspace, name: str) -> None:
    """Simulate its files again. Those that a retraining took in stay, as do its marks."""
    sample = read_params(workspace.params).samples[name]
    with replacing(workspace.raw(name)) as draft:
        (draft / FILES).mkdir(parents=True)
        get_domain(sample.domain).simulate(draft / FILES, sample.seed, sample.scale)
        for folder in (workspace.raw(name) / FILES).glob(f"{TAKEN_IN}*/"):
            shutil.copytree(folder, draft / FILES / folder.name)
        for marks in workspace.raw(name).glob(MARKS):
            shutil.copytree(marks, draft / MARKS)
