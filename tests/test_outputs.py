"""What a command writes destroys nothing, and runs nowhere."""

import gzip
import os
import subprocess

import pandas as pd
import pytest

import roadsentry
from roadsentry import atomic
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading import sources
from tests.detection.samples import ROADSENTRY, sample


@pytest.fixture
def drive(tmp_path):
    path = tmp_path / "drive.log"
    path.write_bytes(sample("can").file.read_bytes())
    return path


def test_inject_replaces_its_own_output_and_no_recording(drive, tmp_path):
    other = tmp_path / "other.log"
    other.write_bytes(drive.read_bytes())
    with pytest.raises(SettingsError, match="Name a new file"):
        roadsentry.inject(drive, other)
    assert other.read_bytes() == drive.read_bytes()
    first, second = (roadsentry.inject(drive, tmp_path / "out.log", seed=n) for n in (1, 2))
    assert first != second


@pytest.mark.parametrize("option", ["--verdicts", "--report"])
def test_detect_replaces_its_own_output_and_no_recording(drive, option, tmp_path):
    def detect(out):
        command = [*ROADSENTRY, "detect", sample("can").bundle, sample("can").file, option, out]
        return subprocess.run(command, capture_output=True).returncode

    assert [detect(drive), detect(tmp_path / "out"), detect(tmp_path / "out")] == [1, 0, 0]
    assert drive.read_bytes() == sample("can").file.read_bytes()


@pytest.mark.parametrize(("domain", "column"), [("can", "bus"), ("v2x", "senderPseudo")])
def test_inject_writes_no_formula(domain, column, tmp_path):
    table = pd.read_csv(sample(domain).table, dtype=str)
    table = table[table.get("label", table.get("class")).isin(["normal", "0"])]
    roadsentry.inject(table.assign(**{column: "=1+" + table[column]}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)[column]
    assert written.str.startswith("'=1+").any() and not written.str.startswith("=").any()


def test_a_gzip_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SMALL_BYTES", 1 << 20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"(1.000000) can0 123#11\n" * 1_000_000))
    with pytest.raises(DataError, match="unpacks to over"):
        roadsentry.inspect(tmp_path / "a.gz")


def test_files_reach_the_disk_before_their_name_does(tmp_path, monkeypatch):
    flushed, flush = [], os.fsync

    def record(descriptor):
        flushed.append((os.fstat(descriptor).st_ino, (tmp_path / "out").exists()))
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    with atomic.replacing(tmp_path / "out") as draft:
        draft.mkdir()
        (draft / "file").write_text("data")
    inodes = (path.stat().st_ino for path in (tmp_path / "out/file", tmp_path / "out", tmp_path))
    assert flushed == list(zip(inodes, [False, False, True], strict=True))
