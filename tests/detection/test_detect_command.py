import json
import signal
import subprocess
from subprocess import PIPE

import numpy as np
import polars as pl
import pytest

from roadsentry.cli.detecting import detect
from roadsentry.detection.bundle import save_bundle
from roadsentry.domains.flow.editions import TON_IOT
from roadsentry.errors import RoadsentryError
from roadsentry.pipeline.training import train_detector
from tests.detection.samples import ROADSENTRY, sample, until


def test_standard_input_gives_the_verdicts_of_the_file(tmp_path, capsys):
    known = sample("can")
    detect(str(known.bundle), [known.file], verdicts=tmp_path / "file.csv")
    from_file = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    command = [*ROADSENTRY, "detect", known.bundle, "-", "--verdicts", tmp_path / "pipe.csv"]
    piped = subprocess.run(command, input=known.file.read_bytes(), capture_output=True, check=True)
    assert (tmp_path / "pipe.csv").read_bytes() == (tmp_path / "file.csv").read_bytes()
    lines = [
        json.loads(line) | dict.fromkeys(("source", "file"), str(known.file))
        for line in piped.stdout.splitlines()
    ]
    assert [line for line in lines if line["status"] == "closed"] == from_file
    assert len(lines) == 2 * len(from_file)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_in_a_true_summary(tmp_path, number):
    known, verdicts = sample("flow"), tmp_path / "verdicts.csv"
    command = [*ROADSENTRY, "detect", known.bundle, "-", "--eve", "--verdicts", verdicts]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        try:
            process.stdin.write(known.file.read_bytes() + b"80,12")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["event_type"] == "alert"
            until(lambda: verdicts.read_bytes().count(b"\n") == len(known.records) + 1)
            process.send_signal(number)
            assert process.wait(30) == 128 + number
        finally:
            process.kill()
        last = process.stderr.read().decode().splitlines()[-1]
        assert len(process.stdout.readlines()) + 1 == known.outcome.summary.incidents
    summary = known.outcome.summary
    assert last == (
        f"{summary.records + 1:,} records read, 1 unreadable, {summary.flagged:,} flagged; "
        f"incidents: {summary.incidents}"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda file: {}, "one kind of source"),
        (lambda file: {"sources": [file], "can": ["virtual:x"]}, "one kind of source"),
        (lambda file: {"sources": [file, file], "follow": True}, "watched alone"),
        (lambda file: {"sources": [file.parent], "follow": True}, "is not a file"),
        (lambda file: {"sources": [file], "verdicts": file}, "one of the inputs"),
        (lambda file: {"sources": [file], "eve": True, "json": True}, "Give one of them"),
        (lambda file: {"can": ["virtual:x"]}, "this model is for flows"),
    ],
)
def test_options_that_do_not_fit_are_explained(options, cause):
    with pytest.raises(RoadsentryError, match=cause):
        detect(str(sample("flow").bundle), **options(sample("flow").file))


def test_a_model_of_ton_iot_scores_zeeks_logs(tmp_path, capsys):
    scans = np.arange(600) % 3 == 0
    size = np.where(scans, 0, 200 + np.arange(600))
    filled = {
        "proto": "tcp",
        "conn_state": np.where(scans, "REJ", "SF"),
        "duration": np.arange(600) / 1e4,
        "src_bytes": size,
        "type": np.where(scans, "scanning", "normal"),
    }
    blank = dict.fromkeys(TON_IOT.numbers, 0) | dict.fromkeys(TON_IOT.texts, "-")
    pl.DataFrame(blank | filled).write_csv(tmp_path / "ton.csv")
    detector = train_detector([tmp_path / "ton.csv"], options={"zeek_columns": True})
    save_bundle(detector, tmp_path / "bundle")

    counts = "resp_bytes", "missed_bytes", "orig_pkts", "orig_ip_bytes", "resp_pkts"
    usual = {"ts": 1.7e9, "id.orig_h": "192.0.2.1", "id.resp_p": 0, "proto": "tcp", "service": "-"}
    usual |= dict.fromkeys([*counts, "resp_ip_bytes"], 0) | {"duration": 0.03}
    rows = [
        usual | {"conn_state": "SF", "orig_bytes": 500},
        usual | {"conn_state": "REJ", "orig_bytes": "-", "id.orig_h": "192.0.2.66"},
    ]
    lines = [
        ["#separator \\x09"],
        ["#fields", *rows[0]],
        *(row.values() for row in rows),
        ["#close"],
    ]
    texts = (
        "".join("\t".join(map(str, line)) + "\n" for line in lines),
        "".join(json.dumps({k: v for k, v in row.items() if v != "-"}) + "\n" for row in rows),
    )
    for text in texts:
        (tmp_path / "conn.log").write_text(text)
        detect(str(tmp_path / "bundle"), [tmp_path / "conn.log"], eve=True)
        (event,) = map(json.loads, capsys.readouterr().out.splitlines())
        assert (event["src_ip"], event["timestamp"][:10]) == ("192.0.2.66", "2023-11-14")
