import os

from prefect import flow

from tasks.publishing import archive, find_trained, promote, reconcile, register, report


@flow
def publish() -> None:
    # `dvc exp run` sets this. An experiment is tracked, and never goes live by itself.
    experiment = "DVC_EXP_BASELINE_REV" in os.environ
    names = find_trained()
    for name in names:
        if experiment:
            register(name)
        else:
            reconcile(name)
            archive(name)
            promote(name, register(name))
    report(names, experiment)
