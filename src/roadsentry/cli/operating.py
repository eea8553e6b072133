"""Commands that keep detectors current."""

from typer import Typer

app = Typer()
