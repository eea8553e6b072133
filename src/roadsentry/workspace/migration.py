"""Replacing the `flows/`, `tasks/` and `dvc.yaml` that version 0.1.0 copied into a workspace.

Those import the library's modules directly. Today's import `roadsentry.workflow` alone.
"""

import hashlib
import shutil
from itertools import count
from pathlib import Path

from filelock import FileLock

from roadsentry.atomic import replacing
from roadsentry.progress import say
from roadsentry.storage.layout import TEMPLATE, Workspace

# It tells an old workspace from a new one, also after `git checkout` of an old commit.
ENTRY_POINT = "flows/__main__.py"
# The start of each file's SHA-256, as released. The entry point is last, so that a migration that
# is cut short starts again.
RELEASED = {
    "dvc.yaml": "d383122e82f893fb",
    "flows/__init__.py": "cd503d5f03a88754",
    "flows/prepare.py": "fa63fe2f02cd5b1e",
    "flows/publish.py": "dbc2ba183a407b63",
    "flows/reproduce.py": "7c83464b0f3388a5",
    "flows/retrain.py": "267e9f900943ee60",
    "flows/schedule.py": "a237d097b0715be1",
    "flows/simulate.py": "6c495511318f3581",
    "flows/train.py": "dbd66d0b2dd1b9e3",
    "tasks/__init__.py": "778b8cd51b05d32e",
    "tasks/data.py": "ef0d9f04f45e33fd",
    "tasks/publishing.py": "a5aab6ac144a8630",
    "tasks/reproducing.py": "fa4308ba3b88bbf0",
    "tasks/retraining.py": "9674269435e379d9",
    "tasks/training.py": "0a726f0f176fe4fe",
    ENTRY_POINT: "56c6b3b9b43093c6",
}


def migrate(workspace: Workspace) -> bool:
    """Return whether the workspace needed it. No other file is touched."""
    entry_point = workspace.root / ENTRY_POINT
    with FileLock(workspace.cache / "migration.lock"):
        if entry_point.exists() and b"roadsentry.workspace.stage" not in entry_point.read_bytes():
            return False
        for name, released in RELEASED.items():
            file, new = workspace.root / name, (TEMPLATE / name).read_bytes()
            old = file.read_bytes() if file.exists() else new
            if old != new and not hashlib.sha256(old).hexdigest().startswith(released):
                kept = _keep_beside(file).relative_to(workspace.root)
                say(f"Your edited {name} is kept as {kept}. Carry your changes over.", "yellow")
            with replacing(file) as draft:
                draft.write_bytes(new)
    say(
        "Migrated flows/, tasks/ and dvc.yaml to this version of Roadsentry. Commit them. "
        "Versions, aliases and data are as they were."
    )
    return True


def _keep_beside(file: Path) -> Path:
    names = (f"{file.stem}.edited{f'-{n}' if n > 1 else ''}{file.suffix}" for n in count(1))
    kept = next(path for path in map(file.with_name, names) if not path.exists())
    with replacing(kept) as draft:
        shutil.copyfile(file, draft)
    return kept
