"""The analyst's page, in a real browser."""

from dataclasses import replace

import numpy as np
import pytest

from roadsentry.cli import app
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain, open_recordings
from roadsentry.reports.incidents import IncidentPage
from tests.detection.samples import detect, sample
from tests.domains.can import bench
from tests.reports.examples import MARKUP, words

DBC = """VERSION ""
BO_ 256 Request: 8 ECU
 SG_ Torque : 7|16@0+ (0.1,0) [0|0] "<b>Nm" ECU
"""


@pytest.fixture(scope="module")
def car():
    return bench.checks_alone(bench.learn(bench.small_car(0, 100)))


@pytest.fixture
def show(tmp_path, visit):
    def detect_and_open(detector, file, width=1280, **options):
        page = IncidentPage(detector)
        outcome = detect(detector, open_recordings([file]), listeners=[page], **options)
        page.write(tmp_path / "out.html", outcome.incidents, outcome.summary)
        return visit(tmp_path / "out.html", width)

    return detect_and_open


def log_of(records, path):
    get_domain("can").injector.write(records.with_columns(label=None), path)
    return path


def plotted(page, number):
    """The traces and shapes that Plotly drew."""
    page.locator("figure.plot .main-svg").nth(number).wait_for()
    chart = page.locator("figure.plot > div").nth(number)
    return chart.evaluate("chart => [chart.data, chart.layout.shapes]")


def is_too_wide(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_a_forged_signal_is_shown_in_its_units_beside_its_partner(car, show, tmp_path):
    (tmp_path / "car.dbc").write_text(DBC)
    attacked = bench.forged(bench.small_car(1, 20), 0x100, 0x7F << 56)
    page = show(car, log_of(attacked, tmp_path / "drive.log"), 375, dbc=tmp_path / "car.dbc")
    captions = words(page, "details[open] figcaption")
    assert captions[0] == "Torque of 0x100 (Request)"
    assert captions[1].startswith("Its partner: bytes 2, 3") and "0x110" in captions[1]
    assert captions[2:] == ["Gaps between the frames of 0x100", "The frames of 0x100 (Request)"]
    (signal, flagged), (band, span) = plotted(page, 0)
    assert band["y0"] == pytest.approx(70, abs=5) and band["y1"] == pytest.approx(330, abs=5)
    assert min(signal["y"]) < band["y1"] < 1638.4 < min(flagged["y"])
    assert span["x1"] == pytest.approx(6, abs=1.1)
    assert "<b>Nm" in page.locator("figure.plot svg text").all_text_contents()
    assert words(page, "tr.flagged mark")[0] == "7F"
    assert not is_too_wide(page)


@pytest.mark.parametrize(
    ("name", "captions"),
    [
        ("flow", {"Sources and destinations", "What made the verdict"}),
        ("v2x", {"The claimed positions", "The beacons"}),
    ],
)
def test_each_domain_shows_its_own_evidence_on_a_phone(name, captions, show):
    page = show(sample(name).detector, sample(name).file, 375)
    assert page.locator("details").count() == len(sample(name).outcome.incidents)
    page.evaluate("document.querySelector('details').open = true")
    assert captions <= set(words(page, "details[open] figcaption"))
    if name == "v2x":
        traces = {trace["name"]: trace for trace in plotted(page, 0)[0]}
        assert len(traces["roads of honest traffic in training"]["x"]) > len(traces["flagged"]["x"])
    assert not is_too_wide(page)


@pytest.mark.slow
def test_a_thousand_incidents_are_drawn_only_when_opened(show, tmp_path):
    starts = 3 + 2.5 * np.arange(1000)
    times = np.arange(0, starts[-1] + 3, 0.02)
    floods = bench.frames((starts[:, None] + np.arange(40) / 1000).ravel(), "555", "00")
    steady = bench.frames(times, "120", "1388000000000000")
    detector = bench.checks_alone(bench.learn(steady.head(2000)))
    page = show(detector, log_of(bench.added(steady, floods), tmp_path / "day.log"))
    assert page.locator("details .tag.bad").count() == 1000
    assert page.locator("figure.plot .main-svg").count() == 0
    assert (tmp_path / "out.html").stat().st_size < 16e6

    last = page.locator("details").last
    page.fill("#filter", last.get_attribute("id"))
    assert page.locator("details:not([hidden])").count() == 1
    last.locator("summary").click()
    last.locator(".main-svg").first.wait_for()
    assert "0x555" in last.locator("tr.flagged").first.inner_text()


def test_a_click_on_the_timeline_opens_its_incident(show):
    page = show(sample("v2x").detector, sample("v2x").file)
    box = page.locator(".timeline .point").first.bounding_box()
    page.mouse.move(box["x"] + 6, box["y"] + 6)
    page.locator(".hovertext").first.wait_for()
    page.mouse.click(box["x"] + 6, box["y"] + 6)
    page.locator("details[open]").wait_for()


def test_text_of_users_stays_text(tmp_path, visit):
    flows = sample("flow")
    texts = dict.fromkeys(("source", "file", "label", "reason"), MARKUP)
    incident = replace(flows.outcome.incidents[0], subjects=[MARKUP], **texts)
    summary = Summary(problems=[MARKUP], warnings=[MARKUP])
    IncidentPage(replace(flows.detector, about={"dataset": MARKUP})).write(
        tmp_path / "out.html", [incident], summary
    )
    page = visit(tmp_path / "out.html", 375)
    page.locator(".timeline .point").wait_for()
    assert page.locator("main img, main a, main script:not([type])").count() == 0
    assert words(page, "figcaption, li") == [MARKUP, MARKUP]


def test_the_command_writes_a_page_that_its_own_policy_lets_run(tmp_path, browser):
    arguments = [sample("can").bundle, sample("can").file, "--report", tmp_path / "out.html"]
    app(["detect", *map(str, arguments)], standalone_mode=False)
    page = browser.new_page()
    page.goto((tmp_path / "out.html").as_uri())
    page.locator(".timeline .point").first.wait_for()
    assert "Found by a detector, bundle" in words(page, "header")[0]


def test_no_incidents_make_a_small_page(car, show, tmp_path):
    page = show(car, log_of(bench.small_car(1, 10), tmp_path / "drive.log"))
    assert words(page, ".card")[0] == "Incidents 0 No incident was raised."
    assert (tmp_path / "out.html").stat().st_size < 20_000
