"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, archives or folders.")]
Model = Annotated[str, Argument(help="NAME (its champion), NAME@ALIAS, or a bundle's path.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the labels.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]
