"""The five papers' experiments, as changes to the recipes in `params.yaml`.

Published figures are accuracies, from the table that each comment names.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from roadsentry.domains import get_domain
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
# Whatever its traffic, each paper gives its models a plain table, as the papers on flows do.
TABLE_PROFILE = get_domain("flow").profiles["default"]


def _estimator(path: str, **settings: Any) -> Settings:
    return {"name": f"sklearn.{path}", **settings}


KNN = _estimator("neighbors.KNeighborsClassifier", n_neighbors=5)
TREE = _estimator("tree.DecisionTreeClassifier")


def cascade(recipes: Recipes) -> Study:
    def entry(name: str, accuracy: float) -> Entry:
        recipe = _cascade_recipe(recipes, name, components=9)
        return Entry(name, recipe, {CAR_HACKING: accuracy}, rounds=5, reduced={"epochs": 60})

    pair = [entry("cascade", 0.9999), entry("single network", 0.9998)]  # Table 4
    sweep = _component_sweep(recipes)
    title = "cascade against one network"
    return Study(
        "cascade",
        "CascadMLIDS: A Cascaded Machine Learning Framework for Intrusion Detection System in "
        "VANET",
        [
            Experiment(title, Holdout(test=0.2, validation=0.1), "raw", pair),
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


def _component_sweep(recipes: Recipes) -> list[Entry]:
    # Table 6 (the first stage's accuracy) and Table 5, for one to eleven components.
    published = {
        "cascade": [0.97704, 0.99254, 0.99756, 0.99996, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
        "single network": [
            0.97386, 0.99282, 0.99772, 0.9999, 0.99994, 0.99992,
            0.99994, 0.99992, 0.99996, 0.9999, 0.9998,
        ],
    }  # fmt: skip
    return [
        Entry(
            f"{name}, {components}",
            _cascade_recipe(recipes, name, components),
            {CAR_HACKING: accuracy},
            rounds=1,
            sample=50_000,
            reduced={"epochs": 60},
        )
        for name, accuracies in published.items()
        for components, accuracy in enumerate(accuracies, 1)
    ]


def _cascade_recipe(recipes: Recipes, name: str, components: int) -> Recipe:
    recipe = _papers(recipes, "cascade", single=name == "single network", epochs=300)
    return _set_step(recipe, "pca", components=components)


def dfsenet(recipes: Recipes) -> Study:
    # Without a validation part, each layer is judged on the fifth that each of its folds holds out.
    net = _papers(recipes, "dfsenet", depth=3, most_rows=10**9)
    return Study(
        "dfsenet",
        "Smart Collaborative Intrusion Detection System for Securing Vehicular Networks Using "
        "Ensemble Machine Learning Model",
        _dfsenet_experiments(net),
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


def _dfsenet_experiments(net: Recipe) -> list[Experiment]:
    plain = _without(net, "smote_undersample")
    forest = {"name": "forest", "trees": 20}
    boosted = {"name": "boosted", "rounds": 30, "learning_rate": 0.3, "bins": 63}
    reduced = {"most_rows": 40_000, "trees": 12, "rounds": 15}
    grown = Entry("dfsenet", net, {CICIDS: 0.992, CAR_HACKING: 0.98}, rounds=5, reduced=reduced)
    models = [  # Tables 4 and 6
        replace(grown, layers="grown"),
        replace(grown, name="one stacked layer", published={CICIDS: 0.976}, layers=1),
        _learner("decision tree", net, TREE, published=0.977),
        _learner("random forest", net, forest, published=0.982),
        _learner("extra trees", net, forest | {"extra": True}),
        _learner("XGBoost", net, boosted | {"library": "xgboost"}, published=0.955),
        _learner("LightGBM", net, boosted),
    ]
    depths = [replace(grown, name=f"dfsenet, {n}", published={}, layers=n) for n in (1, 2, 3)]
    balancing = [  # Figure 6
        _learner("both kinds of sampling", net, forest),
        _learner("none", plain, forest, published=0.97),
        _learner("class weights", _with_step(plain, "class_weights"), forest),
        _learner("sample weights", _with_step(plain, "sample_weights"), forest),
        _learner("undersampling", _with_step(plain, "undersample"), forest),
    ]
    axes = [  # Table 3
        _learner("with PCA", net, forest, published=0.98),
        _learner("without PCA", _without(net, "pca"), forest, published=0.99),
    ]
    split = Holdout(test=0.3)
    return [
        Experiment("models", split, "family", models),
        Experiment("depth", split, "family", depths, sweep=True),
        Experiment("balancing a random forest", split, "family", balancing),
        Experiment("PCA before a random forest", split, "family", axes),
    ]


def _learner(name: str, recipe: Recipe, model: Settings, published: float | None = None) -> Entry:
    """One model on its own, after the steps of a recipe of the DFSENet paper."""
    figures = {CICIDS: published} if published else {}
    return Entry(name, _with_model(recipe, model), figures, rounds=2, sample=100_000)


def forest(recipes: Recipes) -> Study:
    balanced = _set_step(_papers(recipes, "forest"), "information_gain", relative=False)
    selected = _without(balanced, "oversample")
    names = "selection and balancing", "selection", "plain"
    plain = _without(selected, "information_gain")
    return Study(
        "forest",
        "Connected Vehicles Security: A Lightweight Machine Learning Model to Detect VANET Attacks",
        [  # Tables 12, 11 and 9
            _forest_experiment(names[0], balanced, [0.998, 0.997, 0.991, 0.985, 0.984]),
            _forest_experiment(names[1], selected, [0.995, 0.993, 0.989, 0.979, 0.969]),
            _forest_experiment(names[2], plain, [0.995, 0.993, 0.989, 0.979, 0.969]),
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


def _forest_experiment(name: str, recipe: Recipe, accuracies: list[float]) -> Experiment:
    """The forest and its rivals after the same steps. `accuracies` are in the entries' order."""
    # The paper used Orange, whose AdaBoost boosts whole trees and whose MLP scales its inputs.
    tree = TREE | {"min_samples_leaf": 2, "max_depth": 100}
    adaboost = _estimator("ensemble.AdaBoostClassifier", n_estimators=50, estimator=TREE)
    mlp = _estimator("neural_network.MLPClassifier", hidden_layer_sizes=[100], max_iter=200)
    scaled = _with_step(recipe, "quantile")
    shallow = _with_model(recipe, recipe.model | {"depth": 5})
    published = [{CICIDS: accuracy} for accuracy in accuracies]
    entries = [
        Entry("random forest", recipe, published[0], rounds=5),
        Entry("AdaBoost", _with_model(recipe, adaboost), published[1], rounds=1, sample=10_000),
        Entry("MLP", _with_model(scaled, mlp), published[2], rounds=1, sample=5_000),
        Entry("decision tree", _with_model(recipe, tree), published[3], rounds=1, sample=50_000),
        Entry("KNN", _with_model(recipe, KNN), published[4], rounds=1, sample=20_000),
        Entry("random forest of depth 5", shallow, rounds=1),
    ]
    return Experiment(name, Folds(10), "family", entries)


