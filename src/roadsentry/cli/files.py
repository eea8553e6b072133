"""Commands on recordings, which need no detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, reads_files

app = Typer()


@app.command()
@reads_files
def inspect(files: Files, reading: Reading, label: Label = None, json: Json = False) -> None:
    """Say what files hold, and how they were understood."""
    from roadsentry.cli.tables import show_contents
    from roadsentry.domains.inspection import inspect_files
    from roadsentry.reading.options import ReadOptions

    show_contents(inspect_files(files, ReadOptions.of(label, reading)), json)


@app.command()
@reads_files
def inject(
    file: Annotated[Path, Argument(help="A recording without attacks.")],
    out: Annotated[Path, Argument(help="Where to write the labelled copy.")],
    reading: Reading,
    attack: Annotated[
        list[str] | None, Option(metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write a labelled copy of a clean recording, with attacks added."""
    from roadsentry import api

    counts = api.inject(file, out, attack or (), seed, reading)
    print(f"Wrote {out}, with injected attacks:")
    for label, count in counts.items():
        print(f"{count:>12,}  {label}")
