import numpy as np
import polars as pl
import pytest

from benchmarks.can_quality import SECONDS, SPARK_CUT, detect, read, train
from roadsentry.domains.can import injection, rehearsal, simulation


@pytest.fixture(scope="module")
def detector():
    """Trained on a drive that starts and stops: pulling away would otherwise be new to it."""
    records = simulation.drive(90, np.random.default_rng(1), key_cycle=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rehearsal, "COPIED_FRAMES", 400_000)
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
