import numpy as np
import polars as pl
import pytest

from roadsentry.domains import get_domain
from roadsentry.settings import Recipe
from roadsentry.studies.design import PAPERS, Folds, Holdout, Leak, PublishersTest
from roadsentry.studies.planning import paper
from roadsentry.studies.protocols import Protocol, leaks_in

FOUR_FOLDS = Folds(4)


def rows_of(data, leaks=(), scheme=FOUR_FOLDS, number=0, steps=(), **more):
    """The rows, and the names of the steps that are left."""
    recipe = Recipe(steps=[{"name": name} for name in steps], model={"name": "forest"})
    features, left = Protocol(data, leaks, scheme, "raw", PAPERS, **more).rows(number, recipe)
    return features, [step["name"] for step in left.steps]


def shared(features):
    """How many scored rows have an equal among the training rows."""
    learned = {row.tobytes() for row in features.train.features}
    return sum(row.tobytes() in learned for row in features.held_out.features)


def write_table(path, rows=400, seed=0):
    """Every flow comes three times, and the attacks come from one address."""
    rng = np.random.default_rng(seed)
    attack = rng.random(rows) < 0.3
    table = pl.DataFrame(
        {
            "src_ip": np.where(attack, "10.0.0.66", "10.0.0.1"),
            "bytes": rng.normal(500, 100, rows).round(3),
            "packets": rng.integers(1, 9, rows),
            "label": np.where(attack, "flood", "normal"),
        }
    )
    pl.concat([table] * 3).write_csv(path)
    return path


@pytest.fixture(scope="module")
def repeats(tmp_path_factory, data_of):
    return data_of(write_table(tmp_path_factory.mktemp("repeats") / "flows.csv"))


@pytest.mark.parametrize("scheme", [Folds(4), Holdout(0.3, 0.1)])
@pytest.mark.parametrize("number", range(3))
def test_equal_rows_cross_the_split_only_when_shuffled(repeats, scheme, number):
    assert shared(rows_of(repeats, (), scheme, number)[0]) == 0
    assert shared(rows_of(repeats, (Leak.SHUFFLED,), scheme, number)[0]) > 100


def test_folds_score_each_unit_once(flows):
    scored = [rows_of(flows, number=number)[0].held_out.units for number in range(4)]
    assert sorted(np.concatenate(scored)) == sorted(flows.dataset.records["unit"].unique())


def test_a_holdout_uses_every_unit(flows):
    features = rows_of(flows, scheme=Holdout(0.3))[0]
    parts = features.train, features.validation, features.held_out
    assert {unit for part in parts for unit in part.units} == set(flows.dataset.records["unit"])


def test_an_address_is_a_feature_only_as_a_leak(repeats):
    assert rows_of(repeats)[0].train.names == ["bytes", "packets"]
    assert "src_ip" in rows_of(repeats, (Leak.IDENTIFIERS,))[0].train.names


def test_balancing_first_puts_copies_among_the_scored_rows(flows):
    steps = ["impute", "oversample"]
    leaky, left = rows_of(flows, (Leak.BALANCED_FIRST, Leak.SHUFFLED), steps=steps)
    assert not left and shared(leaky) > len(leaky.held_out) / 2
    honest, left = rows_of(flows, steps=steps)
    assert left == steps and shared(honest) == 0


def test_preparing_first_stops_before_the_balancing(flows):
    steps = ["impute", "min_max", "oversample"]
    features, left = rows_of(flows, (Leak.PREPARED_FIRST, Leak.SHUFFLED), steps=steps)
    assert left == steps[2:]
    assert features.held_out.features.max() <= 1


def test_a_class_that_the_paper_leaves_out_is_in_no_part(flows):
    attack = flows.dataset.classes[1]
    assert attack not in rows_of(flows, without=(attack,))[0].classes


def test_the_publishers_test_file_stays_out_of_the_folds(tmp_path, data_of):
    train, test = (
        write_table(tmp_path / "KDDTrain.csv"),
        write_table(tmp_path / "KDDTest.csv", 90, 1),
    )
    data = data_of(train, test)
    folded = rows_of(data)[0]
    assert len(set(folded.train.units) | set(folded.held_out.units)) == 400
    assert len(rows_of(data, scheme=PublishersTest())[0].held_out) == 90


def test_normal_frames_come_from_clean_files_only_where_there_is_one(
    tmp_path, params, sample, data_of
):
    study, attacked = paper(params, "cascade", "quick"), sorted(sample("can").iterdir())
    assert Leak.CLEAN_FILES not in leaks_in(study, data_of(*attacked[:2]))
    normal = [line for line in attacked[2].read_text().splitlines() if line.endswith("R")]
    (tmp_path / "clean.csv").write_text("\n".join(normal))
    data = data_of(*attacked[:2], tmp_path / "clean.csv")
    features = rows_of(data, leaks_in(study, data))[0]
    assert sum((part.labels == 0).sum() for part in (features.train, features.held_out)) == len(
        normal
    )
    assert len(features.train.names) == 11


def test_a_window_follows_the_pseudonym_unless_the_sender_leaks():
    beacons = pl.DataFrame(
        {"time": np.arange(20.0), "pseudonym": ["1"] * 15 + ["2"] * 5, "posx": np.arange(1.0, 21)}
    ).with_columns(
        *(
            pl.lit(0.0).alias(name)
            for name in ("posy", "spdx", "spdy", "aclx", "acly", "hedx", "hedy")
        ),
        recording=pl.lit("a"),
        sender=pl.lit("9"),
        label=pl.lit("normal"),
    )

    def positions(true_senders):
        windows = (
            get_domain("v2x").papers.paper_inputs(beacons, {}, true_senders).drop_nulls("label")
        )
        return windows.select(pl.selectors.ends_with("posx")).rows()

    assert positions(True) == [tuple(range(1, 11)), tuple(range(11, 21))]
    assert positions(False)[1] == (0, 0, 0, 0, 0, 16, 17, 18, 19, 20)
