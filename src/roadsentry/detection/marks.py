"""A person's judgement of an incident, kept with the records that it is about."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from roadsentry.atomic import replacing
from roadsentry.detection.detector import Detector
from roadsentry.detection.running import run_detector
from roadsentry.domains.datasets import MARK
from roadsentry.reading.recordings import NORMAL, RECORD

FACTS, RECORDS = "mark.json", "records.parquet"


@dataclass(frozen=True)
class Mark:
    """`label` is normal for a false incident, and otherwise the attack's class.

    Of its records, those with that label are to be learned from, and the others give context.
    """

    id: str
    label: str
    file: str
    time: str  # when it was made
    subjects: list[str]
    reason: str  # the incident's
    note: str = ""

    @property
    def recording(self) -> str:
        return MARK + self.id

    @property
    def judgement(self) -> str:
        return "false" if self.label == NORMAL else f"a real attack ({self.label})"

    def save(self, marks: Path, records: pl.DataFrame) -> None:
        with replacing(marks / self.id) as draft:
            draft.mkdir()
            (draft / FACTS).write_text(json.dumps(asdict(self), indent=1) + "\n")
            records.write_parquet(draft / RECORDS)

    def records(self, marks: Path) -> pl.DataFrame:
        return pl.read_parquet(marks / self.id / RECORDS)

    @classmethod
    def load_all(cls, marks: Path) -> list[Self]:
        """The oldest first."""
        loaded = [cls(**json.loads(file.read_bytes())) for file in marks.glob(f"[!.]*/{FACTS}")]
        return sorted(loaded, key=lambda mark: (mark.time, mark.id))

    def is_raised(self, detector: Detector, records: pl.DataFrame) -> bool:
        """Whether the detector raises this incident on the mark's records."""
        labelled = records["label"].is_not_null().arg_true().to_numpy() + 1  # as a watch counts
        for incident in run_detector(detector, records.drop(RECORD, strict=False)).incidents:
            if any(np.isin(rows, labelled).any() for rows in incident.members or ()):
                return True
            if not incident.by_records and set(incident.subjects[:1]) <= set(self.subjects):
                return True
        return False

    def breach(self, detector: Detector, records: pl.DataFrame) -> str | None:
        """How the detector contradicts it, if it does."""
        if (is_raised := self.is_raised(detector, records)) != (self.label == NORMAL):
            return None
        does = "still raises" if is_raised else "misses"
        return f"it {does} incident {self.id}, which is marked {self.judgement}"
