import csv
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from roadsentry.detection.detector import Detector
from roadsentry.domains.can.profiles.raw import RawProfile
from roadsentry.errors import DataError, SettingsError
from roadsentry.pipeline.recipes import build_pipeline
from roadsentry.studies.design import Folds
from roadsentry.studies.papers import STUDIES
from roadsentry.studies.planning import paper, workspace_for
from roadsentry.studies.report import write_study
from roadsentry.studies.request import Request
from roadsentry.studies.results import difference
from roadsentry.studies.tables import StudyTable, tables_of
from roadsentry.studies.trials import ABOVE_HALF, Likeliest, lines_of, unfinished

KEYS = {"experiment", "model", "protocol", "accuracy", "macro_f1", "published"}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def check_report(section, folder):
    write_study(folder, section.study, [section])
    rows = json.loads((folder / "findings.json").read_text())["rows"]
    assert all(row.keys() >= KEYS and row["simulated"] and not row["comparable"] for row in rows)
    assert {row["protocol"] for row in rows} == {"paper", "leak-free"}
    assert len({(row["experiment"], row["model"], row["protocol"]) for row in rows}) == len(rows)
    assert len(list(csv.DictReader((folder / "results.csv").read_text().splitlines()))) == len(rows)
    assert "simulated traffic" in (folder / "tables.tex").read_text()
    page = (folder / "index.html").read_text()
    assert "do not compare" in page and "confusion matrix" in page and "src=" not in page
    return page


@pytest.mark.parametrize("effort", ["quick", "usual", "full"])
@pytest.mark.parametrize("name", STUDIES)
def test_every_entry_builds_and_every_claim_names_entries(params, flows, name, effort):
    study = paper(params, name, effort)
    entries = {
        (experiment.name, entry.name)
        for experiment in study.experiments
        for entry in experiment.entries
    }
    claimed = {entry for claim in study.claims for entry in (claim.better, claim.worse)}
    assert {study.traced, *claimed} <= entries
    for line in lines_of(replace(study, leaks=()), flows):
        assert build_pipeline(line.entry.recipe, 0, name).steps[:-1]
        if effort == "full":
            scheme = line.experiment.scheme
            assert not line.entry.sample and not line.entry.reduced
            assert not isinstance(scheme, Folds) or line.entry.rounds == scheme.count


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("forest", ["feature scores", "class balance", "ROC curve", "Time to fit"]),
        ("fscb", ["feature scores", "class balance", "ROC curve"]),
        ("dfsenet", ["Correlations, after selection", "Accuracy by depth"]),
    ],
)
def test_a_paper_on_flows_runs_to_its_report(params, flows, run, tmp_path, *, name, figures):
    section = run(paper(params, name, "quick"), flows, tmp_path, lambda entry: True)
    page = check_report(section, tmp_path / "report")
    assert all(figure in page for figure in figures)
    assert section.ablation()[-1].scores["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kept"),
    [("cascade", {"cascade", "single network", "cascade, 2"}), ("sequence", {"cnn-lstm"})],
)
def test_a_paper_of_networks_runs_to_its_report(
    params, sample, data_of, run, tmp_path, *, name, kept
):
    study = paper(params, name, "quick")
    data = data_of(sample(study.domains[0]))
    section = run(study, data, tmp_path, lambda entry: entry.name in kept)
    assert "validation loss" in check_report(section, tmp_path / "report")


def test_the_ladder_shows_what_balancing_first_is_worth(params, flows, run, tmp_path):
    study = paper(params, "forest", "usual")
    section = run(study, flows, tmp_path, lambda entry: entry.name == "random forest")
    first, second, *_ = (result.scores["macro_f1"] for result in section.ablation())
    assert first > 0.97 and second < first - 0.05
    ablation = next(table for table in tables_of(section) if "each leak" in table.title)
    assert ablation.rows[1][0] == "without balancing before the split"
    assert ablation.rows[1][4] == f"{100 * (second - first):+.2f}"


def test_a_study_resumes_and_gives_the_same_results(params, flows, run, tmp_path):
    def scores(section):
        return [result.scores["confusion"] for result in section.results]

    study = paper(params, "fscb", "quick")
    whole = run(study, flows, tmp_path)
    lines = list(lines_of(study, flows))
    assert not unfinished(lines, tmp_path)
    lines[-1].path(tmp_path, 0).unlink()
    assert unfinished(lines, tmp_path) == [[lines[-1]]]
    assert scores(run(study, flows, tmp_path)) == scores(whole)


