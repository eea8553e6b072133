"""Outputs are written whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT, DISPLACED = ".draft-", ".displaced"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path for a file or a folder, which takes the place of `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        try:
            if draft.is_dir() and path.is_dir():
                shutil.move(path, draft.with_name(path.name + DISPLACED))
            draft.replace(path)
        except BaseException:
            put_back(path.parent)
            raise


def put_back(folder: Path) -> None:
    """Return to `folder` what a `replacing` moved away before it was cut short."""
    for old in list(folder.glob(f"{DRAFT}*/*{DISPLACED}")):
        if not (place := folder / old.stem).exists():
            old.rename(place)


def clear_drafts(folder: Path) -> None:
    """Remove what a killed `replacing` left in `folder`."""
    put_back(folder)
    for scratch in list(folder.glob(f"{DRAFT}*")):
        shutil.rmtree(scratch)


@contextmanager
def unfinished(mark: Path) -> Iterator[None]:
    """For what must be made in place: `mark` exists until that has succeeded."""
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    yield
    mark.unlink()


@contextmanager
def first_use(database: Path) -> Iterator[None]:
    """For an SQLite file whose tables a library makes in steps. A half-made one is set aside."""
    mark = database.with_name(f"{database.name}.unfinished")
    if database.exists() and not mark.exists():
        yield
        return
    with unfinished(mark):
        for ending in "", "-journal", "-wal", "-shm":
            if (file := database.with_name(database.name + ending)).exists():
                file.replace(file.with_name(f"half-made-{file.name}"))
        yield


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
