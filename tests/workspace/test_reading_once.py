"""`train` reads its files to check them, and `prepare` takes those records over."""

import zipfile

import pytest
from polars.testing import assert_frame_equal

from roadsentry.pipeline import read_cache
from roadsentry.pipeline.dataset import split_data
from roadsentry.pipeline.processed import read_folder
from roadsentry.reading.recordings import Recording
from roadsentry.settings import read_params
from roadsentry.workspace import adding
from roadsentry.workspace.adding import add_dataset


@pytest.fixture
def parsed(monkeypatch):
    """The names of the recordings that have been parsed."""
    names, whole = [], Recording.whole

    def counted(recording):
        names.append(recording.name)
        return whole(recording)

    monkeypatch.setattr(Recording, "whole", counted)
    yield names
    read_cache.clear()


def prepare_reads(workspace):
    return read_folder(read_params(workspace.params).plan("net"), workspace.raw("net"))


def test_each_file_is_parsed_once_and_gives_what_its_copy_would(flow_table, parsed, tmp_path):
    for folder, rows in ("monday", flow_table[:500]), ("tuesday", flow_table[500:1000]):
        (tmp_path / folder).mkdir()
        rows.replace({"label": {"normal": "none"}}).to_csv(tmp_path / folder / "a.csv", index=False)
    with zipfile.ZipFile(tmp_path / "test.zip", "w") as archive:
        archive.writestr("inner/b.csv", flow_table[1000:].to_csv(index=False))
    files = [tmp_path / "tuesday/a.csv", tmp_path / "monday/a.csv"]
    workspace = add_dataset(tmp_path / "workspace", "net", files, [tmp_path / "test.zip"], {})

    taken_over = prepare_reads(workspace)
    assert len(parsed) == 3
    afresh = prepare_reads(workspace)
    assert len(parsed) == 6 and afresh[0].recording.warnings
    for ours, copy in zip(taken_over, afresh, strict=True):
        assert_frame_equal(ours.records, copy.records)
        assert ours.recording.name == copy.recording.name
        assert ours.recording.warnings == copy.recording.warnings


def test_a_copy_that_has_changed_since_is_parsed(flow_file, flow_table, parsed, tmp_path):
    workspace = add_dataset(tmp_path, "net", [flow_file], [], {})
    flow_table[:700].to_csv(workspace.raw("net") / "files" / flow_file.name, index=False)
    (read,) = prepare_reads(workspace)
    assert len(read.records) == 700


def test_a_file_that_grows_while_it_is_checked_is_parsed_again(
    flow_table, parsed, tmp_path, monkeypatch
):
    file = tmp_path / "flows.csv"
    flow_table[:700].to_csv(file, index=False)

    def split_while_it_grows(*arguments):
        data = split_data(*arguments)
        flow_table[700:].to_csv(file, index=False, header=False, mode="a")
        return data

    monkeypatch.setattr(adding, "split_data", split_while_it_grows)
    (read,) = prepare_reads(add_dataset(tmp_path / "workspace", "net", [file], [], {}))
    assert len(read.records) == len(flow_table)
