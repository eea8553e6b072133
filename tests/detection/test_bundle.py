import hashlib
import json
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import roadsentry
from roadsentry.detection.bundle import load_bundle, save_bundle
from roadsentry.errors import BundleError
from roadsentry.pipeline.training import train_detector


@pytest.fixture(scope="module")
def original(flow_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundles") / "boosted"
    save_bundle(train_detector([flow_file]), path)
    return path


@pytest.fixture
def bundle(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bundle")


def sign(bundle):
    names = "manifest.json", "weights.npz"
    sums = (f"{hashlib.sha256((bundle / n).read_bytes()).hexdigest()}  {n}\n" for n in names)
    (bundle / "SHA256SUMS").write_text("".join(sums))


@pytest.mark.parametrize("name", ["manifest.json", "weights.npz", "SHA256SUMS"])
def test_a_damaged_file_is_refused(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match="is damaged"):
        load_bundle(bundle)


def test_a_newer_format_is_refused(bundle):
    (bundle / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(BundleError, match=r"format 99.*Upgrade"):
        load_bundle(bundle)


def test_a_pickle_is_refused(bundle):
    np.savez(bundle / "weights.npz", **{"0": np.array([{}], dtype=object)})
    sign(bundle)
    with pytest.raises(BundleError, match="is damaged"):
        load_bundle(bundle)


def test_a_bundle_with_altered_arrays_is_refused_or_runs(original, bundle, flow_table):
    rng, refused = np.random.default_rng(0), 0
    for name, array in np.load(original / "weights.npz").items():
        noise = np.frombuffer(rng.bytes(array.nbytes), array.dtype).reshape(array.shape)
        for altered in (array[:-1], array[None], noise, np.zeros(array.shape, "U1")):
            np.savez(bundle / "weights.npz", **{**np.load(original / "weights.npz"), name: altered})
            sign(bundle)
            refused += 1
            with suppress(BundleError), np.errstate(all="ignore"):
                assert len(roadsentry.score(bundle, flow_table.head(200))) == 200
                refused -= 1
    assert refused > 20


def test_detection_imports_no_training_library(original, flow_file):
    heavy = "tensorflow prefect mlflow dvc great_expectations sklearn lightgbm xgboost pandas"
    script = f"""
import atexit, sys
atexit.register(lambda: print("imported:", *(m for m in {heavy.split()} if m in sys.modules)))
from roadsentry.cli import main
main()
"""
    command = [sys.executable, "-c", script, "detect", original, flow_file]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=original.parent)
    assert done.stdout.splitlines()[-1] == "imported:"


def test_the_first_stage_changes_no_verdict_on_clear_data(original, flow_table):
    detector = load_bundle(original)
    assert detector.first_stage.cleared_share > 0.2
    quick = roadsentry.score(detector, flow_table)
    detector.first_stage = None
    assert quick["label"].equals(roadsentry.score(detector, flow_table)["label"])
    assert ((quick["score"] >= detector.threshold) == (quick["label"] != "normal")).all()
