"""Files as users have them: plain, gzipped, in zip or tar archives, or in folders."""

import gzip
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, cast

import numpy as np

from roadsentry.errors import DataError

HEAD_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 20
# NumPy's results for a slice of this size stay in the processor's cache, and need no new pages.
SLICE_BYTES = 1 << 18
MAX_UNPACKED_BYTES = 1 << 37
# Logs shrink 5 to 50 times. Past this factor, only a small file is unpacked.
MAX_PACKING, SMALL_BYTES = 200, 1 << 28
MAX_PACKED_FILES = 200_000  # VeReMi has a log for each vehicle, some thousands in a scenario
MAX_DEPTH = 4  # VeReMi nests archives two deep; the limit stops an archive that holds itself

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_TAR, _TAR_AT = (b"ustar\0", b"ustar "), 257  # as POSIX and GNU write it
_OFFICE_INDEX = "[Content_Types].xml"  # a workbook is a zip, but not of recordings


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

    live = False  # whether its bytes are still arriving
    consulted = False  # whether another file's reader has asked for it

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    def beside(self, name: str) -> "Source | None":
        """The file of this name in the same folder, on disk or in an archive."""
        wanted = self.path.parent / name
        matches = [source for source in self.neighbours if source.path == wanted]
        if not matches and Path(self.name).is_file() and Path(wanted).is_file():
            matches = find_sources([Path(wanted)])
        for source in matches:
            source.consulted = True
        return matches[0] if matches else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _explained(self), self.opener() as stream:
            yield stream

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD_BYTES).removeprefix(BOM_UTF8)

    @cached_property
    def head_lines(self) -> list[str]:
        """The first lines, blank ones included, by which a format is recognised."""
        lines = self.head.removesuffix(self._newline).split(self._newline, 200)[:200]
        return [line.rstrip(b"\r").decode(errors="replace") for line in lines if self.head]

    def forget_head(self) -> None:
        """A recording may have thousands of files, whose heads would fill the memory."""
        for name in "head", "head_lines":
            vars(self).pop(name, None)

    @property
    def _newline(self) -> bytes:
        above = self.head[:-1].rstrip(b"\r")  # an editor may end the last line in its own way
        return b"\r" if b"\n" not in above and b"\r" in above else b"\n"

    def pieces(self) -> Iterator[bytes]:
        """The bytes in any convenient pieces. A live source yields them as they arrive."""
        with self.open() as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    def blocks(self, skip_lines: int = 0, most_lines: int = BLOCK_BYTES) -> Iterator[Block]:
        """The lines after the first `skip_lines`, with no more than `most_lines` in a block."""
        line = 1
        for text in self._whole_lines():
            text = text.removeprefix(BOM_UTF8) if line == 1 else text
            while line <= skip_lines and text:
                line, text = line + 1, text.partition(b"\n")[2]
            count = count_sign(text, "\n")
            cuts = []
            if count > most_lines:
                newlines = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
                cuts = (newlines[most_lines - 1 :: most_lines] + 1).tolist()
            for index, (start, end) in enumerate(pairwise([0, *cuts, len(text)])):
                if end > start:
                    yield Block(line + index * most_lines, text[start:end])
            line += count

    def _whole_lines(self) -> Iterator[bytes]:
        bare_returns = self._newline == b"\r"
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


def count_sign(text: bytes, sign: str) -> int:
    """How often an ASCII sign occurs. `bytes.count` takes several times as long."""
    characters = np.frombuffer(text, np.uint8)
    slices = (characters[at : at + SLICE_BYTES] for at in range(0, len(text), SLICE_BYTES))
    return sum(int(np.count_nonzero(piece == ord(sign))) for piece in slices)


def find_sources(paths: Iterable[Path | str]) -> list[Source]:
    """Every file at or under `paths`, archives opened, in the order given and then by name."""
    sources: list[Source] = []
    for path in map(Path, paths):
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
        if not path.is_file() and not path.is_dir():
            raise DataError(f"{path} is a pipe or a device. Save what it gives to a file first.")
        files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        for file in files:
            if file == path or not _is_hidden(file.relative_to(path).as_posix()):
                source = Source(_name_of(file), partial(_open, file), named=file == path)
                sources += _unpack(source, _Contents(source.name, file.stat().st_size))
    for source in sources:
        source.neighbours = sources
    return sources


def _name_of(file: Path) -> str:
    name = file.as_posix()
    if (shown := name.encode(errors="replace").decode()) != name:
        raise DataError(f"The name {shown} is not UTF-8 text. Rename the file or its folder.")
    return name


def _is_hidden(name: str) -> bool:
    return any(step.startswith((".", "__MACOSX")) for step in PurePosixPath(name).parts)


