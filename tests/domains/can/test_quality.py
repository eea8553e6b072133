import numpy as np
import polars as pl
import pytest

import roadsentry
from benchmarks.can_drives import attack_in
from benchmarks.can_quality import SECONDS, SPARK_CUT, detect, read, train
from roadsentry.detection.bundle import save_bundle
from roadsentry.detection.export import export_bundle
from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector import augmentation, injection
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from tests.domains.can.bench import added, checks_alone, frames, learn, without


@pytest.fixture(scope="module")
def detector():
    """Trained on a drive that starts and stops: pulling away would otherwise be new to it."""
    records = simulation.drive(90, np.random.default_rng(1), key_cycle=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(augmentation, "COPIED_FRAMES", 400_000)
        return train([records], seed=0)


def test_another_drive_with_a_key_cycle_raises_nothing(detector):
    records = simulation.drive(60, np.random.default_rng(5), key_cycle=True)
    assert detect(detector, records).incidents == []


@pytest.mark.parametrize("kind", ["flooding", "id-fuzzing", "spoofing", "replay", "suspension"])
def test_an_attack_is_one_incident(detector, drive, kind):
    attacked = injection.inject(drive.filter(pl.col("time") < 15), [kind], np.random.default_rng(1))
    assert len(detect(detector, attacked).incidents) == 1


def test_real_fuzzing_is_found_from_clean_driving(real_data):
    (records,) = read("survival-spark/*").values()
    detector = train([records.filter(SECONDS < SPARK_CUT)], seed=0)
    outcome = detect(detector, records.filter(SECONDS >= SPARK_CUT))
    assert outcome.flagged[outcome.attack].mean() > 0.98
    assert len(outcome.incidents) == 1


def test_a_real_truck_is_attacked_under_an_id_that_training_never_held(real_data):
    detector = checks_alone(learn(*read("drives/truck/train/normal*").values()))
    for name, records in read("drives/truck/attacks/*").items():
        attack = attack_in(name, records)
        incidents = detect(detector, records).incidents
        naming = [incident for incident in incidents if attack.subject in incident.subjects]
        assert naming[0].opened - attack.start < 1, name


def test_a_real_car_is_quiet_on_other_drives_and_its_attacks_are_one_incident(real_data):
    detector = checks_alone(learn(*read("drives/leaf/train/*").values()))
    for name, records in read("drives/leaf/test/*").items():
        assert detect(detector, records).incidents == [], name
    for name, records in read("drives/leaf/attacks/*").items():
        outcome = detect(detector, records)
        is_strong = name.startswith(("torque_ramp", "uds_reflash", "bms_off", "gear_reverse"))
        assert len(outcome.incidents) == is_strong and outcome.alerts, name


def test_the_checks_name_what_the_model_never_learned(detector, drive):
    reset = frames(np.arange(9, 10, 0.05), "7E0", "021101")
    incidents = detect(detector, added(drive, reset)).incidents
    assert [incident.label for incident in incidents] == ["diagnostic"]


def test_a_mute_travels_in_the_bundle_and_holds_in_the_api(detector, drive, tmp_path):
    log = tmp_path / "drive.log"
    get_domain("can").injector.write(without(drive, [0x316], 5, 12), log)
    save_bundle(detector, tmp_path / "plain")
    export_bundle(tmp_path / "plain", tmp_path / "muted", ["0x316:silence"])
    for bundle, count in ("plain", 1), ("muted", 0):
        assert len(roadsentry.detect(tmp_path / bundle, log).incidents) == count
        assert roadsentry.evaluate(tmp_path / bundle, log, clean=True)["false_incidents"] == count


@pytest.mark.parametrize(
    ("budget", "is_lowered", "warning"),
    [("0.1/h", False, "takes 10 hours to show"), ("2000/h", True, None)],
)
def test_a_budget_of_incidents_sets_the_checks_limits_or_says_that_it_cannot(
    drive, tmp_path, monkeypatch, *, budget, is_lowered, warning
):
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 50_000)
    log = tmp_path / "drive.csv"
    get_domain("can").injector.write(drive, log)
    settings = {
        "threshold": {"false_alarms": budget},
        "recipes": {"boosted": {"model": {"rounds": 5}}},
    }
    plan, data = load_data([log], settings=settings, clean=True)
    fitted = fit_recipe(plan, extract_features(plan, data, "default"), "boosted")
    notes = [note for note in fitted.notes if "the checks raise" in note]
    assert [warning in note for note in notes] == ([True] if warning else [])
    slower = added(drive, frames(np.arange(10, 10.14, 0.01), "123", "00"))
    assert bool(detect(fitted.detector, slower).incidents) == is_lowered
