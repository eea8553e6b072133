import os

from prefect import flow

from roadsentry import workflow
from tasks.publishing import archive, promote, register, report


@flow(flow_run_name="publish")
def publish() -> None:
    workflow.say("Publishing")
    # `dvc exp run` sets this. An experiment is tracked, and never goes live by itself.
    experiment = "DVC_EXP_BASELINE_REV" in os.environ
    names = workflow.trained_datasets()
    for name in names:
        if experiment:
            register(name)
        else:
            archive(name)
            promote(name, register(name))
    report(names, experiment)
