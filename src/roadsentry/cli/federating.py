"""Commands that train across sites which keep their data."""

from typer import Typer

app = Typer()
