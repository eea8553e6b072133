"""Default training on real data, and the champion against a tuned LightGBM on the same splits."""

import json

import lightgbm
import numpy as np
from sklearn.metrics import f1_score

from benchmarks.inputs import POOL, champion_of, train
from benchmarks.measure import ROADSENTRY, header, real, row, run
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.settings import Plan

TON_IOT = "flow/ton-iot/train_test_network.csv.gz"
NSL_KDD = "flow/nsl-kdd/KDDTrain+.txt.gz", "flow/nsl-kdd/KDDTest+.txt"


def whole_pipeline() -> dict[str, str]:
    """Return each data set's champion."""
    nsl_kdd = [real(NSL_KDD[0]), "--test", real(NSL_KDD[1])]
    datasets = {
        "cicids2017": [real(POOL)],
        "ton-iot": [real(TON_IOT)],
        "nsl-kdd": nsl_kdd,
        "nsl-kdd-budget": [*nsl_kdd, "--false-alarms", "0.01"],
        "spark": [real("can/survival-spark/fuzzy.csv")],
        "volvo": sorted(real("can/daga-volvo").iterdir()),
    }
    champions = {}
    header("Data", "Time", "Memory", "Champion", "Missed", "False alarms", "Accuracy", "Macro F1")
    for name, arguments in datasets.items():
        workspace, trained = train(name, *arguments)
        detected = run(ROADSENTRY, "detect", name, arguments[0], "--json", cwd=workspace)
        assert json.loads(detected.output)["records"]
        best = champion_of(trained)
        champions[name] = best["recipe"]
        row(
            *(name, f"{trained['seconds']:.0f} s", f"{trained['megabytes'] / 1000:.1f} GB"),
            best["recipe"],
            f"{best['missed']:,} of {best['attacks']:,}",
            f"{best['false_alarms']:,} of {best['records'] - best['attacks']:,}",
            *(f"{best['accuracy']:.2%}", f"{best['macro_f1']:.3f}"),
        )
    return champions


def against_lightgbm(champions: dict[str, str]) -> None:
    """The champion's recipe is chosen with seed 0, and fitted again for each seed's split."""
    header("Data", "Seed", "Records", "Champion's errors", "LightGBM's", "Macro F1", "LightGBM's")
    for name, path in (("cicids2017", POOL), ("ton-iot", TON_IOT)):
        for seed in range(3):
            plan, data = load_data([real(path)], settings={"seed": seed})
            features = extract_features(plan, data, "default")
            detector = fit_recipe(plan, features, champions[name]).detector
            ours = score_part(detector, data.records, "test", plan.threshold.miss_cost).scores
            errors, macro_f1 = lightgbm_scores(plan, data)
            scores = f"{ours['macro_f1']:.3f}", f"{macro_f1:.3f}"
            row(name, seed, f"{ours['records']:,}", ours["errors"], errors, *scores)


def lightgbm_scores(plan: Plan, data: DataSet) -> tuple[int, float]:
    features = extract_features(plan, data, "default")
    categories = [features.profile.names.index(name) for name in features.profile.categories]
    model = lightgbm.LGBMClassifier(n_estimators=150, reg_lambda=1, min_child_weight=1, verbose=-1)
    model.fit(features.train.features, features.train.labels, categorical_feature=categories)
    test = data.records.select(usable("test")).to_series()
    verdicts = np.array(data.classes)[
        model.predict(features.profile.extract(data.records, test.to_numpy()))
    ]
    truth = data.records["label"].filter(test).to_numpy()
    return int((verdicts != truth).sum()), f1_score(truth, verdicts, average="macro")


if __name__ == "__main__":
    against_lightgbm(whole_pipeline())
