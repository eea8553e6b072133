from prefect import flow

from roadsentry import workflow
from tasks.retraining import (
    check_fit,
    find_new_files,
    measure_drift,
    report,
    run_pipeline,
    screen,
    take_in,
    validate,
    withdraw,
)

# How long a scheduled run waits for one that a person started.
PATIENCE_SECONDS = 3600


@flow
def retrain(name: str | None = None) -> None:
    """Take in new files and retrain, for the data set `name` or for all of them."""
    errors = []
    with workflow.lock_workspace(PATIENCE_SECONDS):
        for dataset in [name] if name else workflow.read_params().datasets:
            try:
                retrain_one(dataset)
            except workflow.RoadsentryError as error:
                errors.append(error)  # the other data sets still get their turn
    if errors:
        raise errors[0]


def retrain_one(name: str) -> None:
    intake = workflow.intake(name)
    files = find_new_files(intake)
    try:
        if files:
            files = validate(intake, files)
            files = screen(intake, files)
            files = measure_drift(intake, files)
            files = check_fit(intake, files)
            files = take_in(intake, files)
        retrained = run_pipeline(name)
        if any(decision["contradicts"] for decision in retrained.decisions):
            files = withdraw(intake, files)
    except workflow.RoadsentryError as error:
        report(name, files, None, str(error))
        raise
    report(name, files, retrained)
