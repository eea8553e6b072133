"""Commands that keep detectors current."""

import os
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from roadsentry.cli.arguments import Json, Model, Name
from roadsentry.errors import SettingsError
from roadsentry.storage.layout import Workspace

app = Typer()

Patterns = Annotated[
    list[str] | None, Argument(metavar="[FILE]...", help="File names, or patterns such as '*.log'.")
]
Reason = Annotated[str | None, Option(help="Why, for the record of decisions.")]
Port = Annotated[
    int | None, Option(min=0, max=65535, help="By default, the tool's usual port, or a free one.")
]


@app.command()
def up(prefect_port: Port = None, mlflow_port: Port = None) -> None:
    """Retrain on a schedule, with Prefect's and MLflow's pages, until Ctrl-C."""
    from roadsentry.operation.servers import stay_up
    from roadsentry.progress import say

    workspace = Workspace.find()

    def announce(addresses: dict[str, str]) -> None:
        lines = addresses | {"New files": str(workspace.incoming("NAME"))}
        print("\n".join(f"{title + ':':<11}{value}" for title, value in lines.items()), flush=True)
        say("Ready. Ctrl-C stops it.")

    say("Starting Prefect and MLflow")
    stay_up(workspace, announce, prefect_port, mlflow_port)
    say("Stopped.")


@app.command()
def retrain(name: Annotated[str | None, Argument(help="Only this data set.")] = None) -> None:
    """Do now what the schedule does: take in data/incoming/NAME, and retrain."""
    from roadsentry.workspace.processes import run_flow

    names = [name] if name else []
    raise Exit(run_flow(Workspace.find(), "retrain", *names))


@app.command()
def accept(name: Name, files: Patterns = None) -> None:
    """Take files that wait in data/waiting/NAME into the data set: all, or those named."""
    from roadsentry.operation import retraining

    for path in retraining.accept(Workspace.find(), name, files or []):
        print(f"Accepted {path.name}")
    print(f"The next scheduled run learns from them, as does `roadsentry retrain {name}`.")


@app.command()
def restrict(
    name: Name,
    files: Patterns = None,
    since: Annotated[
        datetime | None, Option(metavar="DATE", help="Keep the files added from then on.")
    ] = None,
    last: Annotated[int | None, Option(min=1, metavar="N", help="Keep the newest N.")] = None,
    undo: Annotated[bool, Option("--undo", help="Put the other files back.")] = False,
) -> None:
    """Retrain on recent files alone, as after a firmware update, and show what changed."""
    from roadsentry.operation import retraining

    if undo == bool(files or since or last):
        raise SettingsError("Name the files to keep, or give --since or --last; or only --undo.")
    workspace = Workspace.find()
    if undo:
        print(f"Files put back: {len(retraining.reinstate(workspace, name))}")
    else:
        retired = retraining.restrict(workspace, name, files or [], since, last)
        print(f"Files moved to {workspace.retired(name)}: {len(retired)}")
    decided, differences = retraining.retrain(workspace, name)
    if decided:
        _show_changes(differences)


@app.command()
def changes(old: Model, new: Model, json: Json = False) -> None:
    """Show how the profile of NEW differs from that of OLD, as in `changes car@1 car`."""
    from roadsentry import api
    from roadsentry.operation.retraining import profile_changes

    _show_changes(profile_changes(api.load(old).profile, api.load(new).profile), json)


@app.command()
def promote(
    model: Annotated[str, Argument(help="NAME@VERSION or NAME@ALIAS; NAME is the one that waits.")],
    reason: Reason = None,
) -> None:
    """Make a version the champion, whatever the gate said."""
    from roadsentry.registry import promotion
    from roadsentry.registry.decisions import describe

    print(describe(model.partition("@")[0], promotion.promote(Workspace.find(), model, reason)))


@app.command()
def rollback(name: Name, reason: Reason = None) -> None:
    """Go back to the champion before this one. The gate will not promote this one again."""
    from roadsentry.registry import promotion
    from roadsentry.registry.decisions import describe

    print(describe(name, promotion.rollback(Workspace.find(), name, reason)))


@app.command()
def decisions(name: Name, json: Json = False) -> None:
    """List the decisions on a data set's champion, with their reasons."""
    from roadsentry.cli.tables import show_json
    from roadsentry.registry.decisions import describe, read_decisions
    from roadsentry.registry.lookup import CHAMPION
    from roadsentry.settings import choose, read_params

    workspace = Workspace.find()
    choose(read_params(workspace.params).datasets, name, "datasets")
    made = [
        decision for decision in read_decisions(workspace, name) if decision["alias"] == CHAMPION
    ]
    if json:
        return show_json(made)
    for decision in made:
        print(f"{decision['time']}  {describe(name, decision)}")


@app.command()
def prune(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    rollbacks: Annotated[int, Option(min=1, help="How many earlier champions to keep.")] = 1,
    json: Json = False,
) -> None:
    """Free the disk of old versions and cache. Those with an alias stay, with their data."""
    from roadsentry.cli.tables import show_json
    from roadsentry.operation import pruning

    pruned = pruning.prune(Workspace.find(), rollbacks, dry_run)
    if json:
        return show_json(asdict(pruned))
    removed, freed = ("Would remove", "Would free") if dry_run else ("Removed", "Freed")
    print(f"{removed}: {', '.join(pruned.versions) or 'no version'}")
    print(f"Kept: {', '.join(pruned.kept) or 'no version'}")
    print(f"{freed} at least {pruned.bytes / 1e6:,.1f} MB")


@app.command(hidden=True)
def fingerprint() -> None:
    """Record the code that each stage depends on. This is the first stage of dvc.yaml."""
    from roadsentry.workspace.worker import WORKER

    if WORKER not in os.environ:  # the command that started DVC has just written them
        from roadsentry.workspace.fingerprints import write_fingerprints

        write_fingerprints(Workspace.find())


def _show_changes(differences: list[str], as_json: bool = False) -> None:
    from roadsentry.cli.tables import show_json

    if as_json:
        return show_json(differences)
    print("Changes in the profile:" if differences else "The profile has not changed.")
    for change in differences:
        print(f"  {change}")
