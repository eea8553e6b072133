"""A small detector for each domain, with a recording that it has not seen."""

import functools
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

from roadsentry.detection.bundle import save_bundle
from roadsentry.detection.detector import Detector
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.running import watch_recordings
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain, open_recordings
from roadsentry.pipeline.training import train_detector

DOMAINS = ("can", "flow", "v2x")
ROADSENTRY = (sys.executable, "-m", "roadsentry")
_SCRATCH = tempfile.TemporaryDirectory()


class Outcome(NamedTuple):
    verdicts: pl.DataFrame
    incidents: list
    summary: Summary


class Sample(NamedTuple):
    """`table` holds the records of `file`, as CSV that `Reader.from_table` takes."""

    detector: Detector
    bundle: Path
    file: Path
    table: Path
    records: pl.DataFrame
    outcome: Outcome


@functools.cache
def sample(name, recipe="boosted"):
    domain, folder = get_domain(name), Path(_SCRATCH.name, name, recipe)
    for seed, use in enumerate(("training", "new")):
        (folder / use).mkdir(parents=True)
        domain.simulate(folder / use, seed, 0.3)
    detector = train_detector([folder / "training"], recipe)
    save_bundle(detector, folder / "bundle")
    file = table = min((folder / "new").iterdir())
    records = read(file)
    if name == "can":
        file, table = folder / "drive.log", folder / "drive.csv"
        records = records.with_columns(bus=pl.lit("can0", pl.Categorical))
        domain.injector.write(records, table)
        domain.injector.write(records.with_columns(label=pl.lit(None, pl.String)), file)
    outcome = detect(detector, open_recordings([file]))
    assert outcome.incidents
    return Sample(detector, folder / "bundle", file, table, read(file), outcome)


def read(file):
    return pl.concat(open_recordings([file])[0].chunks())


def detect(detector, recordings, warn=lambda warning: None, **options):
    alerts, summary = [], Summary()
    options = WatchOptions(closed_only=True, **options)
    chunks = watch_recordings(detector, recordings, alerts.append, summary, options, warn=warn)
    verdicts = pl.concat(chunk.verdicts for chunk in chunks).sort("record")
    return Outcome(verdicts, [alert for alert in alerts if alert.status == "closed"], summary)


def gist(incidents):
    """What must not depend on the source's name, or on the order of closing."""
    return sorted(
        (
            i.start or 0,
            i.first_record or 0,
            i.label,
            i.records,
            i.opened,
            i.end,
            i.subjects,
            i.reason,
        )
        for i in incidents
    )


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
