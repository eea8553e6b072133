from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.registry.paired import Candidate, PairedComparison, compare_on
from roadsentry.registry.rules import judge
from roadsentry.settings import Gate, Threshold
from tests.registry.workshop import EVERY, RECIPE, SPLIT, flows, relabelled

OLD, NEW = flows(1, 3000), flows(2, 6000)
WITH_PROBES = flows(3, 6000, EVERY)


@pytest.fixture
def candidate(tmp_path):
    def make(*tables):
        paths = [tmp_path / f"{number}.csv" for number in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            table.write_csv(path)
        make.plan, data = load_data(paths, settings={"recipes": {"forest": RECIPE}}, split=SPLIT)
        fitted = fit_recipe(make.plan, extract_features(make.plan, data, "default"), "forest")
        learned = data.records.filter(pl.col("part").is_in(["train", "validation"]))["unit"]
        return Candidate("version 1", fitted.detector, learned.unique(), data.records)

    return make


@pytest.fixture
def rule(candidate):
    def run(old, new, **limits):
        champion, challenger = candidate(*old), candidate(*new)
        return judge(challenger, champion, Gate(**limits), candidate.plan)

    return run


def shuffled(table, share=1.0):
    rng, labels = np.random.default_rng(0), table["label"].to_numpy()
    noisy = np.where(rng.random(len(table)) < share, rng.permutation(labels), labels)
    return table.with_columns(label=pl.Series(noisy.tolist()))


def half_called(table, truth, label):
    wrong = (pl.col("label") == truth) & (pl.int_range(pl.len()) % 2 == 0)
    return table.with_columns(label=pl.when(wrong).then(pl.lit(label)).otherwise("label"))


BETTER = {
    "a new attack is added": ([OLD], [OLD, WITH_PROBES]),
    "other files with a new attack": ([OLD], [WITH_PROBES]),
    "the first data was tiny": ([flows(4, 40, ("flood",))], [NEW]),
    "shuffled labels are mended": ([shuffled(OLD)], [OLD]),
    "noisy labels are mended": ([shuffled(OLD, 0.5)], [OLD, NEW]),
    "half of an attack was called normal": ([half_called(NEW, "scan", "normal")], [NEW]),
    "an attack had no name yet": ([relabelled(WITH_PROBES, probe="normal")], [WITH_PROBES]),
    "attacks get their own names": ([relabelled(OLD, flood="attack", scan="attack")], [OLD]),
    "normal traffic has moved": (
        [OLD],
        [NEW.with_columns(pl.col("rate") + 14 * (pl.col("label") == "normal"))],
    ),
    "a column is added": ([WITH_PROBES.drop("size")], [WITH_PROBES]),
    "a useless column is dropped": ([OLD], [NEW.drop("size")]),
    "all columns are new": ([OLD], [NEW.rename({"rate": "a", "ports": "b", "size": "c"})]),
}
CORRUPTIONS = {
    "shuffled": shuffled,
    "swapped": lambda table: relabelled(table, normal="flood", flood="normal", scan="normal"),
    "one attack called normal": lambda table: relabelled(table, scan="normal"),
    "half of normal called an attack": lambda table: half_called(table, "normal", "flood"),
    "names exchanged": lambda table: relabelled(table, flood="scan", scan="flood"),
}


@pytest.mark.parametrize("case", BETTER)
def test_a_clearly_better_model_is_promoted(rule, case):
    result = rule(*BETTER[case])
    assert result.outcome == "promoted", result.reasons


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("how", ["added", "instead", "relabelled"])
def test_a_model_of_corrupted_labels_is_refused(rule, corruption, how):
    corrupt = CORRUPTIONS[corruption]
    new = {"added": [OLD, corrupt(NEW)], "instead": [corrupt(NEW)], "relabelled": [corrupt(OLD)]}
    result = rule([OLD], new[how])
    assert result.outcome == "refused", result.reasons


def test_only_the_champions_data_gives_corrupted_labels_away(rule):
    result = rule([OLD], [relabelled(NEW, scan="normal")])
    assert result.figures["cost"]["lead"] > 5
    assert result.contradicts
    assert "recall of scan is 0%" in result.reasons[-1]


def test_dropping_a_column_does_not_hide_corrupted_labels(rule):
    assert rule([OLD], [relabelled(NEW, scan="normal").drop("size")]).outcome == "refused"


def test_a_tie_leaves_the_champion(rule):
    result = rule([OLD], [OLD, NEW])
    assert (result.outcome, result.contradicts) == ("refused", False)
    assert "1.645 are needed" in result.reasons[0]


def test_a_lost_class_outweighs_a_lower_cost_unless_the_limits_allow_it(rule):
    old, new = [OLD], [flows(6, 6000, ("flood", "probe"))]
    assert rule(old, new).outcome == "refused"
    assert rule(old, new, more_missed=1, less_class_recall=1).outcome == "promoted"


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


def test_with_no_fresh_record_a_person_decides(candidate):
    one = candidate(OLD)
    knows_all = replace(one, learned=one.records["unit"])
    result = judge(one, knows_all, Gate(), candidate.plan)
    assert result.outcome == "waiting"


def test_one_long_unit_can_show_a_lead_and_one_short_burst_cannot():
    def lead(wrong):
        theirs = ["normal"] * wrong + ["dos"] * (10_000 - wrong)
        table = pl.DataFrame({"unit": 1, "truth": "dos", "ours": "dos", "theirs": theirs})
        return PairedComparison(table, ["normal", "dos"]).cost(Threshold()).lead

    assert lead(3000) > 3
    assert lead(80) == 1


def test_a_far_better_model_may_raise_false_alarms_up_to_the_ceiling(candidate, monkeypatch):
    def outcome(alarms, **limits):
        truth = ["scan"] * 1000 + ["normal"] * 4000
        ours = ["scan"] * (1000 + alarms) + ["normal"] * (4000 - alarms)
        theirs = ["scan"] * 800 + ["normal"] * 4200
        table = pl.DataFrame({"unit": range(5000), "truth": truth, "ours": ours, "theirs": theirs})
        monkeypatch.setattr(
            "roadsentry.registry.rules.compare_on",
            lambda *_: PairedComparison(table, ["normal", "scan"]),
        )
        return judge(one, one, Gate(**limits), candidate.plan).outcome

    one = candidate(OLD)
    assert outcome(60) == "promoted"
    assert outcome(60, far_better=0) == outcome(120) == "refused"


def test_the_gate_counts_costs_as_the_choice_among_recipes_does():
    truth = ["normal"] * 1000 + ["scan"] * 10 + ["novel"] * 10
    ours = ["scan"] * 8 + ["normal"] * 992 + ["scan"] * 10 + ["unknown"] * 10
    theirs = ["normal"] * 1000 + ["unknown"] * 20
    table = pl.DataFrame({"unit": range(1020), "truth": truth, "ours": ours, "theirs": theirs})
    pair = PairedComparison(table, ["normal", "scan"])
    plain, budgeted = pair.cost(Threshold()), pair.cost(Threshold(false_alarms=0.01))
    assert (plain.ours * 1020, plain.theirs * 1020) == pytest.approx((8, 10))
    assert budgeted.ours == 0
