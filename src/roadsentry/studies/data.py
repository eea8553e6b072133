"""The data of a study: files, gathered into the public data sets that they belong to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError, WorkspaceError
from roadsentry.pipeline.dataset import DataSet, Read, split_data, with_copies
from roadsentry.pipeline.processed import read_folder
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording, caveat
from roadsentry.settings import DataSet as DataSetSettings
from roadsentry.settings import Params, Plan, check, read_params
from roadsentry.storage.layout import Workspace
from roadsentry.studies.design import Study

# NSL-KDD's publisher set this file aside for testing. It holds attacks that the other lacks.
PUBLISHERS_TEST = "kddtest"
NO_DATASETS = "There are no data sets. Add one with `roadsentry train` or `fetch`."


@dataclass(frozen=True, eq=False)
class StudyData:
    """`public` names the data set whose published figures stand beside this one's."""

    plan: Plan
    reads: list[Read]
    dataset: DataSet
    public: str
    digest: str

    @classmethod
    def of(cls, plan: Plan, reads: list[Read], public: str = "") -> "StudyData":
        data = with_copies(plan, split_data(plan, reads))
        # Names are left out, since the same files in another folder are the same data.
        content = data.records.drop("recording").cast({pl.Categorical: pl.String})
        digest = hashlib.sha256(content.hash_rows().to_numpy().tobytes()).hexdigest()
        return cls(plan, reads, data, public, digest)

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def caveat(self) -> str:
        """What stands beside each of its figures."""
        return caveat({"simulated": self.dataset.simulated, "injected": self.plan.data.clean})

    @property
    def in_test_files(self) -> pl.Expr:
        names = [read.recording.name for read in self.reads if read.held_out]
        return pl.col("recording").is_in(names)

    @property
    def has_test_files(self) -> bool:
        return any(read.held_out for read in self.reads)

    def seeded(self, number: int) -> Plan:
        return self.plan.model_copy(update={"seed": self.plan.seed + number})

    def pipeline_split(self, number: int) -> DataSet:
        """The training pipeline's split under the `number`th seed."""
        plan = self.seeded(number)
        return with_copies(plan, split_data(plan, self.reads)) if number else self.dataset

    def mismatch(self, study: Study) -> list[str]:
        """Why its figures do not compare with the published ones, if they do not."""
        if study.reference:
            return []
        count = len(self.dataset.records.filter(~self.in_test_files))
        papers = study.records
        if self.dataset.simulated:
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
    recordings = open_recordings(files, ReadOptions.of(label))
    for recording in recordings:
        if recording.domain not in study.domains:
            raise DataError(
                f"{recording.name} holds {recording.domain} records, and the {study.name} paper is "
                f"about {' or '.join(study.domains)} records. Give such files, or none for the "
                "simulated sample."
            )
    return recordings


def gather(params: Params, recordings: list[Recording]) -> list[StudyData]:
    groups: dict[tuple[str, str], list[Read]] = {}
    foreign = set()
    for recording in recordings:
        records = recording.whole()
        domain = get_domain(recording.domain)
        public, is_of_it = domain.papers.public_dataset(recording.format.name, records.columns)
        held_out = PUBLISHERS_TEST in Path(recording.name).name.casefold()
        groups.setdefault((domain.name, public), []).append(Read(recording, records, held_out))
        if not is_of_it:
            foreign.add(public)
    datasets = []
    for (kind, public), reads in groups.items():
        if all(read.held_out for read in reads):
            reads = [read._replace(held_out=False) for read in reads]
        name = f"{kind}-files" if public in foreign else public
        settings = check(DataSetSettings, {"data": {"domain": kind, "classes": "raw"}})
        plan = params.model_copy(update={"datasets": {name: settings}}).plan(name)
        datasets.append(StudyData.of(plan, reads, public))
    return datasets


def load_dataset(workspace: Workspace, name: str) -> StudyData:
    """One of a workspace's data sets."""
    params = read_params(workspace.params)
    if not params.datasets:
        raise WorkspaceError(NO_DATASETS)
    plan = params.plan(name)
    if name in params.samples and not workspace.raw(name).exists():
        raise WorkspaceError(f"{name} has not been simulated yet. Run `roadsentry run` first.")
    return StudyData.of(plan, read_folder(plan, workspace.raw(name)))
