import os
import threading
import time
from datetime import datetime

import polars as pl
import pytest

from roadsentry.errors import DataError, WorkspaceError
from roadsentry.operation import folders, retraining
from roadsentry.operation.intake import Intake
from roadsentry.operation.report import write_round
from roadsentry.registry.store import connect
from roadsentry.settings import Retraining, read_params
from roadsentry.storage.manifest import Manifest, added_now
from roadsentry.workspace.running import dvc_repository
from tests.registry.workshop import EVERY, FIRST, NAME, flows


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(folders, "QUIET_SECONDS", 0)


def drop(workspace, name, content):
    path = folders.make_folder(workspace.incoming(NAME)) / name
    path.write_text(content if isinstance(content, str) else content.write_csv())
    return path


def screen(workspace, **settings):
    params = read_params(workspace.params).model_copy(update={"retraining": Retraining(**settings)})
    intake = Intake(workspace, params, NAME)
    arrivals = intake.screen(intake.validate(intake.find()))
    return intake.take_in(intake.check_fit(intake.measure_drift(arrivals)))


def outcomes(arrivals):
    return {arrival.path.name: arrival.status for arrival in arrivals}


def own_files(workspace):
    with dvc_repository(workspace) as repository:
        assert not repository.status([f"data/raw/{NAME}.dvc"])
    return sorted(file.name for file in folders.files_under(workspace.raw(NAME) / "files"))


def test_bad_files_are_set_aside_with_their_reports_and_good_ones_taken(workspace):
    drop(workspace, "good.csv", flows(10))
    drop(workspace, "again.csv", FIRST)
    drop(workspace, "empty.csv", "")
    drop(workspace, "bus.log", "(1.000000) can0 123#11\n(1.010000) can0 123#12\n")
    drop(workspace, "narrow.csv", flows(11).drop("ports"))
    drop(workspace, "negative.csv", flows(12).with_columns(duration=-1))
    many = pl.format("class {}", pl.int_range(pl.len()) % 150)
    drop(workspace, "classes.csv", flows(13).with_columns(label=many))
    drop(workspace, "copying.csv.part", flows(14))
    arrivals = screen(workspace)
    bad = ["again.csv", "bus.log", "classes.csv", "empty.csv", "narrow.csv", "negative.csv"]
    assert outcomes(arrivals) == {"good.csv": "taken in", **dict.fromkeys(bad, "set aside")}
    assert own_files(workspace) == ["1.csv", "2.csv", "3.csv", "good.csv"]
    kept = {file.name: file for file in folders.files_under(workspace.rejected(NAME))}
    assert kept["again.csv"].read_text() == FIRST.write_csv()
    assert "ports" in kept["narrow.csv.report.txt"].read_text()
    assert "duration is not negative" in kept["negative.csv.report.html"].read_text()
    assert [path.name for path in folders.entries(workspace.incoming(NAME))] == ["copying.csv.part"]


def test_an_unlabelled_file_with_incidents_waits_until_it_is_accepted(workspace):
    # Straight into the data set's folder, where it is screened all the same.
    flows(15, attacks=EVERY).drop("label").write_csv(workspace.raw(NAME) / "files" / "night.csv")
    arrivals = screen(workspace)
    assert outcomes(arrivals) == {"night.csv": "waiting"}
    assert "night.csv" not in own_files(workspace)
    with pytest.raises(WorkspaceError, match=r"Choose from: night\.csv"):
        retraining.accept(workspace, NAME, ["day.csv"])
    retraining.accept(workspace, NAME, ["night.*"])
    assert "night.csv" in own_files(workspace)


def test_a_few_like_records_are_deferred_until_there_is_drift(workspace):
    drop(workspace, "same.csv", flows(16, 500))
    assert outcomes(screen(workspace, growth=0.5)) == {"same.csv": "deferred"}
    drop(workspace, "shifted.csv", flows(17, 500, shift=-2))
    same, shifted = screen(workspace, growth=0.5)
    assert same.most_drift < 0.1 < 1 < shifted.drift["rate"]
    assert same.status == shifted.status == "taken in"


def test_drift_past_the_limit_is_reported_whatever_the_growth(workspace):
    drop(workspace, "same.csv", flows(16, 500))
    drop(workspace, "shifted.csv", flows(17, 500, shift=-2))
    report = write_round(workspace, NAME, screen(workspace), None, "")
    assert "past `retraining.drift` in shifted.csv." in report


def test_a_file_that_is_still_being_written_is_left_alone(workspace, monkeypatch):
    monkeypatch.setattr(folders, "QUIET_SECONDS", 1)
    path, done = drop(workspace, "growing.csv", "rate\n"), threading.Event()

    def write():
        with path.open("a", buffering=1) as file:
            while not done.is_set():
                file.write("1\n")
                time.sleep(0.01)

    threading.Thread(target=write).start()
    try:
        assert folders.find_arrivals(workspace, NAME) == []
    finally:
        done.set()


def test_the_report_reaches_mlflow_and_a_files_name_stays_text(workspace):
    drop(workspace, "<b>|[x](y).csv", "")
    report = write_round(workspace, NAME, screen(workspace), None, "")
    assert r"| \<b\>\|\[x\](y).csv |" in report
    client = connect(workspace)
    (run,) = client.search_runs([client.get_experiment_by_name("net.retraining").experiment_id])
    assert run.data.metrics["files set aside"] == 1
    assert run.data.tags["mlflow.note.content"] == report


def test_restricting_retires_the_older_files_and_can_be_undone(workspace):
    moment = datetime.now().replace(microsecond=0)
    folders.take_in(workspace, NAME, [drop(workspace, "0-new.csv", flows(18))])
    with pytest.raises(WorkspaceError, match="no file"):
        retraining.restrict(workspace, NAME, ["*.log"])
    retraining.restrict(workspace, NAME, last=2)
    assert own_files(workspace) == ["0-new.csv", "3.csv"]
    retraining.restrict(workspace, NAME, ["0-*"], since=moment)
    assert own_files(workspace) == ["0-new.csv"]
    retraining.reinstate(workspace, NAME)
    assert own_files(workspace) == ["0-new.csv", "1.csv", "2.csv", "3.csv"]


def test_restricting_goes_by_when_files_came_in_and_not_by_their_own_times(workspace):
    folders.take_in(workspace, NAME, [drop(workspace, "0-new.csv", flows(18))])
    for file in (workspace.raw(NAME) / "files").glob("*.csv"):
        os.utime(file, (time.time() + 60,) * 2)  # as after `dvc pull`
    retraining.restrict(workspace, NAME, last=1)
    assert own_files(workspace) == ["0-new.csv"]


def test_a_restriction_that_leaves_nothing_to_learn_moves_no_file(workspace):
    folders.take_in(workspace, NAME, [drop(workspace, "calm.csv", flows(19, attacks=()))])
    with pytest.raises(DataError, match="one class"):
        retraining.restrict(workspace, NAME, ["calm.csv"])
    assert len(own_files(workspace)) == 4


def test_an_edit_that_keeps_the_size_of_a_file_is_noticed(tmp_path):
    (tmp_path / "files").mkdir()
    (file := tmp_path / "files" / "drive.log").write_text("(0.1) can0 110#0220\n")
    Manifest(tmp_path).add(added_now([file]))
    assert Manifest(tmp_path).unlisted() == []
    file.write_text("(0.1) can0 110#FFFF\n")
    assert Manifest(tmp_path).unlisted() == [file]
