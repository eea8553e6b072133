import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plotly.graph_objects import Figure

from roadsentry.reports import axes, charts, figures, wording
from roadsentry.reports.figures import recipe_page
from roadsentry.reports.page import render_page
from tests.reports.examples import MARKUP, chart, draw_all, overflows, result, tooltip, words

shares = st.integers(0, 10**9).map(lambda count: count / 10**9)


@pytest.fixture
def show(tmp_path, visit):
    def write_and_open(page, width=1280):
        (tmp_path / "figures.html").write_text(page, encoding="utf-8")
        return draw_all(visit(tmp_path / "figures.html", width))

    return write_and_open


def page_of(*drawn):
    return render_page("figures.html", title="Charts", caveat="", charts=drawn)


def texts(page, title, selector="text"):
    return chart(page, title).locator(selector).all_text_contents()


def tooltips(page, title, selector=".point"):
    return [tooltip(shape) for shape in chart(page, title).locator(selector).all()]


def test_a_recipe_has_a_page_of_its_own(show):
    history = {"../loss": [1.0, math.nan, 0.5], "recall by depth": [0.7]}
    classes = ["normal", MARKUP, "bell\x07"]
    page = show(recipe_page(result(classes=classes, missed=3, simulated=True, history=history)))
    assert words(page, "h1") == ["boosted on car"]
    captions = words(page, "figcaption")
    for title in "Confusion matrix", "ROC curve", "Threshold trade-off", "Training: ../loss":
        assert f"{title} simulated traffic" in captions
    assert all(caption.endswith("simulated traffic") for caption in captions)
    assert tooltips(page, "Confusion matrix", ".heatmap-label:has-text('0'), :text-is('3')") == [
        "100% of normal was called normal",
        f"100% of {MARKUP} was called {MARKUP}",
        "3.0% of bell\ufffd was called normal",
    ]
    assert overflows(page) == []


def test_the_page_runs_under_its_own_policy_in_a_frame_like_mlflows(browser):
    page = browser.new_page()
    page.set_content("<iframe sandbox='allow-scripts' width=1000 height=600></iframe>")
    page.locator("iframe").evaluate(
        "(frame, html) => frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'}))",
        recipe_page(result()),
    )
    page.frame_locator("iframe").locator(".heatmap-label", has_text="3,600").wait_for()
    page.close()


@pytest.mark.parametrize("name", ["$x$", r"$\nonsense$", "<script>", "<b>%{x}", "攻撃", "a%20&lt;"])
def test_a_name_is_drawn_as_it_is_written(name, show):
    page = show(recipe_page(result(name, ["normal", name], missed=3)))
    for title in "Confusion matrix", "ROC curve", "Macro F1, by fold":
        assert name in texts(page, title)
    assert tooltips(page, "Confusion matrix", ":text-is('3')") == [
        f"3.0% of {name} was called normal"
    ]


def test_bars_and_dots_tell_their_values(show):
    page = show(recipe_page(result()))
    assert tooltips(page, "Feature scores") == ["gap: 0.7", "jump: 0.3"]
    assert {"DoS: 100", "DoS: 3,600"} < set(tooltips(page, "Class balance before and after"))
    assert tooltips(page, "Macro F1, by fold") == ["boosted: 0.9000"] * 5


def test_the_threshold_in_use_lies_on_its_curve(show):
    roc = chart(show(recipe_page(result(missed=9, alarms=5))), "ROC curve").locator(".scatterlayer")
    middle = roc.locator(".point").evaluate(
        "dot => { const {e, f} = dot.transform.baseVal[0].matrix; return {x: e, y: f} }"
    )
    assert roc.locator(".js-line").evaluate("(path, at) => path.isPointInStroke(at)", middle)


def test_plotly_knows_every_property_of_every_kind_of_chart():
    coloured = [(result(missed=3), charts.PALETTE[0])]
    for drawn in (
        *figures.details(*coloured[0]),
        *figures.intervals(coloured),
        charts.correlations("Correlations", [[1.0, -0.5], [-0.5, 1.0]]),
    ):
        Figure(drawn.traces, drawn.layout)


def test_drawing_loads_no_heavy_library():
    script = """
import sys
from roadsentry.reports import charts, figures, page
assert "plotly" not in sys.modules
page.render_page("figures.html", title="", caveat="", charts=[charts.correlations("", [[1.0]])])
assert not {"matplotlib", "pandas", "plotly.graph_objs._figure"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("make_axis", [axes.linear, axes.logarithmic])
@settings(deadline=None)
@given(values=st.lists(shares, min_size=1))
def test_an_axis_holds_its_values(make_axis, values):
    axis = make_axis("", values)
    assert 0 <= axis.low <= min(values) + 1e-12 and max(values) - 1e-12 <= axis.high <= 1


@given(st.lists(shares, min_size=1))
def test_a_logarithmic_axis_has_a_few_distinct_ticks(values):
    labels = axes.logarithmic("", values).options["ticktext"]
    assert 2 <= len(set(labels)) == len(labels) <= 8


def test_a_linear_axis_has_a_few_distinct_ticks_and_none_past_a_perfect_score(show):
    cases = [[0], [1], [0, 1], [0.99995, 1], [0.9993, 1], [0.91, 0.97], [0.123456, 0.123457]]
    drawn = [
        charts.dots(str(values), [charts.Dots("a", "red", values)], axes.linear("", values), str)
        for values in cases
    ]
    page = show(page_of(*drawn), width=375)
    for values in cases:
        ticks = list(map(float, texts(page, values, ".xtick")))
        assert 2 <= len(set(ticks)) == len(ticks) <= 8, values
        assert min(ticks) >= 0 and max(ticks) <= 1


@given(shares)
def test_rounding_hides_no_error(share):
    assert (float(wording.percent(share)[:-1]) in (0, 100)) == (share in (0, 1))
    assert (wording.score(share) == "1.0000") == (share == 1)


@given(shares.filter(bool))
def test_a_printed_bound_is_still_a_bound(bound):
    printed = float(wording.percent(wording.rounded_up(bound))[:-1]) / 100
    assert bound * (1 - 1e-9) <= printed <= bound * 1.1
