"""Outputs are written whole or not at all."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roadsentry.errors import SettingsError

DRAFT, DISPLACED = ".draft-", ".displaced"
SIGN_BYTES = 4096


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path for a file or a folder, which takes the place of `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        for file in [*draft.rglob("*"), draft] if draft.is_dir() else [draft]:
            _flush(file)
        try:
            if draft.is_dir() and path.is_dir():
                shutil.move(path, draft.with_name(path.name + DISPLACED))
            draft.replace(path)
        except BaseException:
            put_back(path.parent)
            raise
    _flush(path.parent)


def _flush(path: Path) -> None:
    """After a power cut, a name must not point at bytes that never reached the disk."""
    if os.name != "posix" and path.is_dir():
        return  # Windows cannot open a folder
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_replaceable(path: Path, sign: bytes) -> None:
    """An output may replace only an earlier one of its kind, which has `sign` near its start."""
    if path.is_dir():
        raise SettingsError(f"{path} is a folder. Name a file.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            if sign not in file.read(SIGN_BYTES):
                raise SettingsError(
                    f"{path} exists, and is not an earlier output of this kind. Name a new file."
                )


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
