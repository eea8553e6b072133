import os

from roadsentry.registry.store import connect
from roadsentry.registry.tracking import logged_run, summarise
from roadsentry.storage.layout import Workspace


def test_a_score_is_logged_as_it_is(tmp_path):
    client = connect(workspace := Workspace(tmp_path))
    scores = {"mcc": None, "classes": {"DoS/x": {"recall": 1.0}}, "intervals": {"f1": [0, 1]}}
    metrics = {
        "test": scores,
        "fold": summarise([{"f1": 0.25}, {"f1": None}, {"f1": 0.5}, {"f1": 0.75}]),
    }
    params = {"steps": [{"name": "smote"}]}
    with logged_run(client, workspace, "net", "forest", params=params, metrics=metrics) as run:
        pass
    logged = client.get_run(run)
    assert logged.data.metrics == {
        "test.classes.DoS_x.recall": 1,
        "fold.f1": 0.5,
        "fold.f1_std": 0.25,
    }
    assert (logged.data.params, logged.info.status) == ({"steps.0.name": "smote"}, "FINISHED")
    assert "MLFLOW_TRACKING_URI" not in os.environ
