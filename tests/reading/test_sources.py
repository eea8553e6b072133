import gzip
import io
import os
import tarfile
import zipfile
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.errors import DataError
from roadsentry.reading import sources
from roadsentry.reading.sources import Source, find_sources


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(**members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "elsewhere"
        archive.addfile(link)
        for name, content in members.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def contents(path):
    found = find_sources([path])
    return {source.name.removeprefix(f"{path}/"): b"".join(source.pieces()) for source in found}


def test_folders_and_archives_are_opened_by_content(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(b"1"))
    (tmp_path / "b").write_bytes(zipped(y=zipped(z=b"3"), x=b"2", __MACOSX=b""))
    (tmp_path / ".hidden").write_bytes(b"4")
    assert list(contents(tmp_path).items()) == [("a", b"1"), ("b/x", b"2"), ("b/y/z", b"3")]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_tar_gives_its_files_and_no_links(tmp_path, pack):
    members = {"y": gzip.compress(b"2"), "x": b"1", "z": zipped(w=b"3"), "._x": b"4"}
    (tmp_path / "a").write_bytes(pack(tarred(**members)))
    assert list(contents(tmp_path / "a").items()) == [("x", b"1"), ("y", b"2"), ("z/w", b"3")]


@pytest.mark.parametrize("end", [600, 1030, 1536, 1600])
def test_a_tar_that_is_cut_short_is_refused(tmp_path, end):
    (tmp_path / "a").write_bytes(tarred(x=b"1" * 20, y=b"2")[:end])
    with pytest.raises(DataError, match="cut short"):
        contents(tmp_path / "a")


def test_a_tar_of_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_PACKED_FILES", 2)
    (tmp_path / "a").write_bytes(tarred(x=b"1", y=b"2", z=b"3"))
    with pytest.raises(DataError, match="over 2 files"):
        contents(tmp_path / "a")


def test_only_a_file_that_stands_alone_counts_as_named(tmp_path):
    (tmp_path / "one").write_bytes(zipped(x=b"1"))
    (tmp_path / "two").write_bytes(zipped(x=b"1", y=b"2"))
    found = find_sources([tmp_path / "one", tmp_path / "two"])
    assert [source.named for source in found] == [True, False, False]


def test_a_file_finds_the_one_beside_it(tmp_path):
    (tmp_path / "a").write_bytes(b"1")
    (tmp_path / "b").write_bytes(b"2")
    (source,) = find_sources([tmp_path / "a"])
    assert source.beside("b").head == b"2" and source.beside("c") is None


@given(
    lines=st.lists(st.text("ab,", min_size=1, max_size=5), min_size=2, max_size=8),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    size=st.integers(1, 20),
    skip=st.integers(0, 3),
)
def test_blocks_hold_whole_numbered_lines(lines, newline, size, skip):
    content = BOM_UTF8 + newline.join(lines).encode()
    source = Source("log", lambda: io.BytesIO(content))
    source.pieces = lambda: (content[at : at + size] for at in range(0, len(content), size))
    found = [
        numbered
        for block in source.blocks(skip)
        for numbered in enumerate(block.text.decode().splitlines(), block.first_line)
    ]
    assert found == list(enumerate(lines, 1))[skip:]
    assert source.head_lines == lines


def with_password(archive):
    flags = archive.rindex(b"PK\1\2") + 8
    return archive[:flags] + b"\1" + archive[flags + 1 :]


def packed(times):
    return gzip.compress(packed(times - 1), mtime=0) if times else b"1"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(bytes(range(256)) * 9)[:-20], "cut short"),
        (zipped(x=b"1")[:-10], "cut short"),
        (with_password(zipped(x=b"1")), "password"),
        (packed(5), "packed over 4 times"),
        (zipped(x=bytes(5000)), "unpacks to over"),
        (tarred(x=bytes(5000)), "unpacks to over"),
        (gzip.compress(tarred(x=bytes(5000))), "unpacks to over"),
    ],
    ids=["gzip", "zip", "password", "depth", "size", "tar", "tar.gz"],
)
def test_an_unusable_archive_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 4000)
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        contents(tmp_path / "log")


def test_an_endless_line_is_refused():
    source = Source("log", lambda: io.BytesIO(b"x" * (sources.MAX_LINE_BYTES + 1)))
    with pytest.raises(DataError, match="one record on each line"):
        list(source.blocks())


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), (os.devnull, "device")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(DataError, match=cause):
        find_sources([tmp_path / name])