def test_results_are_kept_by_the_content_of_data_and_settings(
    params, flows, sample, data_of, tmp_path
):
    def key(data, settings=params):
        return next(lines_of(paper(settings, "forest", "quick"), data)).path(tmp_path, 0)

    shutil.copytree(sample("flow"), tmp_path / "moved")
    assert key(data_of(tmp_path / "moved")) == key(flows)
    file = next((tmp_path / "moved").iterdir())
    file.write_text("\n".join(file.read_text().splitlines()[:-1]))
    assert key(data_of(file)) != key(flows)
    changed = params.model_copy(deep=True)
    changed.recipes["forest"].model["trees"] = 3
    assert key(flows, changed) != key(flows)


def test_the_grown_depth_is_the_model_that_stops_by_itself(params, flows, run, tmp_path):
    study = paper(params, "dfsenet", "quick")
    models = study.experiments[0]
    grown = replace(models.entries[0], reduced={"trees": 3, "rounds": 3}, rounds=1)
    pair = replace(models, entries=[grown, replace(grown, name="by itself", layers=None)])
    cut, whole = run(replace(study, experiments=[pair], leaks=()), flows, tmp_path).results
    assert cut.scores["confusion"] == whole.scores["confusion"]


def test_a_verdict_is_the_likeliest_class():
    probabilities = np.array([[0.4, 0.3, 0.3], [0.3, 0.2, 0.5], [0.5, 0.5, 0], [0.35, 0.4, 0.25]])
    scorer = Likeliest(SimpleNamespace(probabilities=lambda rows: rows))
    detector = Detector("can", ["normal", "a", "b"], RawProfile(), [], scorer, ABOVE_HALF)
    assert detector.judge(probabilities).codes.tolist() == probabilities.argmax(axis=1).tolist()


def test_a_sampled_baseline_says_so(params, flows, run, tmp_path):
    study = paper(params, "fscb", "quick")
    ours, _, knn, *_ = study.experiments[0].entries
    models = replace(study.experiments[0], entries=[ours, replace(knn, sample=200)])
    table = next(tables_of(run(replace(study, experiments=[models]), flows, tmp_path)))
    assert "KNN: It learned from a sample of 200 rows." in table.notes


def test_a_part_of_the_papers_data_does_not_compare(params, flows):
    real = replace(flows, dataset=replace(flows.dataset, simulated=False))
    study = paper(params, "forest", "quick")
    assert "only a part of the paper's data" in real.mismatch(study)[0]
    assert not real.mismatch(replace(study, records={"cicids2017": len(real.dataset.records)}))
    assert "other data" in real.mismatch(replace(study, records={"nsl-kdd": 1}))[0]


def test_a_difference_has_the_corrected_interval():
    def rounds(values):
        return [{"test": {"f1": value}, "test_to_train": 0.25} for value in values]

    gaps = np.array([0.02, 0.03, 0.025, 0.035, 0.03])
    ahead, base = rounds(0.9 + gaps), rounds([0.9] * 5)
    gap = difference(ahead, base, "f1")
    plain = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert np.ptp(gap.interval) == pytest.approx(1.5 * (plain.high - plain.low))
    assert (gap.verdict, gap.wins) == ("holds", 5)
    assert difference(base, ahead, "f1").verdict == "the opposite holds"
    assert difference(base, base, "f1").verdict == "not shown"
    assert difference(ahead[:1], base, "f1").verdict == "not shown"


def test_latex_escapes_what_users_name():
    table = StudyTable(
        "my_car", ["<a_b", "c"], [["50% & {x}", "\\"], ["<1", "2 ± 1"]], ["5% of it."]
    )
    assert table.as_latex().splitlines() == [
        r"\begin{table*}",
        r"\caption{my\_car. 5\% of it.}",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"a\_b & c \\",
        r"\hline",
        r"50\% \& \{x\} & \textbackslash  \\",
        r"\textless{}1 & 2 $\pm$ 1 \\",
        r"\hline",
        r"\end{tabular}",
        r"\end{table*}",
    ]


def test_a_mistake_lays_out_no_workspace(sample, tmp_path):
    with pytest.raises(SettingsError, match="Did you mean forest"):
        workspace_for(Request(name="forrest"), tmp_path)
    with pytest.raises(DataError, match="holds flow records, and the cascade paper is about can"):
        workspace_for(Request(name="cascade", files=(sample("flow"),)), tmp_path)
    unlabelled = tmp_path / "flows.csv"
    unlabelled.write_text("bytes,packets\n" + "1,2\n3,5\n" * 20)
    with pytest.raises(DataError, match="no labels"):
        workspace_for(Request(name="fscb", files=(unlabelled,)), tmp_path)
    assert list(tmp_path.iterdir()) == [unlabelled]
