import json

import numpy as np
import polars as pl
import pytest

from roadsentry.domains import get_domain
from roadsentry.validation import describe


@pytest.fixture
def records():
    rng = np.random.default_rng(0)
    attack = np.arange(2000) % 4 == 0
    return pl.DataFrame(
        {
            "label": np.where(attack, "neptune", "normal"),
            "time": pl.Series([None] * 2000, dtype=pl.Float64),
            "@src_ip": np.where(attack, "10.0.0.66", "10.0.0.1"),
            "@uid": [f"C{n}" for n in range(2000)],
            "size": rng.normal(10 * attack),
            "noise": np.append(rng.random(1997), [np.nan, np.inf, np.inf]),
            "part": ["train"] * 1400 + ["test"] * 600,
            "context_only": False,
        }
    )


def described(records):
    return json.loads(json.dumps(describe(records, get_domain("flow")), allow_nan=False))


def test_classes_and_missing_values(records):
    description = described(records)
    assert description["classes"][1] == {
        "label": "neptune",
        "family": "DoS",
        "records": 500,
        "share": 0.25,
        "parts": {"test": 150, "train": 350},
    }
    assert description["missing"][0] == {"column": "noise", "records": 3, "share": 0.0015}


def test_giveaways_are_judged_out_of_sample(records):
    description = described(records)
    giveaways = {entry["column"]: entry["identifier"] for entry in description["giveaways"]}
    assert giveaways == {"src_ip": True, "size": False}
    scores = {entry["column"]: entry["score"] for entry in description["single_columns"]}
    assert scores["uid"] == 0.5 and scores["noise"] < 0.6


def test_duplicates_ignore_identifiers(records):
    copies = records.head(4).with_columns(pl.lit("new").alias("@uid"), label=pl.lit("normal"))
    duplicates = described(pl.concat([records, copies]))["duplicates"]
    assert (duplicates["records"], duplicates["conflicting"]) == (4, 1)


def test_one_class_gives_nothing_away(records):
    assert described(records.filter(label="normal"))["single_columns"] == []
