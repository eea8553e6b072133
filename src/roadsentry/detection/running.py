"""A detector on records that are in memory, by the path that `detect` takes."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import watch_recordings
from roadsentry.detection.incidents import Incident
from roadsentry.detection.mutes import Mute
from roadsentry.detection.summary import Summary
from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Format, Recording


class Outcome(NamedTuple):
    """The `incidents` are closed, and list their `members`. The notices are in the `summary`."""

    verdicts: pl.DataFrame
    incidents: list[Incident]
    summary: Summary


def run_detector(
    detector: Detector, records: pl.DataFrame, name: str = "", mute: Sequence[Mute] = ()
) -> Outcome:
    """On one recording. Its records count from 1, unless they have their numbers in `record`.

    Those that are `UNJUDGED` go through the checks, and the model does not judge them.
    """
    in_memory = Format("memory", lambda _: False, lambda _: records.iter_slices(CHUNK_RECORDS))
    recording = Recording(name, detector.domain, in_memory, [], ReadOptions())
    incidents, summary = list[Incident](), Summary()
    chunks = watch_recordings(
        detector, [recording], incidents.append, summary, mute, list_members=True
    )
    return Outcome(pl.concat(verdicts for *_, verdicts in chunks), incidents, summary)
