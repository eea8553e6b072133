"""Where a workspace keeps things."""

import hashlib
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from roadsentry.errors import WorkspaceError

# A wheel carries the workspace files. In a checkout they are at the root.
_PACKAGED = Path(__file__).with_name("template")
TEMPLATE = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3]

# The folders of a raw data set: the files that are split, and any that are kept whole for testing.
FILES, HELD_OUT = "files", "held-out"
MARKS = "marks"  # and a person's judgements of incidents
# Starts the name of a folder of files that a retraining took in.
TAKEN_IN = "taken-"
TAKEN_IN_FORMAT = f"{TAKEN_IN}%Y-%m-%d-%H%M%S"
# This file is in a folder in which laying out a workspace was cut short.
UNFINISHED = ".roadsentry-unfinished"


def sqlite_address(database: Path, driver: str = "sqlite") -> str:
    """SQLAlchemy reads a path as part of a URL, in which % and ? mean something."""
    return f"{driver}:///{database.as_posix().replace('%', '%25').replace('?', '%3F')}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def around(cls, folder: Path | str = ".") -> Self | None:
        folder = Path(folder).resolve()
        for root in (folder, *folder.parents):
            if (root / "params.yaml").is_file() and (root / "flows" / "train.py").is_file():
                return None if (root / UNFINISHED).exists() else cls(root)
        return None

    @classmethod
    def find(cls, folder: Path | str = ".") -> Self:
        if workspace := cls.around(folder):
            return workspace
        raise WorkspaceError(
            f"{Path(folder).resolve()} is not in a workspace. Change to one, or make one with "
            "`roadsentry init` or `roadsentry train FILE --name NAME`."
        )

    @property
    def identity(self) -> str:
        """Tells this workspace's versions from teammates' in a shared registry."""
        return hashlib.sha256(os.fsencode(f"{platform.node()}:{self.root}")).hexdigest()[:16]

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def suites(self) -> Path:
        return self.root / "expectations"

    @property
    def mlruns(self) -> Path:
        return self.root / "mlruns"

    @property
    def database(self) -> Path:
        return self.mlruns / "mlflow.db"

    @property
    def alias_cache(self) -> Path:
        """The bundle of each alias, and the state of the database for which that holds."""
        return self.cache / "aliases.json"

    @property
    def receipt(self) -> Path:
        """Says how the results were last published."""
        return self.report.with_name("published.json")

    @property
    def cache(self) -> Path:
        return self.root / ".cache"

    @property
    def check_cache(self) -> Path:
        return self.cache / "checks"

    @property
    def stage_locks(self) -> Path:
        """Each DVC stage holds a lock in this folder while it runs."""
        return self.cache / "stages"

    @property
    def servers(self) -> Path:
        """Prefect's database, and the servers' logs."""
        return self.root / ".prefect"

    @property
    def report(self) -> Path:
        return self.root / "reports" / "index.html"

    def raw(self, name: str) -> Path:
        return self.root / "data" / "raw" / name

    def incoming(self, name: str) -> Path:
        """New files, which the retraining flow takes in."""
        return self.root / "data" / "incoming" / name

    def waiting(self, name: str) -> Path:
        """New files that someone must accept first."""
        return self.root / "data" / "waiting" / name

    def rejected(self, name: str) -> Path:
        return self.root / "data" / "rejected" / name

    def retired(self, name: str) -> Path:
        """Files that `roadsentry restrict` took out of the data set."""
        return self.root / "data" / "retired" / name

    def processed(self, name: str) -> Path:
        return self.root / "data" / "processed" / name

    def models(self, name: str) -> Path:
        return self.root / "models" / name

    def metrics(self, name: str) -> Path:
        return self.root / "metrics" / name

    def archive(self, name: str) -> Path:
        """Each published version with its data, from which the registry can be rebuilt."""
        return self.root / "archive" / name

    def decisions(self, name: str) -> Path:
        return self.root / "decisions" / f"{name}.jsonl"

    def quality_report(self, name: str) -> Path:
        return self.root / "reports" / "quality" / f"{name}.html"

    def failed_checks(self, name: str) -> Path:
        """On files that were refused, so that the report on the data set itself stays."""
        return self.quality_report(f"{name}.failed")

    def retraining_report(self, name: str) -> Path:
        return self.root / "reports" / "retraining" / f"{name}.md"
