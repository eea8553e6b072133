import os

from prefect import flow

from tasks.publishing import find_trained, promote, register, report


@flow
def publish() -> None:
    # `dvc exp run` sets this. An experiment is tracked, and never goes live by itself.
    experiment = "DVC_EXP_BASELINE_REV" in os.environ
    names = find_trained()
    for name in names:
        versions = register(name)
        if not experiment:
            promote(name, versions)
    report(names, experiment)
