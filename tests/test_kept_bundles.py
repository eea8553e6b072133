"""Bundles that released versions wrote, with their verdicts on simulated traffic.

Never write these again: a change that fails here needs a new format and a migration.
"""

import re
from pathlib import Path

import pandas as pd
import pytest

import roadsentry
from roadsentry.domains import DOMAINS, get_domain
from roadsentry.parts import Part

BUNDLES = sorted(path.parent for path in Path(__file__).with_name("kept").rglob("manifest.json"))


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: "/".join(path.parts[-3:]))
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
        kind for kind, part in Part.kinds.items() if part.__module__.startswith("roadsentry.")
    } <= kept
