"""HTML reports that need no network."""

from pathlib import Path
from typing import Any


def write_quality_report(path: Path, name: str, facts: dict[str, Any]) -> None: ...
def write_report(path: Path, datasets: list[dict[str, Any]]) -> None: ...
def recipe_figures(result: dict[str, Any]) -> dict[str, str]:
    return {}
