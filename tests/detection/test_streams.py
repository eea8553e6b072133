import gzip
import itertools
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.detection import streams
from roadsentry.detection.running import watch_recordings
from roadsentry.detection.streams import follow, open_stream
from roadsentry.detection.summary import Summary
from roadsentry.domains import open_recordings
from roadsentry.errors import DataError
from tests.detection.samples import DOMAINS, detect, gist, sample, until


def streamed(detector, pieces):
    return detect(detector, open_stream("stream", pieces, Event()))


@pytest.mark.parametrize("domain", DOMAINS)
@settings(max_examples=6)
@given(sizes=st.lists(st.sampled_from([1, 5, 40, 300, 5000, 60_000]), min_size=8, max_size=25))
def test_a_stream_gives_the_verdicts_of_the_file_wherever_it_is_cut(domain, sizes):
    known = sample(domain)
    text = known.file.read_bytes()

    def pieces():
        for start, end in itertools.pairwise([0, *itertools.accumulate(sizes), None]):
            yield text[start:end]
            time.sleep(0.004)  # so that the pieces are not read as one

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "HEAD_SECONDS", 0)
        outcome = streamed(known.detector, pieces())
    assert_frame_equal(outcome.verdicts, known.outcome.verdicts, check_exact=True)
    assert gist(outcome.incidents) == gist(known.outcome.incidents)


def test_a_packed_or_binary_stream_is_read_like_its_file(tmp_path):
    known = sample("flow")
    pl.read_csv(known.file, infer_schema_length=None).write_parquet(tmp_path / "flows.parquet")
    for packed in gzip.compress(known.file.read_bytes()), (tmp_path / "flows.parquet").read_bytes():
        outcome = streamed(known.detector, [packed[:3], packed[3:]])
        assert outcome.verdicts["label"].equals(known.outcome.verdicts["label"])
        assert outcome.incidents[0].source == "stream"


def test_beacons_that_are_listed_by_vehicle_are_read_like_a_file(tmp_path):
    known, listed = sample("v2x"), tmp_path / "listed.csv"
    table = pl.read_csv(known.file, infer_schema=False)
    table.sort("sender", maintain_order=True).write_csv(listed)
    text = listed.read_bytes()
    outcome = streamed(known.detector, [text[:300_000], text[300_000:]])
    assert_frame_equal(outcome.verdicts, detect(known.detector, open_recordings([listed])).verdicts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"", "stream is empty"), (b"hello\n", "no known format"), (b"\0\1\2", "stream is UTF-16")],
)
def test_a_stream_without_records_is_refused(text, cause):
    with pytest.raises(DataError, match=cause):
        open_stream("stream", [text], Event())


def test_an_incident_opens_at_once_and_closes_while_the_source_is_quiet():
    known, pieces, alerts, summary = sample("can"), queue.Queue(), [], Summary()
    rule = replace(known.detector.incident_rule, quiet_seconds=0.3)
    detector = replace(known.detector, incident_rule=rule)
    lines = known.file.read_bytes().splitlines(keepends=True)
    count = min(incident.first_record for incident in known.outcome.incidents) + 100
    pieces.put(b"".join(lines[:count]) + lines[count][:20])
    recordings = open_stream("stream", iter(pieces.get, None), Event())
    with ThreadPoolExecutor() as pool:
        pool.submit(list, watch_recordings(detector, recordings, alerts.append, summary))
        try:
            until(lambda: [alert.status for alert in alerts] == ["open", "closed"])
        finally:
            pieces.put(None)
    assert (summary.records, summary.unreadable, summary.incidents) == (count + 1, 1, 1)


def test_a_growing_file_is_followed_through_rotation_and_truncation(tmp_path):
    known, log, stop, summary = sample("flow"), tmp_path / "flows.csv", Event(), Summary()
    header, *rows = known.file.read_bytes().splitlines(keepends=True)

    def watch():
        recordings = open_stream("log", follow(log, stop), stop)
        chunks = watch_recordings(known.detector, recordings, lambda incident: None, summary)
        return pl.concat(verdicts for *_, verdicts in chunks)

    log.write_bytes(header)
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            with log.open("ab", buffering=0) as file:
                file.write(b"".join(rows[:10]) + rows[10][:30])
                until(lambda: summary.records == 10)
                log.rename(tmp_path / "old.csv")
                file.write(rows[10][30:] + rows[11][:30])
            log.write_bytes(header + b"".join(rows[12:50]))
            until(lambda: summary.records == 50)
            log.write_bytes(header + b"".join(rows[50:55]))
            until(lambda: summary.records == 55)
        finally:
            stop.set()
    verdicts, others = watching.result(), pl.col("record") != 12
    assert verdicts["label"][11] == "unreadable"
    assert_frame_equal(verdicts.filter(others), known.outcome.verdicts[:55].filter(others))
