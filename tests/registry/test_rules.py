from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.results import settings_of
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.registry.comparison import compare
from roadsentry.registry.gate_criteria import Contest, below_floor, judge
from roadsentry.registry.paired import ComparedModel, PairedComparison, compare_on
from roadsentry.settings import Gate, Threshold, read_params
from roadsentry.storage.layout import TEMPLATE
from tests.registry.workshop import EVERY, RECIPE, SPLIT, flows, relabelled

OLD, NEW = flows(1, 3000), flows(2, 6000)
WITH_PROBES = flows(3, 6000, EVERY)
PLAN = read_params(TEMPLATE / "params.yaml").plan("simulated-flow")


@pytest.fixture
def candidate(tmp_path):
    def make(*tables, model=RECIPE["model"], split=None, **threshold):
        """At the split that ships, unless another is given."""
        paths = [tmp_path / f"{number}.csv" for number in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            table.write_csv(path)
        settings = {"recipes": {"own": {"model": model}}, "threshold": threshold}
        settings["datasets"] = {"data": {"recipes": ["own"]}}
        plan, data = load_data(paths, settings=settings, split=split or {})
        detector = fit_recipe(plan, extract_features(plan, data, "default"), "own").detector
        learned = data.records.filter(pl.col("part").is_in(["train", "validation"]))["unit"]
        selection = score_part(detector, data.records, "selection", plan).scores
        result = {"recipe": "own", "settings": settings_of(plan, "own"), "selection": selection}
        make.plan = plan
        return ComparedModel("version 1", detector, learned.unique(), data.records, result)

    return make


@pytest.fixture
def faults(candidate):
    def run(champion, challenger, **limits):
        if isinstance(champion, list):
            champion, challenger = candidate(*champion), candidate(*challenger)
        run.result = compare(challenger, champion, Gate(**limits), candidate.plan)
        return [*below_floor(challenger.result["selection"], Gate(**limits)), *run.result.faults]

    return run


def shuffled(table):
    return table.with_columns(pl.col("label").shuffle(0))


def half_called(table, truth, label):
    wrong = (pl.col("label") == truth) & (pl.int_range(pl.len()) % 2 == 0)
    return table.with_columns(label=pl.when(wrong).then(pl.lit(label)).otherwise("label"))


def overlapping(seed):
    rng = np.random.default_rng(seed)
    attack = rng.random(20_000) < 0.3
    return pl.DataFrame(
        {"x": rng.normal(2.5 * attack), "label": np.where(attack, "flood", "normal")}
    )


PASSING = {
    "a new attack is added": ([OLD], [OLD, WITH_PROBES]),
    "other files with a new attack": ([OLD], [WITH_PROBES]),
    "the first data was tiny": ([flows(4, 40, ("flood",))], [NEW]),
    "attacks get their own names": ([relabelled(OLD, flood="attack", scan="attack")], [OLD]),
    "it is level with more clean data": ([OLD], [OLD, flows(5, attacks=())]),
}
CORRUPTIONS = {
    "shuffled": shuffled,
    "swapped": lambda table: relabelled(table, normal="flood", flood="normal", scan="normal"),
    "one attack called normal": lambda table: relabelled(table, scan="normal"),
    "half of normal called an attack": lambda table: half_called(table, "normal", "flood"),
    "names exchanged": lambda table: relabelled(table, flood="scan", scan="flood"),
}


@pytest.mark.parametrize("case", PASSING)
def test_a_better_model_passes(faults, case):
    assert not faults(*PASSING[case])


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("how", ["added", "instead", "relabelled"])
def test_a_model_of_corrupted_labels_does_not(faults, corruption, how):
    corrupt = CORRUPTIONS[corruption]
    new = {"added": [OLD, corrupt(NEW)], "instead": [corrupt(NEW)], "relabelled": [corrupt(OLD)]}
    assert faults([OLD], new[how])


def test_only_the_champions_data_gives_corrupted_labels_away(faults):
    assert "recall of scan is 0%" in faults([OLD], [relabelled(NEW, scan="normal")])[-1]
    assert faults.result.figures["cost"]["lead"] > 5
    assert faults.result.contradicts


def test_neither_a_dropped_column_nor_a_new_budget_hides_corrupted_labels(faults, candidate):
    corrupted = relabelled(NEW, scan="normal")
    assert faults([OLD], [corrupted.drop("size")])
    assert faults(candidate(OLD), candidate(corrupted, false_alarms=0.001))


def test_a_changed_threshold_excuses_no_false_alarms_past_the_limit(faults, candidate):
    slow = (pl.col("label") == "normal") & (pl.col("size") > 1.4)
    corrupted = NEW.with_columns(label=pl.when(slow).then(pl.lit("flood")).otherwise("label"))
    challenger = candidate(corrupted, split=SPLIT, miss_cost=2.1)
    assert "over the limit" in faults(candidate(OLD, split=SPLIT), challenger)[-1]


def test_a_level_model_passes_without_retired_files_or_in_a_newer_format(faults, candidate):
    champion, challenger = candidate(OLD), candidate(OLD, NEW)
    assert not faults(replace(champion, has_retired_files=True), challenger)
    assert not faults(replace(champion, format=1), challenger)


def test_false_incidents_count_before_verdicts_on_injected_attacks():
    pair = paired(truth="scan", ours=["normal"] * 9 + ["scan"] * 991, theirs=["scan"] * 1000)

    def passes(incidents, change=None):
        return not judge(Contest("", pair, None, incidents, change), Gate(), PLAN).faults

    assert passes((0, 1)) and passes((0, 0), "more clean data")
    assert not (passes((0, 0)) or passes((1, 0), "more clean data") or passes(None, "more data"))


def test_a_tie_leaves_the_champion_unless_the_settings_changed(faults, candidate):
    assert "1.645 are needed" in faults([OLD], [OLD, NEW])[0]
    assert not faults.result.contradicts
    assert not faults(candidate(OLD), candidate(OLD, model={"name": "forest", "trees": 11}))


@pytest.mark.parametrize("budget", [0.002, 0.1])
def test_a_model_under_a_new_budget_takes_over(faults, candidate, budget):
    table, model = overlapping(0), {"name": "boosted"}
    champion = candidate(table, model=model, split=SPLIT)
    challenger = candidate(table, model=model, split=SPLIT, false_alarms=budget)
    assert (
        abs(champion.result["selection"]["recall"] - challenger.result["selection"]["recall"]) > 0.1
    )
    assert not faults(champion, challenger)


def test_the_floor_holds_a_model_that_guesses_or_breaks_its_budget(candidate):
    guessing = candidate(shuffled(NEW), model={"name": "boosted"})
    assert "least_recall" in next(below_floor(guessing.result["selection"], Gate()))
    loose = candidate(overlapping(0), model={"name": "boosted"}, ceiling=0.2)
    plan = candidate.plan.model_copy(update={"threshold": Threshold(false_alarms=0.002)})
    scores = score_part(loose.detector, loose.records, "selection", plan).scores
    assert "the budget is 0.20%" in next(below_floor(scores, Gate()))


def test_a_lost_class_outweighs_a_lower_cost_unless_the_limits_allow_it(faults):
    old, new = [OLD], [flows(6, 6000, ("flood", "probe"))]
    assert faults(old, new)
    assert not faults(old, new, more_missed=1, less_class_recall=1)


def test_no_record_is_scored_that_either_learned_from(candidate):
    champion, challenger = candidate(OLD), candidate(OLD, NEW)
    selection = challenger.records.filter(pl.col("part") == "selection")["unit"]
    champion = replace(champion, learned=selection.head(100))
    pair = compare_on(challenger, champion, challenger, candidate.plan.options)
    assert set(pair.table["unit"]) == set(selection.slice(100))


def test_a_row_is_still_known_to_the_champion_when_it_gains_a_column(candidate):
    champion, challenger = candidate(OLD.drop("size")), candidate(OLD)
    pair = compare_on(challenger, champion, challenger, candidate.plan.options)
    assert 0 < len(pair) < 0.5 * (challenger.records["part"] == "selection").sum()


def test_where_the_two_cannot_be_compared_a_person_decides(faults, candidate):
    one = candidate(OLD)
    assert "no selection record" in faults(one, replace(one, learned=one.records["unit"]))[0]
    assert "cannot score" in faults([WITH_PROBES.drop("size")], [WITH_PROBES])[0]


def paired(**verdicts):
    table = pl.DataFrame({"unit": range(len(verdicts["theirs"])), **verdicts})
    return PairedComparison(table, ["normal", "scan"], ["normal", "scan"])


def test_one_long_unit_can_show_a_lead_and_one_short_burst_cannot():
    def lead(wrong):
        theirs = ["normal"] * wrong + ["scan"] * (10_000 - wrong)
        return paired(unit=1, truth="scan", ours="scan", theirs=theirs).cost(Threshold()).lead

    assert lead(3000) > 3
    assert lead(80) == 1


def test_a_half_blind_champion_sets_no_standard_for_false_alarms():
    pair = paired(
        truth=["scan"] * 1000 + ["normal"] * 4000,
        ours=["scan"] * 1060 + ["normal"] * 3940,
        theirs=["scan"] * 800 + ["normal"] * 4200,
    )
    assert not judge(Contest("", pair, pair), Gate(), PLAN).faults
    assert judge(Contest("", pair, pair), Gate(far_better=0), PLAN).faults


def test_the_gate_counts_costs_as_the_choice_among_recipes_does():
    pair = paired(
        truth=["normal"] * 1000 + ["scan"] * 10 + ["novel"] * 10,
        ours=["scan"] * 8 + ["normal"] * 992 + ["scan"] * 10 + ["unknown"] * 10,
        theirs=["normal"] * 1000 + ["unknown"] * 20,
    )
    plain, budgeted = pair.cost(Threshold()), pair.cost(Threshold(false_alarms=0.01))
    assert (plain.ours * 1020, plain.theirs * 1020) == pytest.approx((8, 10))
    assert budgeted.ours == 0
