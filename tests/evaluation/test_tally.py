"""Counts give the scores that the records themselves give."""

import pytest

from roadsentry.domains import get_domain
from roadsentry.evaluation import tally
from roadsentry.evaluation.files import evaluate_files
from roadsentry.evaluation.metrics import score_verdicts
from tests.detection.samples import read, sample


@pytest.mark.parametrize("exact_scores", [10**6, 100])
def test_a_tally_scores_as_the_records_do(exact_scores, monkeypatch):
    monkeypatch.setattr(tally, "EXACT_SCORES", exact_scores)
    known, domain = sample("can"), get_domain("can")
    records, verdicts = read(known.table), known.outcome.verdicts
    units = domain.splitter.units(records.with_columns(recording=0), domain.options())
    judged = records["label"], verdicts["label"], verdicts["score"].to_numpy()
    plain = score_verdicts(*judged, units, known.detector.classes)
    counted = evaluate_files(known.detector, [known.table])
    assert counted["auc"] == pytest.approx(plain["auc"], abs=1e-4)
    for key in "confusion", "classes", "false_alarm_rate_bound":
        assert counted[key] == plain[key]
    assert counted["intervals"]["recall"] == pytest.approx(plain["intervals"]["recall"])
    assert sum(result["records"] for result in counted["attack_results"]) == plain["attacks"]
