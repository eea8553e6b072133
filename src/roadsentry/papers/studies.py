"""From a request to a study on its materials, and from their trials to findings."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from roadsentry.domains import get_domain
from roadsentry.papers.catalogue import CATALOGUE
from roadsentry.papers.design import Effort, Study
from roadsentry.papers.findings import Finding, Section
from roadsentry.papers.material import Material, gather, open_for_study
from roadsentry.papers.methods import FIXED_TEST, comparison, load_material, predicted
from roadsentry.papers.request import Request
from roadsentry.papers.trials import Line, lines_of
from roadsentry.settings import Params, choose, read_params
from roadsentry.workspace.layout import Workspace

COLUMNS = (
    "Published, Paper's and Leak-free are accuracies: as the paper prints it, as measured here "
    "under the paper's protocol, and as measured here without its leaks. Missed counts the attacks "
    "that passed as normal, in all rounds together."
)
EFFORTS: dict[Effort, list[str]] = {
    "quick": ["This is a quick run, on small samples and with little training."],
    "usual": ["To save time, few rounds are run. --effort full runs all, and samples no baseline."],
    "full": [],
}


@dataclass(frozen=True, eq=False)
class Work:
    """`given` has the findings that need no trial: those from a researcher's predictions."""

    study: Study
    materials: list[Material]
    given: list[Finding] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        return [line for material in self.materials for line in lines_of(self.study, material)]

    def sections(self, cache: Path) -> list[Section]:
        findings = self.given + [Finding(line, line.results(cache)) for line in self.lines]
        return [
            Section(self.study, material, [f for f in findings if f.line.material is material])
            for material in self.materials
        ]


def paper(params: Params, name: str, effort: Effort) -> Study:
    study = choose(CATALOGUE, name, "PAPER")(params.recipes).at(effort)
    return replace(study, notes=[COLUMNS, *study.notes, *EFFORTS[effort]])


def plan_work(workspace: Workspace, request: Request) -> Work:
    params = read_params(workspace.params)
    if request.compare:
        study = comparison(params, request)
        material = load_material(workspace, request.name)
        if any(read.held_out for read in material.reads):
            study = replace(study, notes=[*study.notes, FIXED_TEST])
        given = [predicted(study, material, path) for path in request.predictions]
        return Work(study, [material], given)
    study = paper(params, request.name, request.effort)
    with TemporaryDirectory() as sample:
        if not request.files:
            get_domain(study.domains[0]).simulate(Path(sample), params.seed, 1.0)
        recordings = open_for_study(study, request.files or [Path(sample)], request.label)
        return Work(study, gather(params, recordings))
