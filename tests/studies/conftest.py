from dataclasses import replace

import pytest

from roadsentry.domains import get_domain, open_recordings
from roadsentry.settings import read_params
from roadsentry.storage.layout import TEMPLATE
from roadsentry.studies.data import gather
from roadsentry.studies.planning import StudyPlan
from roadsentry.studies.trials import run_batch, unfinished

SCALES = {"flow": 0.12, "can": 0.06, "v2x": 0.2}


@pytest.fixture(scope="session")
def params():
    return read_params(TEMPLATE / "params.yaml")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The folder of a domain's simulated sample, which is small."""

    def folder_of(domain):
        folder = tmp_path_factory.getbasetemp() / f"papers-{domain}"
        if not folder.exists():
            folder.mkdir()
            get_domain(domain).simulate(folder, 0, SCALES[domain])
        return folder

    return folder_of


@pytest.fixture(scope="session")
def data_of(params):
    return lambda *paths: gather(params, open_recordings(paths))[0]


@pytest.fixture(scope="session")
def flows(sample, data_of):
    return data_of(sample("flow"))


@pytest.fixture(scope="session")
def run():
    """The flow's steps in this process. `keep` chooses entries, which then run one round."""

    def run_study(study, data, cache, keep=None, predicted=()):
        if keep:
            experiments = []
            for experiment in study.experiments:
                entries = [replace(entry, rounds=1) for entry in experiment.entries if keep(entry)]
                experiments.append(replace(experiment, entries=entries))
            study = replace(study, experiments=experiments)
        work = StudyPlan(study, [data], list(predicted))
        for batch in unfinished(work.lines, cache):
            run_batch(batch, cache)
        return work.sections(cache)[0]

    return run_study
