import re

import pytest

from roadsentry.reports.comparison import write_report
from tests.reports.examples import (
    MARKUP,
    cells,
    chart,
    check,
    crowded,
    decision,
    draw_all,
    facts,
    overflows,
    registered,
    result,
    section,
    tooltip,
    words,
)


@pytest.fixture
def show(tmp_path, visit):
    def write_and_open(*datasets, width=1280):
        write_report(tmp_path / "index.html", list(datasets))
        page = visit(tmp_path / "index.html", width)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        return page

    return write_and_open


def test_it_leads_with_what_an_operator_feels(show):
    page = show(section(result(missed=4), result("forest", missed=9, alarms=2)))
    missed, alarms, incidents, delay = words(page, ".headline .card")
    assert "4 of 200 attack frames 2.0%" in missed
    # With none seen, the 95% bounds are 3.0 in the sample: of 360 units, and in one hour.
    assert "0 of 3,600 normal frames That supports a rate under 0.83%" in alarms
    assert re.search("0 in 1 clean hour .* under 3 an hour", incidents)
    assert "7 s median" in delay and "1 of 1 attack episode" in delay  # at its eighth frame
    assert cells(page, "classes")[2][:4] == ["replay", "100", "96.0%", "96.0%"]
    assert [row[:3] for row in cells(page, "scores")] == [
        ["boosted champion", "4 of 200", "0 under 0.83%"],
        ["forest", "9 of 200", "2 under 0.89%"],
    ]
    assert cells(page, "recalls")[2] == ["replay", "96.0%", "91.0%"]
    assert page.locator(".caveat, table.unseen").count() == 0


def test_every_recipe_has_its_charts(show):
    titles = words(show(section(result(missed=4), result("forest"))), "figcaption")
    for title in "Confusion matrix", "Threshold trade-off", "Training: loss", "Feature scores":
        assert titles.count(title) == 2
    assert {"ROC curve", "Precision and recall", "Macro F1, by fold"} < set(titles)


def test_a_chart_is_drawn_when_it_comes_into_view(tmp_path, visit):
    write_report(tmp_path / "index.html", [section(result(), result("forest"))])
    folded = visit(tmp_path / "index.html").locator("details.recipe").last
    assert folded.locator(".main-svg").count() == 0
    folded.locator("summary").click()
    folded.locator(".heatmap-label").first.wait_for()


def test_it_says_why_the_champion_is_the_champion(show):
    good, worse = result(missed=1), result("forest", missed=2)
    page = show(
        section(good, worse),
        section(worse, good),
        section(good, worse, champion=None),
        section(
            good, worse, champion=registered(worse), decisions=[decision(good, False, "a tie")]
        ),
        section(good, worse, champion=registered(worse), decisions=[decision(good, True, "a win")]),
        section(good, champion=registered(result("retired", missed=7), version=1)),
    )
    won, tied, none, kept, moved, earlier = words(page, ".verdict")
    assert won.startswith("The champion is boosted, version 3. It made the least costly errors")
    assert "forest, version 3. It was chosen over boosted" in tied
    assert "no champion yet" in none
    assert "The champion is forest" in kept and "kept the champion against it: a tie." in kept
    assert "the alias was moved since" in moved
    assert "retired, version 1, from an earlier run" in earlier
    assert "not in service. When the champion was tested, it passed 7" in words(page, "#set-6")[0]
    missed = [row[2] for row in cells(page, "overview")]
    assert missed == [f"{count} of 200" for count in (1, 2, 1, 2, 2, 1)]


def test_simulated_and_injected_figures_say_so(show):
    page = show(section(result(), facts=facts(simulated=True, injected=True)))
    places = words(page, "figcaption, .bar")
    assert len(places) > 10
    assert all("simulated traffic, injected attacks" in place for place in places)


def test_a_recipe_keeps_its_colour_across_data_sets(show):
    page = show(section(result(), result("forest")), section(result("forest")))
    rows = draw_all(page).locator(".scatterlayer .trace:has(.point)")
    colours = rows.evaluate_all("""rows => rows.map(row => [
        String(row.__data__[0].trace.hovertext).split(':')[0],
        row.querySelector('.point').style.fill
    ])""")
    pairs = set(map(tuple, colours))
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) == 2


def test_attacks_left_out_and_notes(show):
    unseen = {"replay": {"recall": 0.25, "unknown_rate": 0.2, "false_alarm_rate": 0.01}}
    first = result(unseen_attacks=unseen, notes=["Folds were capped.", "Trees were capped."])
    page = show(section(first, result("forest", notes=["Folds were capped."])))
    assert cells(page, "unseen") == [
        ["replay", "25.0% 20.0% unknown 1.0% false alarms", "\N{EN DASH}"]
    ]
    assert words(page, "li") == ["Every recipe: Folds were capped.", "boosted: Trees were capped."]


def test_undefined_figures_and_empty_curves(show):
    bare = result(classes=["normal"], folds=[], history={"loss": []})
    bare["feature_scores"]["scores"] = {}
    bare["test"] |= {"clean_hours": None, "false_incidents_per_hour_bound": None}
    page = show(section(bare))
    assert "The test part holds no attack." in words(page, ".card")[0]
    assert not re.search(r"\b(None|nan|NaN|inf|Infinity)\b", draw_all(page).inner_html("main"))
    assert "ROC curve" not in words(page, "figcaption")


def test_it_says_how_each_threshold_was_set(show):
    results = [result(name) for name in "abc"]
    for trained, budget in zip(results, [None, 0.01, "0.1/h"], strict=True):
        trained["settings"]["threshold"]["false_alarms"] = budget
    cheapest, share, hourly = words(show(section(*results)), ".recipe > p")
    assert "a missed attack worth 2" in cheapest
    assert "budget of 1.0%" in share and "budget of 0.1/h" in hourly


def test_no_data_sets(show):
    assert "Nothing is trained yet" in words(show(), "main")[0]


def test_text_of_users_stays_text(show):
    classes = ["normal", MARKUP, "items"]
    scores = {"measure": MARKUP, "scores": {MARKUP: 1.0}}
    marked_up = result(MARKUP, classes, 1, notes=[MARKUP], feature_scores=scores)
    marked_up["unseen_attacks"] = {MARKUP: {"recall": 1.0}}
    checks = [check(recording=MARKUP, check=MARKUP, failures=1, values=[MARKUP])]
    data = facts(classes, MARKUP, checks=checks, notes=[MARKUP])
    dataset = section(
        marked_up, name=MARKUP, facts=data, decisions=[decision(marked_up, True, MARKUP)]
    )
    page = draw_all(show(dataset, dataset))
    assert page.locator("img, svg a, main script:not([type='application/json'])").count() == 0
    assert page.title() == "Detector report · Roadsentry"
    assert words(page, "h2")[0] == cells(page, "classes")[1][0] == MARKUP
    assert tooltip(chart(page, "Feature scores").locator(".point")) == f"{MARKUP}: 1"


@pytest.mark.parametrize("width", [375, 1280])
def test_a_crowded_report_fits_the_window(show, width):
    page = draw_all(show(crowded(), width=width))
    assert len(cells(page, "recalls")) == 21
    assert overflows(page) == []


def test_a_failure_leaves_the_earlier_report(tmp_path):
    path = tmp_path / "index.html"
    path.write_text("earlier")
    with pytest.raises(TypeError):
        write_report(path, [section(result(bytes="many"))])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
