"""A caller's paths and DataFrames, all as files.

A DataFrame goes through a CSV file, so that its format is recognised, its labels are found, the
options for reading apply, and its records are sorted and checked, all exactly as for a file.
"""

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
    scratch: str | None

    def renamed(self, value: Any) -> Any:
        """Take out the scratch folder's name, which means nothing to the user."""
        if not self.scratch:
            return value
        if isinstance(value, dict):
            return {key: self.renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.renamed, value))
        return value.replace(f"{self.scratch}/", "") if isinstance(value, str) else value


@contextmanager
def on_disk(files: Any, stem: str = "table") -> Iterator[Inputs]:
    """`files` is a path or a DataFrame, or several."""
    files = [files] if isinstance(files, Path | str) or _is_dataframe(files) else list(files)
    if not any(map(_is_dataframe, files)):
        yield Inputs(list(map(Path, files)), scratch=None)
        return
    from roadsentry.detection.tables import write_table  # `train` on paths starts without Numba

    with TemporaryDirectory() as scratch:
        inputs = Inputs([], scratch)
        for number, file in enumerate(files, 1):
            if _is_dataframe(file):
                path = Path(scratch, f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv")
                write_table(file, path)
            else:
                path = Path(file)
            inputs.paths.append(path)
        try:
            yield inputs
        except DataError as error:
            error.args = (inputs.renamed(str(error)),)
            raise


def _is_dataframe(file: Any) -> bool:
    return hasattr(file, "columns")
