import pytest

from roadsentry.reports.quality import write_quality_report
from tests.reports.examples import MARKUP, cells, check, facts, overflows, words


@pytest.fixture
def show(tmp_path, visit):
    def write_and_open(quality, name="car", width=1280):
        write_quality_report(tmp_path / "car.html", name, quality)
        return visit(tmp_path / "car.html", width)

    return write_and_open


def test_failed_checks_come_first_with_their_rows(show):
    broken = {"passed": False, "failures": 40, "lines": [7, 9], "values": ["-1", "-2"]}
    checks = [
        check(),
        check(check="Lengths fit"),
        check(check="Lengths fit", recording="simulated_drive.log", **broken),
    ]
    page = show({"checks": checks})
    assert words(page, ".notice")[0].startswith("The data failed 1 of 3 checks")
    assert [row[:2] for row in cells(page, "checks")] == [
        ["failed", "Lengths fit simulated_drive.log: 40 rows, from lines 7, 9. Found: -1; -2"],
        ["passed", "Ids fit in 29 bits"],
    ]
    assert "simulated traffic" in words(page, "header")[0]


def test_it_shows_balance_duplicates_gaps_and_giveaways(show):
    page = show(facts())
    assert cells(page, "balance")[0][2:] == ["300", "33.3%", "200", "none", "none", "100"]
    assert words(page, ".card")[2].startswith("Duplicates 894")
    assert cells(page, "missing") == [["size", "90", "10.0%"]]
    assert words(page, ".notice")[0].startswith("port alone nearly gives the label away: 100%")


def test_text_of_users_stays_text(show):
    checks = [check(recording="caf\udce9.log", passed=False, values=[MARKUP, "x" * 5000])]
    page = show(facts(["normal", MARKUP], MARKUP, checks=checks), MARKUP, width=375)
    assert page.locator("script, img").count() == 0
    assert page.title().startswith(f"Data quality of {MARKUP}")
    assert f"caf\N{REPLACEMENT CHARACTER}.log: Found: {MARKUP}" in cells(page, "checks")[0][1]
    assert overflows(page) == []
