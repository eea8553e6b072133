"""The data of a study: files, gathered into the public data sets that they belong to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from roadsentry.domains import open_recordings
from roadsentry.domains.flow.editions import find_edition
from roadsentry.errors import DataError
from roadsentry.papers.design import Study
from roadsentry.pipeline.dataset import DataSet, Read, split_data
from roadsentry.reading.recordings import Recording, caveat
from roadsentry.settings import Data, Params, Plan

# The public data set on which the papers of a domain were measured. Tables say which they are.
PUBLIC = {"can": "car-hacking", "v2x": "veremi"}
# NSL-KDD's publisher set this file aside for testing. It holds attacks that the other lacks.
PUBLISHERS_TEST = "kddtest"


@dataclass(frozen=True, eq=False)
class Material:
    """`public` names the data set whose published figures stand beside this one's."""

    plan: Plan
    reads: list[Read]
    data: DataSet
    public: str
    digest: str

    @classmethod
    def of(cls, plan: Plan, reads: list[Read], public: str = "") -> "Material":
        data = split_data(plan, reads)
        # Not the recordings' names: the same files in another folder are the same data.
        content = data.records.drop("recording").cast({pl.Categorical: pl.String})
        digest = hashlib.sha256(content.hash_rows().to_numpy().tobytes()).hexdigest()
        return cls(plan, reads, data, public, digest)

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def caveat(self) -> str:
        """What stands beside each of its figures."""
        return caveat({"simulated": self.data.simulated, "injected": self.plan.data.clean})

    @property
    def in_test_files(self) -> pl.Expr:
        return pl.col("recording").is_in([r.recording.name for r in self.reads if r.held_out])

    def mismatch(self, study: Study) -> list[str]:
        """Why its figures do not compare with the published ones, if they do not."""
        count, papers = len(self.data.records.filter(~self.in_test_files)), study.records
        if study.reference:
            return []
        if self.data.simulated:
            cause = "This is simulated traffic"
        elif not papers:
            return []
        elif self.public not in papers or self.name != self.public:
            cause = f"The paper used other data ({', '.join(papers)})"
        elif count < 0.98 * papers[self.public]:
            cause = f"These {count:,} records are only a part of the paper's data"
        else:
            return []
        return [f"{cause}, so the numbers do not compare with the published ones."]


def open_for_study(study: Study, files: Sequence[Path], label: str | None) -> list[Recording]:
    recordings = open_recordings(files, label)
    for recording in recordings:
        if recording.domain not in study.domains:
            raise DataError(
                f"{recording.name} holds {recording.domain} records, and the {study.name} paper is "
                f"about {' or '.join(study.domains)} records. Give such files, or none for the "
                "simulated sample."
            )
    return recordings


def gather(params: Params, recordings: list[Recording]) -> list[Material]:
    groups: dict[tuple[str, str], list[Read]] = {}
    for recording in recordings:
        records = recording.whole()
        public = PUBLIC.get(recording.domain) or find_edition(records.columns).name
        held_out = PUBLISHERS_TEST in Path(recording.name).name.casefold()
        groups.setdefault((recording.domain, public), []).append(Read(recording, records, held_out))
    return [_material(params, *key, reads) for key, reads in groups.items()]


def _material(params: Params, domain: str, public: str, reads: list[Read]) -> Material:
    if all(read.held_out for read in reads):
        reads = [read._replace(held_out=False) for read in reads]
    foreign = domain == "can" and any(read.recording.format.name != public for read in reads)
    plan = Plan(
        name=f"{domain}-files" if foreign else public,
        data=Data.model_validate({"domain": domain, "classes": "raw"}),
        recipes={},
        **params.model_dump(include={"seed", "split", "training", "threshold"}),
    )
    return Material.of(plan, reads, public)
