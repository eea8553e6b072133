"""Files as users have them: plain, gzipped, zipped, or in folders."""

import gzip
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

import numpy as np

from roadsentry.errors import DataError

HEAD_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 20


class Block(NamedTuple):
    """Whole lines of a source. Only the last block can lack its final newline."""

    first_line: int
    text: bytes


@dataclass(eq=False)
class Source:
    """One file's bytes, unpacked. `named` is false for a file found in a folder or an archive."""

    name: str
    opener: Callable[[], IO[bytes]]
    named: bool = True
    neighbours: list["Source"] = field(default_factory=list, repr=False)

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    def beside(self, name: str) -> "Source | None":
        """The file of this name in the same folder, on disk or in an archive."""
        wanted = self.path.parent / name
        found = [source for source in self.neighbours if source.path == wanted]
        if not found and Path(self.name).is_file() and Path(wanted).is_file():
            found = find_sources([Path(wanted)])
        return found[0] if found else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise DataError(
                f"{self.name} is cut short or damaged ({error}). Copy or download it again."
            ) from error

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD_BYTES).removeprefix(BOM_UTF8)

    @cached_property
    def head_lines(self) -> list[str]:
        """The first lines, blank ones included, by which a format is recognised."""
        return [line.decode(errors="replace") for line in self.head.splitlines()[:200]]

    def pieces(self) -> Iterator[bytes]:
        """The bytes in any convenient pieces. A live source yields them as they arrive."""
        with self.open() as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def blocks(self, skip_lines: int = 0) -> Iterator[Block]:
        line = 1
        for text in self._whole_lines():
            text = text.removeprefix(BOM_UTF8) if line == 1 else text
            while line <= skip_lines and text:
                line, text = line + 1, text.partition(b"\n")[2]
            if text:
                yield Block(line, text)
                line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))

    def _whole_lines(self) -> Iterator[bytes]:
        bare_returns = b"\n" not in self.head
        rest = b""
        for piece in self.pieces():
            piece = piece.replace(b"\r", b"\n") if bare_returns else piece
            end = piece.rfind(b"\n") + 1
            if end:
                yield rest + memoryview(piece)[:end]
                rest = b""
            rest += piece[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise DataError(
                    f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes. "
                    "Save it with one record on each line."
                )
        yield rest


def find_sources(paths: Iterable[Path | str]) -> list[Source]:
    """Every file at or under `paths`, archives opened, in the order given and then by name."""
    sources: list[Source] = []
    for path in map(Path, paths):
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
        files = sorted(f for f in path.rglob("*") if f.is_file()) if path.is_dir() else [path]
        for file in files:
            if file == path or not _is_hidden(file.relative_to(path).as_posix()):
                sources += _unpack(Source(file.as_posix(), partial(file.open, "rb"), file == path))
    for source in sources:
        source.neighbours = sources
    return sources


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.split("/"))


def _unpack(source: Source, depth: int = 0) -> list[Source]:
    with source.open() as stream:
        magic = stream.read(4)
    # VeReMi nests archives two deep; the limit stops an archive that holds itself.
    if depth < 4 and magic.startswith(b"\x1f\x8b"):
        return _unpack(Source(source.name, partial(_gunzip, source), source.named), depth + 1)
    if depth < 4 and magic == b"PK\x03\x04":
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and not _is_hidden(n)]
        named = source.named and len(names) == 1
        members = [Source(f"{source.name}/{n}", partial(_unzip, source, n), named) for n in names]
        members.sort(key=lambda member: member.name)
        return [found for member in members for found in _unpack(member, depth + 1)]
    return [source]


def _gunzip(source: Source) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=source.opener()))


def _unzip(source: Source, member: str) -> IO[bytes]:
    return zipfile.ZipFile(source.opener()).open(member)
