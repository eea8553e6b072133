"""The command line. Commands import their work when they run, so that `--help` is quick."""

import os
import sys
import warnings

import typer

from roadsentry import __version__
from roadsentry.cli import (
    compiling,
    detecting,
    evaluating,
    federating,
    files,
    investigating,
    operating,
    training,
)
from roadsentry.cli.overview import CommandsByJob
from roadsentry.environment import set_defaults
from roadsentry.errors import RoadsentryWarning, explain

app = typer.Typer(
    cls=CommandsByJob,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    training,
    detecting,
    investigating,
    evaluating,
    files,
    operating,
    federating,
    compiling,
):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"roadsentry {__version__}")
        raise typer.Exit


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from roadsentry.progress import say_warning

    say_warning(message)


@app.callback()
def roadsentry(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    """Turn recordings of CAN, network flow and V2X traffic into intrusion detectors."""
    warnings.simplefilter("always", RoadsentryWarning)
    warnings.showwarning = _show_warning


def main() -> None:
    set_defaults()
    # Matrices here are small, and idle BLAS threads would spin on the reader's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="roadsentry")
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: this needs the package {error.name}, which a gateway's install leaves out. "
            "Install it, or use a full install of Roadsentry."
        )
    except Exception as error:
        if not (message := explain(error)):
            raise
        sys.exit(f"Error: {message}")
