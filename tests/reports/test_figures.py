import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.reports import axes, recipe_figures, wording
from tests.reports.examples import MARKUP, overflows, result

SVG = "{http://www.w3.org/2000/svg}"
shares = st.integers(0, 10**9).map(lambda count: count / 10**9)


def test_figures_are_files_of_their_own(tmp_path, visit):
    history = {"../loss": [1.0, math.nan, 0.5], "recall by depth": [0.7]}
    classes = ["normal", MARKUP, "bell\x07"]
    figures = recipe_figures(result(classes=classes, missed=3, simulated=True, history=history))
    assert {"confusion-matrix", "roc-curve", "threshold-trade-off", "training-loss"} < set(figures)
    for name, figure in figures.items():
        assert re.fullmatch("[a-z0-9-]+", name)
        texts = list(ElementTree.fromstring(figure).itertext())
        assert "boosted on car (simulated traffic)" in texts
    (tmp_path / "figure.svg").write_text(figures["confusion-matrix"], encoding="utf-8")
    page = visit(tmp_path / "figure.svg")
    assert {MARKUP, "3.0% of bell\ufffd was called normal"} < set(
        page.locator("title").all_text_contents()
    )
    assert overflows(page) == []


def test_the_threshold_in_use_lies_on_its_curve():
    figure = ElementTree.fromstring(recipe_figures(result(missed=9, alarms=5))["roc-curve"])
    dot = [float(figure.find(f".//{SVG}circle").get(name)) for name in ("cx", "cy")]
    points = figure.find(f".//{SVG}polyline").get("points").split()
    assert min(math.dist(dot, [*map(float, point.split(","))]) for point in points) < 1


@pytest.mark.parametrize("axis", [axes.linear, axes.logarithmic])
@given(values=st.lists(shares, min_size=1))
def test_an_axis_holds_its_values_in_order(axis, values):
    made = axis("", values)
    places = list(map(made.between(0, 100), sorted(values)))
    assert places == sorted(places) and places[0] > -0.01 and places[-1] < 100.01
    assert 2 <= len(set(made.ticks.values())) == len(made.ticks) <= 8
    assert all(0 <= tick <= 1 for tick in made.ticks)


@given(shares)
def test_rounding_hides_no_error(share):
    assert (float(wording.percent(share)[:-1]) in (0, 100)) == (share in (0, 1))
    assert (wording.score(share) == "1.0000") == (share == 1)


@given(shares.filter(bool))
def test_a_printed_bound_is_still_a_bound(bound):
    printed = float(wording.percent(wording.rounded_up(bound))[:-1]) / 100
    assert bound * (1 - 1e-9) <= printed <= bound * 1.1
