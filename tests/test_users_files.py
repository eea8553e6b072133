"""Files as users bring them: each gives the right result, or a refusal that names its cause."""

import bz2
import io
import json
import lzma
import os
import tracemalloc
import zipfile

import pytest

import roadsentry
from roadsentry.domains import open_recordings
from roadsentry.errors import DataError, SettingsError
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.reading import sources
from roadsentry.settings import read_params
from roadsentry.storage.layout import TEMPLATE

TABLES = {
    "can": "time,id,data,label\n" + "{n}.5,0x100,00 11,{label}\n",
    "flow": "packets,size,label\n" + "{n},40,{label}\n",
    "v2x": "sendTime,senderPseudo,posx,posy,spdx,spdy,aclx,acly,hedx,hedy,class\n"
    "{n}.5,7,1,2,3,4,0,0,1,0,{label}\n",
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="file.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def zipped(content, copies):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for copy in range(copies):
            archive.writestr(str(copy), content)
    return packed.getvalue()


@pytest.mark.parametrize("domain", TABLES)
def test_every_domain_reads_labels_alike(domain, save):
    header, row = TABLES[domain].splitlines(keepends=True)
    normal = ["normal", "Normal.", "BENIGN", "Attack-free", "legitimate", "False"]
    labels = [*normal, "caf\u00e9", "cafe\u0301", "NaN", "-", "unlabelled", "normal"]
    rows = "".join(row.format(n=n, label=label) for n, label in enumerate(labels))
    found = roadsentry.inspect(save(header + rows))
    assert (found["domain"], found["unlabelled"]) == (domain, 3)
    assert found["labels"] == {"normal": 7, "caf\u00e9": 2}


@pytest.mark.parametrize("spell", [int, float, str])
def test_a_receivers_log_may_spell_its_numbers_in_any_way(spell, save):
    vectors = {name: [spell(3), spell(4), spell(0)] for name in ("pos", "spd", "acl", "hed")}
    heard = {"type": 3, "sendTime": 10, "sender": 21, "senderPseudo": 1021, "messageID": 5}
    lines = [
        json.dumps({key: spell(value) for key, value in line.items()} | vectors) + "\n"
        for line in ({"type": 2, "rcvTime": 9}, heard)
    ]
    [recording] = open_recordings([save("".join(lines), "traceJSON-21-19-A13-1-7.json")])
    [beacons] = recording.chunks()
    assert beacons.select("problem", "label", "pseudonym", "time", "posy").rows() == [
        (None, "DoS", "1021", 10, 4)
    ]


def test_a_word_does_not_turn_numbers_that_start_late_into_text(flow_table, save, monkeypatch):
    monkeypatch.setattr(sources, "HEAD_BYTES", 4000)
    late = [None] * 1000 + [n % 7 for n in range(499)] + ["oops"]
    _, data = load_data([save(flow_table.assign(late=late).to_csv(index=False))])
    assert data.records["late"].dtype.is_float()
    assert data.records["late"].count() == 499
    assert any("'oops'" in note for note in data.notes)


def test_a_column_named_record_or_in_brackets_is_like_any_other(flow_table, save):
    table = flow_table.rename(columns={"packets": "[n] packets", "ports": "record"})
    plan, data = load_data([save(table.to_csv(index=False))])
    detector = fit_recipe(plan, extract_features(plan, data, "default"), "forest").detector
    assert {"n_packets", "record_"} <= set(detector.profile.names)
    assert score_part(detector, data.records, "test", plan).scores["accuracy"] > 0.9


def test_a_class_cannot_pass_for_bad_lines(flow_table, save):
    with pytest.raises(DataError, match="called unreadable"):
        load_data([save(flow_table.replace("scan", "unreadable").to_csv(index=False))])


def test_empty_lines_under_a_wide_header_take_little_memory(save):
    header = ",".join(f"c{n}" for n in range(1999)) + ",label\n"
    row = "1," * 1999 + "normal\n"
    [recording] = open_recordings([save(header + row + "\n" * 100_000 + row)])
    tracemalloc.start()
    lines = [line for chunk in recording.chunks() for line in chunk["line"]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == [2, 100_003]
    assert peak < 200e6


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_PACKED_FILES", 20), ("MAX_UNPACKED_BYTES", 2e4)]
)
def test_limits_count_all_the_archives_within_one(limit, value, save, monkeypatch):
    monkeypatch.setattr(sources, limit, int(value))
    with pytest.raises(DataError, match=r"outer\.zip unpacks to over"):
        roadsentry.inspect(save(zipped(zipped("x" * 1000, 5), 5), "outer.zip"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lzma.compress(b"a,b\n1,2\n"), "Unpack it first"),
        (bz2.compress(b"a,b\n1,2\n"), "Unpack it first"),
        (b"\xd4\xc3\xb2\xa1\2\0\4\0", "cut short or damaged"),
        (b'[\n {\n  "type": 3\n }\n]\n', "JSON array"),
        (b"a,label\n1,normal\n2,normal\0\n", "line 3 has a NUL"),
        (b"a\n1\n2\n", "two columns or more"),
        (b"a," * 2000 + b"label\n", "more columns than the limit of 2,000"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(content, cause, save):
    with pytest.raises(DataError, match=cause):
        roadsentry.inspect(save(content))


def test_a_workbook_is_not_taken_for_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "flows.xlsx", "w") as workbook:
        workbook.writestr("[Content_Types].xml", "<Types/>")
    with pytest.raises(DataError, match="Save its sheet as CSV"):
        roadsentry.inspect(tmp_path / "flows.xlsx")


def test_a_file_that_gave_labels_is_not_reported_as_passed_over(save, tmp_path):
    save("(1.5) can0 0D0#0011\n", "fuzzing.log")
    save('{"fuzzing": {"injection_interval": [0, 1]}}', "capture_metadata.json")
    found = roadsentry.inspect(tmp_path)
    assert (found["labels"], found["warnings"]) == ({"fuzzing": 1}, [])


def test_a_name_that_is_not_text_is_refused(save):
    try:
        path = save("a,label\n1,normal\n", os.fsdecode(b"caf\xe9.csv"))
    except (OSError, UnicodeError):
        pytest.skip("this file system has no such names")
    with pytest.raises(DataError, match=r"caf\?\.csv is not UTF-8"):
        roadsentry.inspect(path)


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("seed: 0", "2020-13-45", "not valid YAML"),
        ("seed: 0", "9" * 20, "seed: Input should be less"),
        ("most_rows: 400000", "400.000", "most_rows: write a whole number"),
        ("miss_cost: 2.0", ".inf", "miss_cost: Input should be a finite"),
    ],
)
def test_a_mistyped_setting_is_refused(setting, value, cause, save):
    text = (TEMPLATE / "params.yaml").read_text()
    with pytest.raises(SettingsError, match=cause):
        read_params(save(text.replace(setting, f"{setting.split()[0]} {value}", 1), "params.yaml"))
