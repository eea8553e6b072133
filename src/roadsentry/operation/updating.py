"""`roadsentry run`: screen what was put into clean data sets by hand, and run the stale stages."""

from roadsentry.operation import folders
from roadsentry.progress import say
from roadsentry.settings import read_params
from roadsentry.storage.layout import FILES, Workspace
from roadsentry.storage.manifest import Manifest
from roadsentry.workspace.locking import exclusively
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.running import run_pipeline


def bring_up_to_date(
    workspace: Workspace, name: str | None = None, force: bool = False, *, in_place: bool = False
) -> None:
    """`in_place` is as `run_pipeline` takes it."""
    with exclusively(workspace):
        migrate(workspace)
        for dataset in [name] if name else read_params(workspace.params).datasets:
            screen_strays(workspace, dataset)
        run_pipeline(workspace, name, force, in_place=in_place)


def screen_strays(workspace: Workspace, name: str) -> None:
    """They take the way of any new file, since all of a clean data set is learned as normal."""
    params = read_params(workspace.params)
    raw = workspace.raw(name)
    if not (params.plan(name).data.clean and raw.with_suffix(".dvc").exists() and raw.exists()):
        return
    strays = {
        file.relative_to(raw / FILES).parts[0] for file in folders.find_strays(workspace, name)
    }
    if strays:
        from roadsentry.operation.intake import WAITING, Intake  # which imports MLflow

        intake = Intake(workspace, params, name)
        arrivals = intake.validate([new for new in intake.find() if new.path.name in strays])
        arrivals = intake.take_in(intake.check_fit(intake.screen(arrivals)))
        for arrival in arrivals:
            say(f"{name}: {arrival}. It is now in {arrival.path.parent}.", "yellow")
        for left in sorted(strays - {arrival.path.name for arrival in arrivals}):
            say(
                f"{name}: {left} is unfinished, and is now in {workspace.incoming(name)}.", "yellow"
            )
        if any(arrival.status == WAITING for arrival in arrivals):
            say(
                f"If that traffic is ordinary, take it in with `roadsentry accept {name}`.",
                "yellow",
            )
    if strays or not Manifest(raw).is_complete():
        folders.record_files(workspace, name)
