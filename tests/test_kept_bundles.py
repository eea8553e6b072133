"""Bundles that released versions wrote, with their verdicts on simulated traffic.

Never write these again: a change that fails here needs a new format and a migration.
"""

import re
from pathlib import Path

import pandas as pd
import pytest

import roadsentry
from roadsentry.components import Component
from roadsentry.detection.bundle import save_bundle
from roadsentry.domains import DOMAINS, get_domain

BUNDLES = sorted(path.parent for path in Path(__file__).with_name("kept").rglob("manifest.json"))


# Their profiles are migrated, and today's tracker gives their models slightly other features.
OLDER_CAN = [("format-1", "can"), ("format-2", "can")]
MIGRATED = [bundle for bundle in BUNDLES if bundle.parts[-3:-1] in OLDER_CAN]


def named(path):
    return "/".join(path.parts[-3:])


@pytest.mark.parametrize("bundle", MIGRATED, ids=named)
def test_a_migrated_bundle_finds_its_attacks(bundle, tmp_path):
    expected, files = (
        pd.read_csv(bundle.with_suffix(".csv.gz")),
        [*bundle.parent.glob("*simulated*")],
    )
    found = roadsentry.detect(bundle, files)
    assert (found.verdicts["label"] == expected["label"]).mean() > 0.995
    assert (found.verdicts["label"] == "normal").equals(expected["label"] == "normal")
    assert found.summary.incidents == ((expected["label"] != "normal").sum() >= 8)
    assert roadsentry.evaluate(bundle, files)["false_incidents"] == 0
    save_bundle(roadsentry.load(bundle), tmp_path / "again")
    assert roadsentry.detect(tmp_path / "again", files).verdicts.equals(found.verdicts)


@pytest.mark.parametrize("bundle", [b for b in BUNDLES if b not in MIGRATED], ids=named)
def test_a_kept_bundle_gives_its_verdicts(bundle):
    expected = pd.read_csv(bundle.with_suffix(".csv.gz"))
    verdicts = roadsentry.detect(bundle, bundle.parent.glob("*simulated*")).verdicts
    assert expected["label"].nunique() > 1
    assert verdicts["label"].tolist() == expected["label"].tolist()
    assert verdicts["score"].tolist() == pytest.approx(
        expected["score"].tolist(), abs=1e-4, nan_ok=True
    )


def test_every_kind_of_part_is_in_a_kept_bundle():
    list(map(get_domain, DOMAINS))
    manifests = "".join((bundle / "manifest.json").read_text() for bundle in BUNDLES)
    kept = set(re.findall(r'"part": "(.*?)"', manifests))
    assert {
        kind for kind, part in Component.kinds.items() if part.__module__.startswith("roadsentry.")
    } <= kept
