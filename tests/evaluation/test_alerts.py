import numpy as np
import polars as pl
import pytest
from sklearn.metrics import auc

import roadsentry
from roadsentry.domains import get_domain
from roadsentry.evaluation.outcomes import clean_hours, numbered, score_incidents
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from tests.detection.samples import sample

FLOW, V2X = get_domain("flow"), get_domain("v2x")


def recording(domain, **columns):
    table = pl.DataFrame(columns).with_columns(injected=False, recording=pl.lit("a"), line=1)
    return numbered(table.with_columns(time=pl.int_range(pl.len()) * 1.0, unit=1), domain)


def test_the_delay_is_to_the_alert_and_a_stray_flag_raises_none():
    records = recording(V2X, label=["DoS"] * 20, pseudonym=["a"] * 10 + ["b"] * 10)
    verdicts = pl.Series(["normal"] * 2 + ["DoS"] * 9 + ["normal"] * 9)
    scores = score_incidents(records, verdicts, V2X)
    assert (scores["episodes"], scores["episodes_found"]) == (2, 1)
    assert scores["median_delay_seconds"] == 5


@pytest.mark.parametrize("verdicts", [["DoS"] * 6, ["DoS", "scan", "unknown"] * 2, ["normal"] * 6])
def test_episodes_are_counted_from_the_labels_alone(verdicts):
    assert (
        score_incidents(recording(FLOW, label=["DoS"] * 6), pl.Series(verdicts), FLOW)["episodes"]
        == 1
    )


def test_a_stretch_that_two_files_share_is_clean_time_once():
    drive = pl.DataFrame({"time": [0.0, 1, 2, 60, 61], "unit": [1, 1, 1, 2, 2]})
    drive = drive.with_columns(label=pl.lit("normal"), injected=False)
    both = pl.concat([drive.with_columns(recording=pl.lit(name)) for name in "ab"])
    assert clean_hours(numbered(both, V2X)) * 3600 == 3


def test_the_auc_is_the_area_under_the_curve_that_is_drawn(tmp_path):
    rng = np.random.default_rng(0)
    attack = rng.random(12_000) < 0.1
    table = {"x": rng.normal(2.0 * attack), "label": np.where(attack, "flood", "normal")}
    pl.DataFrame(table).write_csv(tmp_path / "flows.csv")
    plan, data = load_data([tmp_path / "flows.csv"], split={"test": 0.3})
    detector = fit_recipe(plan, extract_features(plan, data, "default"), "fscb").detector
    scores = score_part(detector, data.records, "test", plan).scores
    curve = scores["curve"]
    area = auc([0, *curve["false_alarm_rate"]], [0, *curve["recall"]])
    assert scores["auc"] == pytest.approx(area, abs=0.002)


@pytest.fixture
def clean_drive(tmp_path):
    normal = sample("can").records.filter(pl.read_csv(sample("can").table)["label"] == "normal")
    get_domain("can").injector.write(normal, tmp_path / "drive.csv")
    return tmp_path / "drive.csv"


@pytest.mark.parametrize("name", ["out.csv", "out.log"])
def test_a_suspension_is_scored_and_said_to_be_injected(clean_drive, name):
    roadsentry.inject(clean_drive, out := clean_drive.with_name(name), ["suspension"])
    detector = sample("can").detector
    scores = roadsentry.evaluate(detector, out)
    assert scores["episodes"] >= scores["episodes_found"] >= 1
    assert (scores["injected"], scores["attacks"], scores["unreadable"]) == (True, 0, 0)
    assert (
        scores["false_incidents"]
        <= roadsentry.evaluate(detector, clean_drive, clean=True)["false_incidents"]
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["attack", "Some other name"])
def test_a_files_own_names_cost_no_recall_and_unreadable_attacks_are_counted(name, tmp_path):
    table = pl.read_csv(sample("can").table, infer_schema=False)
    attack = pl.col("label") != "normal"
    spoilt = attack & (attack.cum_sum() <= 7)
    table.with_columns(
        label=pl.when(attack).then(pl.lit(name)).otherwise("label"),
        data=pl.when(spoilt).then(pl.lit("zz")).otherwise("data"),
    ).write_csv(tmp_path / "drive.csv")
    scores = roadsentry.evaluate(sample("can").detector, tmp_path / "drive.csv")
    assert scores["classes"][name]["recall"] == scores["recall"] > 0.9
    assert scores["unreadable_attacks"] == 7
    assert any("7 of them attacks" in warning for warning in scores["warnings"])


def test_scattered_false_alarms_on_known_pseudonyms_make_no_burst():
    pseudonyms = (np.arange(1000) % 100).astype(str)
    records = recording(V2X, label=["normal"] * 1000, pseudonym=pseudonyms)
    verdicts = pl.Series(["normal"] * 100 + ["attack"] * 900)
    assert score_incidents(records, verdicts, V2X)["false_incidents"] == 0
