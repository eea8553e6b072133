"""The five papers' experiments, as changes to the recipes in `params.yaml`.

Published figures are accuracies, from the table that each comment names.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from roadsentry.settings import Recipe, choose
from roadsentry.studies.design import (
    PAPERS,
    Claim,
    Entry,
    Experiment,
    Folds,
    Holdout,
    Leak,
    PublishersTest,
    Study,
)

Recipes = Mapping[str, Recipe]
Settings = dict[str, Any]

CAR_HACKING, CICIDS, NSL_KDD, TON_IOT = "car-hacking", "cicids2017", "nsl-kdd", "ton-iot"


def _estimator(path: str, **settings: Any) -> Settings:
    return {"name": f"sklearn.{path}", **settings}


KNN = _estimator("neighbors.KNeighborsClassifier", n_neighbors=5)
TREE = _estimator("tree.DecisionTreeClassifier")


def cascade(recipes: Recipes) -> Study:
    def network(single: bool, components: int) -> Recipe:
        recipe = _papers(recipes, "cascade", single=single, epochs=300)
        return _set_step(recipe, "pca", components=components)

    # Table 6 (the first stage's accuracy) and Table 5.
    sweeps = {
        "cascade": [0.97704, 0.99254, 0.99756, 0.99996, *[1.0] * 7],
        "single network": [
            *(0.97386, 0.99282, 0.99772, 0.9999, 0.99994, 0.99992),
            *(0.99994, 0.99992, 0.99996, 0.9999, 0.9998),
        ],
    }
    sweep = [
        Entry(
            f"{name}, {count}",
            network(name != "cascade", count),
            {CAR_HACKING: accuracy},
            rounds=1,
            sample=50_000,
            reduced={"epochs": 60},
        )
        for name, accuracies in sweeps.items()
        for count, accuracy in enumerate(accuracies, 1)
    ]
    pair = [  # Table 4
        Entry(name, network(single, 9), {CAR_HACKING: accuracy}, rounds=5, reduced={"epochs": 60})
        for name, single, accuracy in (("cascade", False, 0.9999), ("single network", True, 0.9998))
    ]
    title = "cascade against one network"
    return Study(
        "cascade",
        "CascadMLIDS: A Cascaded Machine Learning Framework for Intrusion Detection System in "
        "VANET",
        [
            Experiment(title, Holdout(0.2, 0.1), "raw", pair),
            Experiment("principal components", Folds(5), "raw", sweep, sweep=True),
        ],
        domains=("can",),
        leaks=(Leak.IDENTIFIERS, Leak.CLEAN_FILES, Leak.SHUFFLED),
        traced=(title, "single network"),
        claims=[
            Claim(
                "The cascade passes fewer attacks as normal (published: 61 against 85)",
                (title, "cascade"),
                (title, "single network"),
                "recall",
            )
        ],
        records={CAR_HACKING: 3_320_389},
        notes=["With one class of attack, the cascade and the single network are the same model."],
    )


def dfsenet(recipes: Recipes) -> Study:
    # Without a validation part, each layer is judged on the fifth that each of its folds holds out.
    net = _papers(recipes, "dfsenet", depth=3, most_rows=10**9)
    plain = _without(net, "smote_undersample")
    forest = {"name": "forest", "trees": 20}
    boosted = {"name": "boosted", "rounds": 30, "learning_rate": 0.3, "bins": 63}
    reduced = {"most_rows": 40_000, "trees": 12, "rounds": 15}
    grown = Entry("dfsenet", net, {CICIDS: 0.992, CAR_HACKING: 0.98}, rounds=5, reduced=reduced)

    def part(name: str, recipe: Recipe, model: Settings, published: float | None = None) -> Entry:
        figures = {CICIDS: published} if published else {}
        return Entry(name, recipe.model_copy(update={"model": model}), figures, 2, 100_000)

    def balanced(step: str) -> Recipe:
        return plain.model_copy(update={"steps": [*plain.steps, {"name": step}]})

    models = [  # Tables 4 and 6
        replace(grown, layers="grown"),
        replace(grown, name="one stacked layer", published={CICIDS: 0.976}, layers=1),
        part("decision tree", net, TREE, 0.977),
        part("random forest", net, forest, 0.982),
        part("extra trees", net, forest | {"extra": True}),
        part("XGBoost", net, boosted | {"library": "xgboost"}, 0.955),
        part("LightGBM", net, boosted),
    ]
    depths = [replace(grown, name=f"dfsenet, {n}", published={}, layers=n) for n in (1, 2, 3)]
    balancing = [  # Figure 6
        part("both kinds of sampling", net, forest),
        part("none", plain, forest, 0.97),
        part("class weights", balanced("class_weights"), forest),
        part("sample weights", balanced("sample_weights"), forest),
        part("undersampling", balanced("undersample"), forest),
    ]
    axes = [  # Table 3
        part("with PCA", net, forest, 0.98),
        part("without PCA", _without(net, "pca"), forest, 0.99),
    ]
    split = Holdout(0.3)
    return Study(
        "dfsenet",
        "Smart Collaborative Intrusion Detection System for Securing Vehicular Networks Using "
        "Ensemble Machine Learning Model",
        [
            Experiment("models", split, "family", models),
            Experiment("depth", split, "family", depths, sweep=True),
            Experiment("balancing a random forest", split, "family", balancing),
            Experiment("PCA before a random forest", split, "family", axes),
        ],
        domains=("flow", "can"),
        leaks=(Leak.PREPARED_FIRST, Leak.SHUFFLED),
        traced=("models", "random forest"),
        claims=[
            Claim(
                "Depth helps: three layers have a higher recall than one (published: 98.8% "
                "against 93.4%)",
                ("depth", "dfsenet, 3"),
                ("depth", "dfsenet, 1"),
                "macro_recall",
            ),
        ],
        # Table 2 has 70% of the first. The second is the cascade paper's, as this one gives none.
        records={CICIDS: 2_079_156, CAR_HACKING: 3_320_389},
        without=("Infiltration",),
    )


def forest(recipes: Recipes) -> Study:
    balanced = _set_step(_papers(recipes, "forest"), "information_gain", relative=False)
    selected = _without(balanced, "oversample")
    # The paper used Orange, whose AdaBoost boosts whole trees and whose MLP scales its inputs.
    tree = TREE | {"min_samples_leaf": 2, "max_depth": 100}
    adaboost = _estimator("ensemble.AdaBoostClassifier", n_estimators=50, estimator=TREE)
    mlp = _estimator("neural_network.MLPClassifier", hidden_layer_sizes=[100], max_iter=200)

    def stage(name: str, recipe: Recipe, rounds: int, accuracies: list[float]) -> Experiment:
        def using(model: Settings, *steps: Settings) -> Recipe:
            return recipe.model_copy(update={"model": model, "steps": [*recipe.steps, *steps]})

        published = [{CICIDS: accuracy} for accuracy in accuracies]
        entries = [
            Entry("random forest", recipe, published[0], rounds),
            Entry("AdaBoost", using(adaboost), published[1], 1, 10_000),
            Entry("MLP", using(mlp, {"name": "quantile"}), published[2], 1, 5_000),
            Entry("decision tree", using(tree), published[3], 1, 50_000),
            Entry("KNN", using(KNN), published[4], 1, 20_000),
            Entry("random forest of depth 5", using(recipe.model | {"depth": 5}), rounds=1),
        ]
        return Experiment(name, Folds(10), "family", entries)

    names = "selection and balancing", "selection", "plain"
    plain = _without(selected, "information_gain")
    return Study(
        "forest",
        "Connected Vehicles Security: A Lightweight Machine Learning Model to Detect VANET Attacks",
        [  # Tables 12, 11 and 9
            stage(names[0], balanced, 5, [0.998, 0.997, 0.991, 0.985, 0.984]),
            stage(names[1], selected, 5, [0.995, 0.993, 0.989, 0.979, 0.969]),
            stage(names[2], plain, 5, [0.995, 0.993, 0.989, 0.979, 0.969]),
        ],
        domains=("flow",),
        leaks=(Leak.BALANCED_FIRST, Leak.PREPARED_FIRST, Leak.SHUFFLED),
        traced=(names[0], "random forest"),
        claims=[
            Claim(
                "Balancing raises the forest's accuracy (published: 99.8% against 99.5%)",
                (names[0], "random forest"),
                (names[1], "random forest"),
                "accuracy",
            )
        ],
        records={CICIDS: 91_830},
        notes=["The paper states a depth of 5. The recipe sets no limit, and a row shows depth 5."],
    )


def fscb(recipes: Recipes) -> Study:
    # The paper's fifteen are whole columns, such as `service`, and not their one-hot indicators.
    recipe = _papers(recipes, "fscb", rows_per_tree=None)
    first = "impute", "mutual_information"
    steps = sorted(recipe.steps, key=lambda step: step.get("name") not in first)
    recipe = recipe.model_copy(update={"steps": steps})

    def published(*accuracies: float) -> dict[str, float]:
        return dict(zip((NSL_KDD, TON_IOT, CICIDS), accuracies, strict=True))

    def rival(name: str, model: Settings, sample: int, *accuracies: float) -> Entry:
        changed = recipe.model_copy(update={"model": model})
        return Entry(name, changed, published(*accuracies), 1, sample)

    linear = _estimator("linear_model.LogisticRegression", max_iter=200)
    ours = Entry("fscb", recipe, published(0.999, 1.0, 0.999), reduced={"trees": 30})
    models = [  # Tables 3, 4 and 5
        ours,
        rival("logistic regression", linear, 100_000, 0.976, 0.739, 0.999),
        rival("KNN", KNN, 30_000, 0.998, 0.998, 0.999),
        rival("decision tree", TREE, 400_000, 0.998, 1.0, 0.999),
        rival("SVM", _estimator("svm.SVC"), 8_000, 0.996, 0.5, 0.18),
    ]
    unseen = [replace(ours, published={}, rounds=1)]
    return Study(
        "fscb",
        "FSCB-IDS: Feature Selection and Minority Class Balancing for Attacks Detection in VANETs",
        [
            Experiment("models", Folds(10), "binary", models),
            Experiment("publisher's test file", PublishersTest(), "binary", unseen, True),
        ],
        domains=("flow",),
        leaks=(Leak.BALANCED_FIRST, Leak.IDENTIFIERS, Leak.SHUFFLED),
        traced=("models", "fscb"),
        # The paper gives no sizes. These are the published files'.
        records={NSL_KDD: 125_973, TON_IOT: 211_043, CICIDS: 2_830_743},
    )


def sequence(recipes: Recipes) -> Study:
    names = "cnn-lstm", "cnn", "lstm"
    reduced = {"epochs": 40, "epoch_rows": 4096, "learning_rate": 0.003}

    def entry(name: str) -> Entry:
        recipe = _papers(recipes, name, epochs=300, learning_rate=0.0003)
        scaled = recipe.model_copy(update={"steps": [{"name": "min_max"}]})
        return Entry(name, scaled, rounds=4, reduced=reduced)

    entries = [entry(name) for name in names]
    checked = [Entry(name, recipes[name], rounds=1, reduced=reduced) for name in names]
    split = Holdout(0.2, 0.1)
    return Study(
        "sequence",
        "Deep learning-based multi-class misbehavior classification in fog-enabled vehicular ad "
        "hoc networks",
        [
            Experiment("20 classes", split, "raw", entries),
            Experiment("3 classes", split, "family", entries),
            Experiment("20 classes, from plausibility checks", split, "raw", checked, True),
        ],
        domains=("v2x",),
        leaks=(Leak.IDENTIFIERS, Leak.TRUE_SENDERS, Leak.SHUFFLED),
        traced=("20 classes", "cnn-lstm"),
        notes=[
            "We have no copy of this paper's results or layer sizes, so no published figure is "
            "shown. The noise fields are not among the inputs. A table has as many of the 20 "
            "classes as the files hold."
        ],
    )


STUDIES: dict[str, Callable[[Recipes], Study]] = {
    paper.__name__: paper for paper in (cascade, dfsenet, forest, fscb, sequence)
}


def _papers(recipes: Recipes, name: str, **model: Any) -> Recipe:
    """A recipe on the papers' inputs, with the settings that its paper states."""
    recipe = choose(recipes, name, "recipes in params.yaml")
    return recipe.model_copy(update={"features": PAPERS, "model": recipe.model | model})


def _set_step(recipe: Recipe, name: str, **settings: Any) -> Recipe:
    steps = [step | settings if step.get("name") == name else step for step in recipe.steps]
    return recipe.model_copy(update={"steps": steps})


def _without(recipe: Recipe, name: str) -> Recipe:
    return recipe.model_copy(update={"steps": [s for s in recipe.steps if s.get("name") != name]})
