import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

from roadsentry.detection.tables import score_table
from roadsentry.registry.tracking import as_pyfunc
from tests.detection.samples import DOMAINS, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*input example")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for domain in DOMAINS:
        mlflow.pyfunc.save_model(str(folder / domain), **as_pyfunc(sample(domain).bundle))
    return {domain: mlflow.pyfunc.load_model(str(folder / domain)) for domain in DOMAINS}


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_table_as_pandas_reads_it_gets_the_verdicts_of_its_file(models, domain):
    table, expected = pd.read_csv(sample(domain).table), sample(domain).outcome.verdicts
    table.index += 100
    verdicts = models[domain].predict(table.assign(note=[1, "a"] * 10 + [None] * (len(table) - 20)))
    assert verdicts.index.equals(table.index)
    assert verdicts["label"].tolist() == expected["label"].to_list()
    np.testing.assert_allclose(verdicts["score"], expected["score"], atol=1e-6)
    assert models[domain].metadata.signature.outputs.input_names() == ["label", "score"]


def test_the_flow_sample_has_what_a_strict_signature_would_refuse():
    table = pd.read_csv(sample("flow").table)
    assert any(name != name.strip() for name in table)
    assert (table.dtypes == "int64").any()
    assert not np.isfinite(table.select_dtypes("number")).all(axis=None)


def test_frames_may_lack_bus_and_time(models):
    verdicts = models["can"].predict(pd.read_csv(sample("can").table)[["id", "data"]])
    assert {"normal"} < set(verdicts["label"]) and verdicts["score"].notna().all()


def test_odd_tables_are_scored():
    known = sample("flow")
    table = pd.read_csv(known.table, nrows=20)
    expected = score_table(known.detector, table)
    repeated = table.rename(columns=lambda name: name.removesuffix(".1"))
    for odd in repeated, table.convert_dtypes(), table.astype(object), table.astype(str):
        pd.testing.assert_frame_equal(score_table(known.detector, odd), expected)
    assert score_table(known.detector, table[:0]).empty


def test_mlflows_server_answers_and_explains(models, monkeypatch):
    # The server sets this for the whole process.
    monkeypatch.setenv("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "false")
    client = TestClient(scoring_server.init(models["flow"]))
    table = pd.read_csv(sample("flow").table, nrows=300)
    expected = sample("flow").outcome.verdicts["label"][:300].to_list()
    split = json.loads(table.to_json(orient="split", index=False))
    for answer in (
        client.post("/invocations", json={"dataframe_split": split}),
        client.post("/invocations", content=table.to_csv(), headers={"Content-Type": "text/csv"}),
    ):
        assert [row["label"] for row in answer.json()["predictions"]] == expected
    refusal = client.post("/invocations", json={"dataframe_records": [{"a": 1}]})
    assert refusal.status_code == 400 and "lack" in refusal.json()["message"]
