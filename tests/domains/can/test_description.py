import json

import numpy as np
import polars as pl
import pytest

import roadsentry
from roadsentry.cli import app
from tests.browser import browser, visit
from tests.detection.samples import DOMAINS, sample
from tests.domains.can import bench

__all__ = ["browser", "visit"]  # Pytest finds fixtures among a module's names.


def test_each_id_has_what_was_learned_and_what_may_pass(small_profile):
    facts = roadsentry.describe(bench.checks_alone(small_profile))
    ids = {described["id"]: described for described in facts["ids"]}
    request, switch = ids["0x100"], ids["0x130"]
    assert request["period"] == pytest.approx(0.01) and request["counter"] == "byte 7 (mask 0F)"
    assert request["signals"][0]["range"] == pytest.approx([700, 3300], abs=30)
    assert request["signals"][0]["partner"].endswith("of 0x110")
    assert {"counter", "disagreement", "silence"} <= set(request["checks"])
    assert not request["unprotected"] and "counter" not in switch["checks"]
    assert "a gradual forgery of a signal without a partner" in ids["0x120"]["unprotected"]
    assert facts["seen"]["seconds"] == pytest.approx(100, abs=1)


def test_more_driving_helps_while_new_things_still_come():
    steady = bench.frames(np.arange(0, 60, 0.01), "100", [f"{i % 256:02X}" for i in range(6000)])
    late = bench.frames(np.arange(55, 60, 0.1), "200", [f"{i % 2:02X}" for i in range(50)])
    settled, growing = (
        roadsentry.describe(bench.checks_alone(bench.learn(bench.joined(*pieces))))
        for pieces in ([steady], [steady, late])
    )
    assert not settled["more_data_would_help"] and growing["more_data_would_help"]
    assert pl.DataFrame(growing["learning_curve"])["bits"].to_list() == [8] * 9 + [9]


@pytest.mark.parametrize("name", DOMAINS)
def test_text_json_and_page_agree(name, tmp_path, capsys, visit):
    bundle = str(sample(name).bundle)
    app(["describe", bundle, "--json"], standalone_mode=False)
    facts = json.loads(capsys.readouterr().out)
    app(["describe", bundle, "--report", str(tmp_path / "out.html")], standalone_mode=False)
    page = visit(tmp_path / "out.html", 375)
    for text in capsys.readouterr().out, page.inner_text("body"):
        assert facts["model"]["hash"] in text and facts["classes"][1] in text
    assert not page.evaluate("document.documentElement.scrollWidth > innerWidth")
