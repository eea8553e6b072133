import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.detection.incidents import Incident
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.watch import Watch
from roadsentry.domains import open_recordings
from roadsentry.domains.can import simulation
from roadsentry.errors import SettingsError
from tests.detection.samples import DOMAINS, detect, gist, sample


def fed(detector, chunks, **options):
    alerts = []
    watch = Watch(detector, "source", alerts.append, WatchOptions(**options))
    verdicts = pl.concat(map(watch.feed, chunks))
    return verdicts, alerts, watch


@pytest.mark.parametrize("domain", DOMAINS)
@settings(max_examples=8)
@given(sizes=st.lists(st.sampled_from([0, 1, 2, 7, 60, 900]), min_size=10, max_size=40))
def test_any_chunks_give_the_verdicts_and_incidents_of_the_file(domain, sizes):
    known = sample(domain)
    starts = [0, *pl.Series(sizes).cum_sum()]
    chunks = map(known.records.slice, starts, [*sizes, None])
    verdicts, alerts, watch = fed(known.detector, chunks)
    summary = watch.finish()
    assert_frame_equal(verdicts, known.outcome.verdicts, check_exact=True)
    closed = [alert for alert in alerts if alert.status == "closed"]
    assert gist(closed) == gist(known.outcome.incidents)
    alerts = [alert for alert in alerts if not alert.is_repeated]
    assert len(alerts) == 2 * len(closed) == 2 * summary.incidents
    assert summary.flagged == summary.labels.total() == (verdicts["label"] != "normal").sum()


def test_an_unreadable_record_keeps_its_place():
    known = sample("flow")
    problem = pl.when(pl.int_range(pl.len()) == 3).then(pl.lit("torn"))
    verdicts, _, watch = fed(known.detector, [known.records.with_columns(problem=problem)])
    assert verdicts.row(3) == (4, "unreadable", None)
    assert_frame_equal(verdicts[4:], known.outcome.verdicts[4:])
    assert (watch.summary.unreadable, watch.summary.problems) == (1, ["source, line 5: torn"])


def test_quiet_closes_an_incident():
    known = sample("can")
    middle = min(incident.first_record for incident in known.outcome.incidents) + 100
    _, alerts, watch = fed(known.detector, [known.records[:middle]])
    watch.rest(0.5)
    assert [alert.status for alert in alerts] == ["open"]
    watch.rest(5)
    assert [alert.status for alert in alerts] == ["open", "closed"]


def test_a_silent_id_opens_at_one_time_however_the_frames_arrive():
    records = simulation.drive(15, np.random.default_rng(9), start=0)
    records = records.filter((pl.col("id") != 0x316) | ~pl.col("time").is_between(2, 12))
    openings = set()
    for size in 7, len(records):
        _, alerts, _ = fed(sample("can").detector, records.iter_slices(size))
        (opening,) = [a for a in alerts if a.status == "open" and "silence" in a.checks]
        openings.add((opening.opened, opening.label, opening.subjects[0]))
    assert openings == {(opening.opened, "suspension", "0x316")}
    assert opening.opened == pytest.approx(7, abs=0.15)


def test_muted_subjects_are_counted_and_raise_nothing():
    known = sample("can")
    ids = known.records.filter(known.outcome.verdicts["label"] != "normal")["id"].unique()
    verdicts, alerts, watch = fed(known.detector, [known.records], mute=ids.to_list())
    assert alerts == [] and watch.finish().muted == known.outcome.summary.flagged
    assert_frame_equal(verdicts, known.outcome.verdicts)
    _, alerts, watch = fed(known.detector, [known.records], mute=["0x0000"])
    assert watch.summary.muted
    assert not any("0x000" in alert.subjects for alert in alerts)


def test_a_dbc_file_names_the_message(tmp_path):
    known, dbc = sample("can"), tmp_path / "car.dbc"
    dbc.write_text('VERSION ""\nBU_: ECU\nBO_ 0 Jammer: 8 ECU\n')
    incidents = detect(known.detector, open_recordings([known.file]), dbc=dbc).incidents
    assert "0x000 (Jammer)" in min(incidents, key=lambda incident: incident.start).reason
    with pytest.raises(SettingsError, match="Leave out --dbc"):
        detect(sample("flow").detector, open_recordings([sample("flow").file]), dbc=dbc)


def test_verdicts_are_numbered_as_the_file_lists_its_records(tmp_path):
    known = sample("v2x")
    table = pl.read_csv(known.file, infer_schema=False).with_row_index("row")
    listed = table.sort("sender", maintain_order=True)
    listed.drop("row").write_csv(tmp_path / "listed.csv")
    verdicts = detect(known.detector, open_recordings([tmp_path / "listed.csv"])).verdicts
    # Beacons of one instant may change places, and with them a few verdicts.
    assert (verdicts["label"] == known.outcome.verdicts["label"][listed["row"]]).mean() > 0.99


def test_eve_has_only_suricatas_keys():
    incident = Incident("log", "open", "DoS", 0.95, "why", ["192.0.2.1"], 1.5e9, 1.5e9, None, 3)
    event = incident.as_eve()
    assert event.pop("timestamp") == "2017-07-14T02:40:00.000000+0000"
    alert = event.pop("alert")
    assert event == {"event_type": "alert", "src_ip": "192.0.2.1"}
    metadata = alert.pop("metadata")
    assert set(alert) == {
        "action", "gid", "signature_id", "rev", "signature", "category", "severity",
    }  # fmt: skip
    assert (metadata["reason"], metadata["records"], "end" in metadata) == (["why"], ["3"], False)


def test_eve_dates_an_incident_without_a_date_now():
    event = Incident("log", "open", "DoS", 0.5, "", ["0x316"], 12.5, 12.5, 13).as_eve()
    assert re.fullmatch(rf"{datetime.now().year}-.*\+0000", event["timestamp"])
    assert "src_ip" not in event
