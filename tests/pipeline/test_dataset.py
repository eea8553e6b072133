"""What training makes of its files, and what it says of those that it cannot learn from."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.errors import DataError
from roadsentry.pipeline.bundling import save_result
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.held_out_scores import Unseen
from roadsentry.pipeline.results import RESULT
from roadsentry.pipeline.thresholds import within_budget
from roadsentry.pipeline.training import fit_recipe, load_data
from tests.domains.can.bench import checks_alone


def log(path, lines):
    path.write_text("time,id,data,label\n" + "".join(f"{line}\n" for line in lines))
    return path


def steady(label, count=3000):
    return [f"{n / 100},0x100,{n % 256:02X}00,{label}" for n in range(count)]


def test_a_file_is_not_both_learned_and_tested(tmp_path):
    file = log(tmp_path / "drive.csv", steady("normal"))
    with pytest.raises(DataError, match="given for training and for testing"):
        load_data([file], [file], clean=True)


def test_a_file_with_attacks_is_not_clean(tmp_path):
    file = log(tmp_path / "drive.csv", [*steady("normal"), "31,0x000,00,flooding"])
    with pytest.raises(DataError, match="is not clean: line 3002"):
        load_data([file], clean=True)


def test_attacks_alone_teach_nothing(tmp_path):
    file = log(tmp_path / "drive.csv", [*steady("flooding"), "31,0x101,00,replay"])
    with pytest.raises(DataError, match="no normal class"):
        load_data([file])


def test_unreadable_frames_and_a_short_drive_are_said(tmp_path):
    file = log(tmp_path / "drive.csv", [*steady("normal"), "31,0x100,ZZ,normal"])
    data = load_data([file], clean=True)[1]
    assert "1 unreadable records are left out" in "".join(data.notes)
    assert "too short to trust" in "".join(data.copy_notes)


def test_a_budget_of_incidents_needs_the_hours_to_show_it(tmp_path):
    rng, count = np.random.default_rng(0), 4000
    is_attack = np.arange(count) % 400 >= 360
    table = {
        "timestamp": 1.7e9 + np.arange(count) / 10,
        "duration": rng.exponential(1, count),
        "bytes": rng.normal(500 + 900 * is_attack, 100).round(),
        "packets": rng.integers(1, 50, count),
        "label": np.where(is_attack, "flood", "normal"),
    }
    pd.DataFrame(table).to_csv(file := tmp_path / "flows.csv", index=False)
    plan, data = load_data([file], settings={"threshold": {"false_alarms": "0.1/h"}})
    fitted = fit_recipe(plan, extract_features(plan, data, "default"), "boosted")
    assert "too few to hold a budget of 0.1/h" in "".join(fitted.facts["warnings"])


def test_a_clean_vehicle_learns_all_but_its_test_files_and_is_scored_on_those(tmp_path):
    can, paths = get_domain("can"), [tmp_path / "train.csv", tmp_path / "test.csv"]
    drives = [simulation.drive(45, np.random.default_rng(seed)) for seed in (1, 2)]
    for drive, path in zip(drives, paths, strict=True):
        can.injector.write(drive, path)
    plan, data = load_data(paths[:1], paths[1:], clean=True)
    fitted = fit_recipe(plan, extract_features(plan, data, "default"), "boosted")
    assert fitted.detector.profile.curve[-1]["frames"] == len(drives[0])
    save_result(tmp_path / "result", plan, "boosted", data, fitted, folds=[], unseen={})
    result = json.loads((tmp_path / "result" / RESULT).read_bytes())
    for part in "selection", "test":
        assert 3600 * result[part]["clean_hours"] == pytest.approx(45, abs=1)
        assert result[part]["episodes"] >= 3 and result[part]["episodes_found"] > 0
    assert result["test"]["records"] == len(drives[1])
    assert result["test"]["from_test_files"] and not result["test"]["recorded_attacks"]


def test_a_file_without_a_readable_frame_is_named(tmp_path):
    good = log(tmp_path / "good.csv", steady("normal"))
    bad = log(tmp_path / "bad.csv", [f"{n},0x100,ZZ,normal" for n in range(20)])
    with pytest.raises(DataError, match=r"bad\.csv"):
        load_data([good, bad], clean=True)


def test_a_few_frames_are_too_few_to_split(tmp_path):
    file = log(tmp_path / "drive.csv", [*steady("normal", 2), "31,0x000,00,flooding"])
    with pytest.raises(DataError, match="too few frames to split"):
        load_data([file])


def test_the_verdict_on_a_bad_line_is_no_class(tmp_path):
    file = log(tmp_path / "drive.csv", [*steady("normal"), "31,0x000,00,unreadable"])
    with pytest.raises(DataError, match="Rename that class"):
        load_data([file])


def test_a_short_drive_has_no_room_for_attacks_and_counts_none(tmp_path):
    get_domain("can").injector.write(
        simulation.drive(20, np.random.default_rng(1)), tmp_path / "drive.csv"
    )
    plan, data = load_data([tmp_path / "drive.csv"], clean=True)
    detector = checks_alone(extract_features(plan, data, "default").profile)
    scores = Unseen.of(detector, detector.profile.held_out(), plan).scores
    assert (scores["episodes"], scores["episodes_found"]) == (0, 0)
    assert 3600 * scores["clean_hours"] == pytest.approx(20, abs=1)


def test_flows_do_not_join_a_data_set_of_frames(tmp_path):
    frames = log(tmp_path / "drive.csv", steady("normal"))
    (flows := tmp_path / "flows.csv").write_text("duration,bytes,label\n" + "1,200,normal\n" * 50)
    with pytest.raises(DataError, match="Give it a data set of its own"):
        load_data([frames], [flows], clean=True)


def test_a_budget_says_when_no_time_could_be_held_out(tmp_path):
    file, budget = log(tmp_path / "drive.csv", steady("normal")), {"false_alarms": "1/h"}
    plan, data = load_data([file], clean=True, settings={"threshold": budget})
    loaded = replace(extract_features(plan, data, "default").profile)  # as from a bundle
    assert "No clean time could be held out" in within_budget(plan, checks_alone(loaded))[1][0]