def fscb(recipes: Recipes) -> Study:
    # The paper's fifteen are whole columns, such as `service`, and not their one-hot indicators.
    recipe = _papers(recipes, "fscb", rows_per_tree=None)
    first = "impute", "mutual_information"
    steps = sorted(recipe.steps, key=lambda step: step.get("name") not in first)
    recipe = recipe.model_copy(update={"steps": steps})

    def published(nsl_kdd: float, ton_iot: float, cicids: float) -> dict[str, float]:
        return {NSL_KDD: nsl_kdd, TON_IOT: ton_iot, CICIDS: cicids}

    def rival(name: str, model: Settings, figures: dict[str, float], sample: int) -> Entry:
        return Entry(name, _with_model(recipe, model), figures, rounds=1, sample=sample)

    linear = _estimator("linear_model.LogisticRegression", max_iter=200)
    ours = Entry("fscb", recipe, published(0.999, 1.0, 0.999), reduced={"trees": 30})
    models = [  # Tables 3, 4 and 5
        ours,
        rival("logistic regression", linear, published(0.976, 0.739, 0.999), sample=100_000),
        rival("KNN", KNN, published(0.998, 0.998, 0.999), sample=30_000),
        rival("decision tree", TREE, published(0.998, 1.0, 0.999), sample=400_000),
        rival("SVM", _estimator("svm.SVC"), published(0.996, 0.5, 0.18), sample=8_000),
    ]
    unseen = [replace(ours, published={}, rounds=1)]
    return Study(
        "fscb",
        "FSCB-IDS: Feature Selection and Minority Class Balancing for Attacks Detection in VANETs",
        [
            Experiment("models", Folds(10), "binary", models),
            Experiment(
                "publisher's test file", PublishersTest(), "binary", unseen, leak_free_only=True
            ),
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
    split = Holdout(test=0.2, validation=0.1)
    return Study(
        "sequence",
        "Deep learning-based multi-class misbehavior classification in fog-enabled vehicular ad "
        "hoc networks",
        [
            Experiment("20 classes", split, "raw", entries),
            Experiment("3 classes", split, "family", entries),
            Experiment(
                "20 classes, from plausibility checks", split, "raw", checked, leak_free_only=True
            ),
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


def _with_model(recipe: Recipe, model: Settings) -> Recipe:
    return recipe.model_copy(update={"model": model})


def _with_step(recipe: Recipe, name: str) -> Recipe:
    return recipe.model_copy(update={"steps": [*recipe.steps, {"name": name}]})


def _without(recipe: Recipe, name: str) -> Recipe:
    steps = [step for step in recipe.steps if step.get("name") != name]
    return recipe.model_copy(update={"steps": steps})
