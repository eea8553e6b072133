import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.reports import axes, wording
from roadsentry.reports.comparison import write_report
from roadsentry.reports.figures import recipe_figures
from tests.reports.examples import MARKUP, overflows, result, section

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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["$x$", r"$\nonsense$", "<script>", "_hidden", "攻撃", "a%20b"])
def test_a_name_is_drawn_as_it_is_written(name):
    figures = recipe_figures(result(name, ["normal", name], missed=3))
    for chart in "confusion-matrix", "roc-curve", "macro-f1-by-fold":
        texts = ElementTree.fromstring(figures[chart]).iter(f"{SVG}text")
        assert name in [text.text for text in texts]
    assert f"3.0% of {name} was called normal" in tooltips(figures["confusion-matrix"])


def tooltips(figure):
    return [title.text for title in ElementTree.fromstring(figure).iter(f"{SVG}title")]


def test_bars_and_dots_tell_their_values():
    figures = recipe_figures(result())
    assert tooltips(figures["feature-scores"]) == ["gap: 0.7", "jump: 0.3"]
    assert {"DoS: 100", "DoS: 3,600"} < set(tooltips(figures["class-balance-before-and-after"]))
    assert tooltips(figures["macro-f1-by-fold"]) == ["boosted: 0.9000"] * 5


def test_the_threshold_in_use_lies_on_its_curve(tmp_path, visit):
    figure = recipe_figures(result(missed=9, alarms=5))["roc-curve"]
    (tmp_path / "figure.svg").write_text(figure, encoding="utf-8")
    curve, dot = visit(tmp_path / "figure.svg").locator("g:has(> title)").all()
    box = dot.evaluate("dot => { const b = dot.getBBox(); return [b.x, b.y, b.width / 2] }")
    middle = {"x": box[0] + box[2], "y": box[1] + box[2]}
    assert curve.locator("path").evaluate("(path, at) => path.isPointInStroke(at)", middle)


def test_figures_neither_follow_nor_change_the_users_settings():
    one = result(missed=3)
    expected = recipe_figures(one)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(2) as threads:
            assert list(threads.map(recipe_figures, [one, one])) == [expected, expected]
        assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_matplotlib_is_loaded_only_to_draw_and_pyplot_never():
    script = """
import sys
from roadsentry.reports import charts
assert "matplotlib" not in sys.modules
charts.correlations("", [[1.0]])
assert not {"matplotlib.pyplot", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_charts_of_a_page_share_no_ids_and_no_style(tmp_path):
    write_report(tmp_path / "index.html", [section(result(missed=4), result("forest"))])
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    ids = re.findall(' id="([^"]+)"', page)
    assert len(ids) == len(set(ids)) and page.count("<style") == 1
    assert set(re.findall(r'(?:url\(|href=")#([\w-]+)', page)) <= set(ids)


@pytest.mark.parametrize("axis", [axes.linear, axes.logarithmic])
@settings(deadline=None)
@given(values=st.lists(shares, min_size=1))
def test_an_axis_holds_its_values(axis, values):
    ticks = axis("", values).ticks
    assert 0 <= min(ticks) <= min(values) + 1e-12 and max(values) - 1e-12 <= max(ticks) <= 1
    assert 2 <= len(set(ticks.values())) == len(ticks) <= 8


@given(shares)
def test_rounding_hides_no_error(share):
    assert (float(wording.percent(share)[:-1]) in (0, 100)) == (share in (0, 1))
    assert (wording.score(share) == "1.0000") == (share == 1)


@given(shares.filter(bool))
def test_a_printed_bound_is_still_a_bound(bound):
    printed = float(wording.percent(wording.rounded_up(bound))[:-1]) / 100
    assert bound * (1 - 1e-9) <= printed <= bound * 1.1
