from prefect import flow

from roadsentry.errors import RoadsentryError
from roadsentry.operation.retraining import Retrained
from tasks.retraining import (
    check_fit,
    find_new_files,
    holding_the_workspace,
    measure_drift,
    names_of,
    report,
    run_pipeline,
    screen,
    take_in,
    validate,
    withdraw_if_contradicting,
)


@flow
def retrain(name: str | None = None) -> None:
    """Take in new files and retrain, for the data set `name` or for all of them."""
    errors = []
    with holding_the_workspace():
        for dataset in names_of(name):
            try:
                retrain_one(dataset)
            except RoadsentryError as error:
                errors.append(error)  # the other data sets still get their turn
    if errors:
        raise errors[0]


def retrain_one(name: str) -> None:
    intake = find_new_files(name)
    try:
        if intake.arrivals:
            intake = validate(intake)
            intake = screen(intake)
            intake = measure_drift(intake)
            intake = check_fit(intake)
            intake = take_in(intake)
        retrained = run_pipeline(intake)
        intake = withdraw_if_contradicting(intake, retrained)
    except RoadsentryError as error:
        report(intake, Retrained([], []), str(error))
        raise
    report(intake, retrained)
