from dataclasses import replace

import pytest

from roadsentry.detection.incidents import Incident
from roadsentry.detection.summary import Summary
from roadsentry.reports import write_timeline
from tests.reports.examples import MARKUP, cells, overflows, words

REASON = "0x316 arrives every 1.0 ms; normally 10.0 ms"
FLOOD = Incident("drive.log", "closed", "DoS", 0.98, REASON, ["0x316"], 10, 10, 12, 2000, 501, 2900)
SILENCE = Incident("drive.log", "closed", "suspension", 1, "It is silent", ["0x2A0"], 20, 21, 24)


@pytest.fixture
def show(tmp_path, visit):
    def write_and_open(incidents, about=None, width=1280, **summary):
        write_timeline(tmp_path / "out.html", about or {}, incidents, Summary(**summary))
        return visit(tmp_path / "out.html", width)

    return write_and_open


def test_incidents_are_drawn_to_scale_and_explained(show):
    page = show([SILENCE, FLOOD], {"simulated": True}, records=9000, warnings=["Another vehicle?"])
    flood, silence = (span.bounding_box() for span in page.locator("svg g:has(> title)").all())
    assert page.locator("svg title").all_text_contents() == [REASON, "It is silent"]
    assert silence["width"] == pytest.approx(2 * flood["width"], abs=2)
    assert silence["x"] - flood["x"] == pytest.approx(5 * flood["width"], abs=5)
    assert cells(page, "incidents") == [
        ["10.000 s", "2 s", "DoS", "98.0%", "2,000 501 to 2,900", "0x316", REASON],
        ["20.000 s", "4 s", "suspension", "100%", "0", "0x2A0", "It is silent"],
    ]
    assert words(page, ".notice") == ["Warning: Another vehicle?"]
    assert "trained on simulated traffic" in words(page, "header")[0]


def test_each_recording_has_its_own_clock(show):
    dated = replace(FLOOD, source="dated.log", start=1.7e9, end=1.7e9)
    untimed = replace(FLOOD, source="untimed.csv", start=None, opened=None, end=None)
    page = show([dated, untimed])
    starts = [row[0] for row in cells(page, "incidents")]
    assert starts == ["dated.log", "2023-11-14 22:13:20.000 UTC", "untimed.csv", "record 501"]
    labels = page.locator("svg text").all_text_contents()
    assert {"Seconds after 2023-11-14 22:13:20.000 UTC", "Record"} < set(labels)
    assert overflows(page) == []


def test_an_instant_is_wide_enough_to_see(show):
    page = show([replace(FLOOD, end=10), replace(SILENCE, end=9000)])
    assert page.locator("svg g:has(> title)").first.bounding_box()["width"] > 2


def test_no_incidents(show):
    assert words(show([]), ".card")[0] == "Incidents 0 No incident was raised."


def test_a_flood_of_incidents_makes_a_small_page(show, tmp_path):
    page = show([replace(FLOOD, start=n, end=n + 0.1, records=n) for n in range(20_000)])
    assert "These are the 500 largest of 20,000" in words(page, "main")[0]
    assert (tmp_path / "out.html").stat().st_size < 600_000


def test_text_of_users_stays_text(show):
    texts = {"source": MARKUP, "label": MARKUP, "reason": MARKUP, "subjects": [MARKUP]}
    incident = replace(FLOOD, details={MARKUP: MARKUP}, **texts)
    page = show([incident], {"dataset": MARKUP}, width=375, problems=[MARKUP], warnings=[MARKUP])
    assert page.locator("script, img").count() == 0
    assert words(page, "figcaption, li") == [MARKUP, MARKUP]
    assert overflows(page) == []
