"""The list of commands in `roadsentry --help`."""

from importlib.util import find_spec
from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Look at recordings": ("inspect", "inject", "simulate", "fetch"),
    "Train detectors": ("init", "train", "run", "tune", "models", "federate"),
    "Detect attacks": ("detect", "serve", "export", "compile"),
    "Examine and correct a detector": ("describe", "changes", "mark", "marks"),
    "Score detectors and methods": ("evaluate", "compare", "splits", "reproduce"),
    "Keep detectors current": (
        "up", "retrain", "accept", "restrict", "promote", "rollback", "decisions", "prune",
    ),
}  # fmt: skip
# The wheel that `export` writes for a gateway has every command, and only the packages for these.
ON_A_GATEWAY = ("inspect", "simulate", "detect", "export", "compile", "describe")


class CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        usable = [name for names in JOBS.values() for name in names if _works_here(name)]
        width = max(map(len, usable))
        room = formatter.width - 6 - width  # as Typer leaves for a command's summary
        for job, names in JOBS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(room))
                for name in names
                if name in usable
            ]
            if rows:
                with formatter.section(job):
                    formatter.write_dl(rows)


def _works_here(command: str) -> bool:
    """Only a full install has MLflow. A gateway has FastAPI if it asked for `roadsentry[serve]`."""
    if command in ON_A_GATEWAY:
        return True
    return find_spec("fastapi" if command == "serve" else "mlflow") is not None
