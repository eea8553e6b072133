"""From a request to a study on its datasets, and from their trials to results."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from roadsentry.domains import get_domain
from roadsentry.progress import say
from roadsentry.settings import Params, Recipe, check, choose, read_params
from roadsentry.storage.layout import Workspace
from roadsentry.studies.comparison import comparison
from roadsentry.studies.data import StudyData, gather, load_dataset, open_for_study
from roadsentry.studies.design import Effort, Entry, Study
from roadsentry.studies.papers import STUDIES
from roadsentry.studies.predictions import score_predictions
from roadsentry.studies.request import Request
from roadsentry.studies.results import Section, StudyResult
from roadsentry.studies.trials import Line, lines_of
from roadsentry.workspace.creation import create_workspace, fresh_params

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
class StudyPlan:
    """`predicted` has the results that need no trial: those of a researcher's predictions."""

    study: Study
    datasets: list[StudyData]
    predicted: list[StudyResult] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        return [line for data in self.datasets for line in lines_of(self.study, data)]

    def sections(self, cache: Path) -> list[Section]:
        results = self.predicted + [StudyResult(line, line.trials(cache)) for line in self.lines]
        return [
            Section(self.study, data, [result for result in results if result.line.data is data])
            for data in self.datasets
        ]


def paper(params: Params, name: str, effort: Effort) -> Study:
    study = choose(STUDIES, name, "PAPER")(params.recipes).at(effort)
    return replace(study, notes=[COLUMNS, *study.notes, *EFFORTS[effort]])


def workspace_for(request: Request, folder: Path = Path()) -> Workspace:
    """Find a mistake before the flow starts. Outside a workspace, a paper lays one out."""
    workspace = Workspace.find(folder) if request.compare else Workspace.around(folder)
    if workspace:
        params = read_params(workspace.params)
    else:
        params = check(Params, fresh_params(samples=False))
    if request.compare:
        comparison(params, request)
    else:
        study = paper(params, request.name, request.effort)
        if not request.files:
            say("No files were given, so this runs on the simulated sample.")
        else:
            recordings = open_for_study(study, request.files, request.label)
            if not workspace:
                gather(params, recordings)
    return workspace or create_workspace(folder, samples=False)


def plan_study(workspace: Workspace, request: Request) -> StudyPlan:
    params = read_params(workspace.params)
    if request.compare:
        data = load_dataset(workspace, request.name)
        study = comparison(params, request, test_files=data.has_test_files)
        predicted = []
        for path in request.predictions:
            entry = Entry(path.stem, Recipe(model={"predictions": path.name}), rounds=request.seeds)
            line = Line(data, study.experiments[0], entry, leaks=())
            predicted.append(StudyResult(line, score_predictions(data, path, request.seeds)))
        return StudyPlan(study, [data], predicted)
    study = paper(params, request.name, request.effort)
    with TemporaryDirectory() as sample:
        if not request.files:
            get_domain(study.domains[0]).simulate(Path(sample), params.seed, 1.0)
        recordings = open_for_study(study, request.files or [Path(sample)], request.label)
        return StudyPlan(study, gather(params, recordings))
