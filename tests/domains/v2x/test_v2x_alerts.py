import numpy as np
import polars as pl
import pytest

import roadsentry
from roadsentry.domains import get_domain
from roadsentry.errors import RoadsentryWarning
from roadsentry.pipeline.training import train_detector
from tests.detection.samples import sample

V2X = get_domain("v2x")


def attacked(path, kinds, seed=0):
    """The sample's honest traffic with these misbehaviours, labelled 0 and 1."""
    honest = sample("v2x").records.filter(pl.col("label") == "normal")
    V2X.injector.write(V2X.injector.inject(honest, kinds, np.random.default_rng(seed)), path)
    pl.read_csv(path).with_columns((pl.col("class") > 0).cast(pl.Int8)).write_csv(path)
    return path


@pytest.mark.parametrize(("kind", "label"), [("DoS", "attack"), ("ConstPos", "ConstPos")])
def test_the_label_1_is_constpos_only_where_the_position_is_constant(kind, label, tmp_path):
    assert set(roadsentry.inspect(attacked(tmp_path / "a.csv", [kind]))["labels"]) == {
        "normal",
        label,
    }


def test_a_two_class_model_raises_an_incident_for_a_sybil(tmp_path):
    detector = train_detector([attacked(tmp_path / "a.csv", ["DoSRandomSybil"])])
    scores = roadsentry.evaluate(detector, attacked(tmp_path / "b.csv", ["DoSRandomSybil"], 1))
    assert scores["incidents"] > scores["false_incidents"]
    assert scores["episodes_found"] > 0


def test_a_table_with_times_in_milliseconds_gets_a_warning():
    table = pl.read_csv(sample("v2x").table).with_columns(pl.col("sendTime") * 1000).to_pandas()
    with pytest.warns(RoadsentryWarning, match="in seconds"):
        roadsentry.score(sample("v2x").detector, table)
