"""A caller's paths and DataFrames, all as files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from roadsentry.errors import DataError


@dataclass(frozen=True)
class Inputs:
    """`paths` has the user's own files, and the DataFrames as files in `scratch`."""

    paths: list[Path]
    scratch: str

    def renamed(self, value: Any) -> Any:
        """Without the scratch folder's name, which means nothing to the user."""
        if isinstance(value, dict):
            return {key: self.renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.renamed, value))
        return value.replace(f"{self.scratch}/", "") if isinstance(value, str) else value


@contextmanager
def on_disk(files: Any, stem: str = "table") -> Iterator[Inputs]:
    """A DataFrame goes through a file, so that it is recognised and checked as one would be."""
    several = [files] if isinstance(files, Path | str) or hasattr(files, "columns") else files
    with TemporaryDirectory() as scratch:
        given = Inputs([], scratch)
        for number, file in enumerate(several, 1):
            if hasattr(file, "columns"):
                from roadsentry.detection.tables import write_table

                name = f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv"
                write_table(file, Path(scratch, name))
                given.paths.append(Path(scratch, name))
            else:
                given.paths.append(Path(file))
        try:
            yield given
        except DataError as error:
            error.args = (given.renamed(str(error)),)
            raise
