"""The public files, against counts that were taken without these readers."""

import pytest

from roadsentry.domains.can.reader.formats import FORMATS
from roadsentry.reading.sources import find_sources


@pytest.mark.parametrize(
    ("name", "format", "frames", "attacks"),
    [
        ("car-hacking/DoS_dataset.csv", "car-hacking", 5000, 1861),
        ("survival-spark/fuzzy.csv", "car-hacking", 65665, 5812),
        ("daga-volvo/DoS_lowestID_V40_03.can.zip", "daga", 254164, 13860),
        ("crysys/S-1-1-malicious-CONST-msg-mod-0x410-0.4-0.6.log", "candump", 17935, 60),
        ("road-masquerade/max_speedometer_attack_2.csv.gz", "road-csv", 132380, 3122),
        ("formats/hcrl_challenge_2020.csv", "hcrl-challenge", 26985, 13546),
        ("formats/ciciov2024_gas.csv", "ciciov2024", 9991, 9991),
        ("formats/hcrl_otids.txt", "otids", 2001, 0),
        ("formats/GVRET_Log.csv", "savvycan", 12974, 0),
        ("formats/leaf_candump_screen_no_timestamps.txt", "candump-screen", 2041, 0),
        ("formats/citroen_c2_vtr.pcap.gz", "socketcan-pcap", 23011, 0),
        ("formats/not_peak_bmw_I3_akku_only.trc", "canhacker", 1149, 0),
        ("formats/think_city_2009_Zebra_Frozenbattery.trc", "trc", 6279, 0),
        ("formats/python-can/issue_1256.asc", "asc", 1457, 0),
        ("formats/GW_ERROR_LOG_142_T001.blf", "blf", 9908, 0),
        ("formats/17BD1DB7_00000006_00000170.MF4", "mf4", 2010, 0),
    ],
)
def test_counts(read_file, real_data, *, name, format, frames, attacks):
    found = read_file(real_data / "can" / name)
    assert (found.format, len(found.frames), found.bad_lines) == (format, frames, [])
    assert (found.frames["label"] != "normal").sum() == attacks


def test_one_capture_in_five_formats(read_file, real_data):
    columns = ["id", "extended", "length", "data"]
    original = read_file(real_data / "can/formats/GVRET_Log.csv").frames
    copies = [read_file(path) for path in (real_data / "can/formats/one-capture").iterdir()]
    assert {copy.format for copy in copies} == {
        "busmaster",
        "crtd",
        "savvycan-generic",
        "microchip",
    }
    for copy in copies:
        assert copy.frames[columns].equals(original[columns])
        assert (
            (copy.frames["time"].diff() - original["time"].diff()).abs().fill_null(0) < 1e-6
        ).all()


def test_flows_and_beacons_are_not_taken_for_frames(real_data):
    sources = find_sources([real_data / "flow", real_data / "v2x"])
    assert sources
    assert not [s.name for s in sources if any(format.recognises(s) for format in FORMATS)]