@dataclass
class _Contents:
    """What one file on disk has listed so far, in all the archives within it."""

    name: str
    packed: int
    files: int = 0
    size: int = 0

    def add(self, size: int) -> None:
        self.files += 1
        self.size += size
        if self.files > MAX_PACKED_FILES:
            raise DataError(
                f"{self.name} unpacks to over {MAX_PACKED_FILES:,} files. Give a part of it."
            )
        self.check(self.size)

    def check(self, size: int) -> None:
        most = min(max(MAX_PACKING * self.packed, SMALL_BYTES), MAX_UNPACKED_BYTES)
        if size > most:
            raise DataError(
                f"{self.name} unpacks to over {most >> 20:,} MB, the limit for its size. "
                "If it is a real recording, unpack it first."
            )


class _LimitedGzip(gzip.GzipFile):
    """A gzip does not say truly how large it is, so it is checked as it is read."""

    contents: _Contents

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(partial(self.read, BLOCK_BYTES), b""))
        piece = super().read(size)
        self.contents.check(self.tell())
        return piece


def _unpack(source: Source, contents: _Contents, depth: int = 0) -> list[Source]:
    with source.open() as stream:
        magic = stream.read(tarfile.BLOCKSIZE)
    is_tar = magic.startswith(_TAR, _TAR_AT) and b"\0" in magic[:_TAR_AT]
    if not (is_tar or magic.startswith((_GZIP, _ZIP))):
        return [source]
    if depth == MAX_DEPTH:
        raise DataError(f"{source.name} is packed over {MAX_DEPTH} times. Unpack it first.")
    if magic.startswith(_GZIP):
        unpacked = Source(source.name, partial(_gunzip, source, contents), source.named)
        return _unpack(unpacked, contents, depth + 1)
    with _explained(source):
        openers = (_tar_files if is_tar else _zip_files)(source, contents)
    if _OFFICE_INDEX in openers:
        return [source]
    names = sorted(name for name in openers if not _is_hidden(name))
    named = source.named and len(names) == 1
    members = [Source(f"{source.name}/{name}", openers[name], named) for name in names]
    return [file for member in members for file in _unpack(member, contents, depth + 1)]


def _zip_files(source: Source, contents: _Contents) -> dict[str, Callable[[], IO[bytes]]]:
    archive = _archive(source, zipfile.ZipFile)
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    for entry in entries:
        if entry.flag_bits & 1:
            raise DataError(f"{source.name} needs a password. Unpack it first.")
        contents.add(entry.file_size)
    return {entry.filename: partial(_unzip, source, entry.filename) for entry in entries}


def _tar_files(source: Source, contents: _Contents) -> dict[str, Callable[[], IO[bytes]]]:
    """Links are left out, as each repeats a file or points out of the archive."""
    archive = _archive(source, _open_tar)
    openers: dict[str, Callable[[], IO[bytes]]] = {}
    for entry in archive:
        contents.add(max(entry.size, 0))
        if entry.isfile():
            openers[entry.name.removeprefix("./").lstrip("/")] = partial(_untar, source, entry)
    # The library takes a damaged or missing header for the end, which is a block of zeros.
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("its list of files breaks off")
    return openers


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError) as error:
        raise DataError(
            f"{source.name} is cut short or damaged ({error}). Copy or download it again."
        ) from error
    except PermissionError as error:
        raise DataError(f"{source.name} may not be read. Check its permissions.") from error


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _gunzip(source: Source, contents: _Contents) -> IO[bytes]:
    packed = source.opener()
    stream = _LimitedGzip(fileobj=packed, mode="rb")
    stream.contents = contents
    weakref.finalize(stream, packed.close)
    return cast(IO[bytes], stream)


def _unzip(source: Source, member: str) -> IO[bytes]:
    try:
        return _archive(source, zipfile.ZipFile).open(member)
    except NotImplementedError as error:
        raise DataError(f"{source.name} cannot be opened ({error}). Unpack it first.") from error


def _open_tar(stream: IO[bytes]) -> tarfile.TarFile:
    return tarfile.TarFile(fileobj=stream, errors="replace")


def _untar(source: Source, entry: tarfile.TarInfo) -> IO[bytes]:
    archive = _archive(source, _open_tar)
    stream = archive.extractfile(entry)
    stream.archive = archive  # which closes its file when it is dropped
    return stream


@lru_cache(maxsize=2 * MAX_DEPTH)
def _archive(source: Source, open_archive: Callable[[IO[bytes]], Any]) -> Any:
    """Kept open, since an archive of thousands of logs would have its index read for each."""
    with ExitStack() as files:
        stream = files.enter_context(source.opener())
        if isinstance(stream, gzip.GzipFile | zipfile.ZipExtFile):
            # Each seek backwards in a packed stream would unpack it again from its start.
            packed, stream = stream, files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, stream)
            stream.seek(0)
        archive = open_archive(stream)
        weakref.finalize(archive, files.pop_all().close)
    return archive
