"""The comparison that `train` and `models` print, for detectors of clean traffic."""

import pandas as pd

from roadsentry.cli import tables
from roadsentry.evaluation.scores import COMPARED


def printed(**scores):
    about = {"name": "net", "version": 1, "aliases": [], "recipe": "novelty", "simulated": False}
    about["from_inject"] = False
    row = dict.fromkeys(COMPARED, 0) | about | {"records": 100, "clean_hours": 0.5} | scores
    with tables.out.capture() as capture:
        tables.show_comparison(pd.DataFrame([row]), as_json=False)
    return " ".join(capture.get().split())


def test_a_clean_vehicle_leads_with_false_incidents_beside_the_attacks_found():
    text = printed(injected=True, attacks=20, false_incidents=2, episodes=9, episodes_found=7)
    assert text.index("1,800 s 2 7 of 9") < text.index("verdicts on single records")


def test_the_attacks_of_test_files_are_not_called_injected():
    scores = {"attacks": 20, "episodes": 2, "episodes_found": 1, "from_test_files": True}
    text = printed(injected=True, recorded_attacks=True, **scores)
    assert "in the test files" in text and "1 of 2" in text
    assert "injected" not in text.lower() and "same drives" not in text
    assert "Injected attacks found" in printed(injected=True, recorded_attacks=False, **scores)


def test_clean_flows_have_no_attacks_to_score():
    text = printed(injected=False, false_alarms=3)
    assert "which has no attacks" in text and "3/100" in text and "attacks found" not in text


def test_no_models_is_said():
    with tables.out.capture() as capture:
        tables.show_comparison(pd.DataFrame(), as_json=False)
    assert "No models yet" in capture.get()
