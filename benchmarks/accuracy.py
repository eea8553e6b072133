"""Default training on real data, and the champion against LightGBM given the same file."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

import roadsentry
from benchmarks.inputs import POOL, TON_IOT, champion_of, train
from benchmarks.measure import ROADSENTRY, WORK, header, real, row, run
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.processed import load_processed
from roadsentry.pipeline.training import fit_recipe, load_data
from roadsentry.settings import Recipe, merge, read_params
from roadsentry.storage.layout import Workspace

NSL_KDD = "flow/nsl-kdd/KDDTrain+.txt.gz", "flow/nsl-kdd/KDDTest+.txt"
FLOWS = {"cicids2017": POOL, "ton-iot": TON_IOT}
DISTINCT = pl.struct("unit", "label").is_first_distinct()


def whole_pipeline() -> None:
    nsl_kdd = [real(NSL_KDD[0]), "--test", real(NSL_KDD[1])]
    datasets = {
        "cicids2017": [real(POOL)],
        "ton-iot": [real(TON_IOT)],
        "nsl-kdd": nsl_kdd,
        "nsl-kdd-budget": [*nsl_kdd, "--false-alarms", "0.01"],
        "spark": [real("can/survival-spark/fuzzy.csv")],
        "volvo": sorted(real("can/daga-volvo").iterdir()),
    }
    header("Data", "Time", "Memory", "Champion", "Missed", "False alarms", "Accuracy", "Macro F1")
    for name, arguments in datasets.items():
        workspace, trained = train(name, *arguments)
        detected = run(ROADSENTRY, "detect", name, arguments[0], "--json", cwd=workspace)
        assert json.loads(detected.output)["records"]
        best = champion_of(trained)
        row(
            name,
            f"{trained['seconds']:.0f} s",
            f"{trained['megabytes'] / 1000:.1f} GB",
            best["recipe"],
            f"{best['missed']:,} of {best['attacks']:,}",
            f"{best['false_alarms']:,} of {best['records'] - best['attacks']:,}",
            f"{best['accuracy']:.2%}",
            f"{best['macro_f1']:.3f}",
        )


def against_lightgbm(seeds: Iterable[int] = range(3), *options: str) -> None:
    """Both get the same 70% of a file, and are scored on the distinct flows of the rest."""
    header("Data", "Seed", "Records", "Champion", "Its errors", "LightGBM's")
    for name, path in FLOWS.items():
        for seed in seeds:
            training, rest = seventy_thirty(name, path, seed)
            workspace, trained = train(f"{name}-{seed}", training, *options)
            ours = score_champion(workspace, rest)
            recipe = champion_of(trained)["recipe"]
            row(
                name,
                seed,
                f"{ours['records']:,}",
                recipe,
                ours["errors"],
                lightgbm_errors(training, rest),
            )


def tuned_against_lightgbm(name: str, minutes: float = 10) -> None:
    """The winner of a search on the first seed's 70%, whether or not the gate promotes it."""
    training, rest = seventy_thirty(name, FLOWS[name], 0)
    workspace, _ = train(f"{name}-0", training)
    plan = read_params(workspace / "params.yaml").plan(workspace.name)
    data = load_processed(Workspace(workspace).processed(plan.name))
    tuned = run(ROADSENTRY, "tune", plan.name, "--minutes", minutes, "--json", cwd=workspace)
    search = json.loads(tuned.output)
    recipe = search["recipe"]
    winner = Recipe(**merge(plan.recipes[recipe].model_dump(), search["changes"]))
    plan = plan.model_copy(update={"recipes": {recipe: winner}})
    detector = fit_recipe(plan, extract_features(plan, data, winner.features), recipe).detector
    header("Data", "Trials", "CPU", "Errors before", "After", "LightGBM's", "Changes")
    row(
        name,
        len(search["trials"]),
        f"{tuned.cpu_seconds:.0f} s",
        score_champion(workspace, rest)["errors"],
        roadsentry.evaluate(detector, rest)["errors"],
        lightgbm_errors(training, rest),
        search["changes"],
    )


def seventy_thirty(name: str, path: str, seed: int) -> tuple[Path, Path]:
    """Equal flows stay on one side. The 70% keeps its repeats, as a user's file would."""
    files = WORK / f"{name}-{seed}-70.csv", WORK / f"{name}-{seed}-30.csv"
    if not files[1].exists():
        WORK.mkdir(parents=True, exist_ok=True)
        records = load_data([real(path)])[1].records
        # Not the pipeline's hash, or the 70% would lack the units of its test part.
        units, unit_of_row = np.unique(records["unit"], return_inverse=True)
        is_training = (np.random.default_rng(seed).random(len(units)) < 0.7)[unit_of_row]
        sides = records.filter(is_training), records.filter(~is_training).filter(DISTINCT)
        lines = gzip.decompress(real(path).read_bytes()).splitlines(keepends=True)
        for file, side in zip(files, sides, strict=True):
            file.write_bytes(b"".join(lines[number - 1] for number in [1, *side["line"]]))
    return files


def score_champion(workspace: Path, file: Path) -> dict:
    scored = run(ROADSENTRY, "evaluate", workspace.name, file, "--json", cwd=workspace)
    return json.loads(scored.output)


def lightgbm_errors(training: Path, rest: Path) -> int:
    """It learns from every distinct flow in `training`, with our columns and classes."""
    plan, data = load_data([training], test=[rest])
    records = data.records.filter(DISTINCT)
    learn, labels = (records["part"] != "test").to_numpy(), records["label"].to_numpy()
    profile, features = plan.domain.profiles["default"].learn_and_extract(
        records, learn, np.ones_like(learn), plan.options
    )
    categories = [profile.names.index(name) for name in profile.categories]
    model = lightgbm.LGBMClassifier(
        n_estimators=150, reg_lambda=1, min_child_weight=1, n_jobs=1, verbose=-1
    )
    model.fit(features[learn], labels[learn], categorical_feature=categories)
    return int((model.predict(features[~learn]) != labels[~learn]).sum())


if __name__ == "__main__":
    whole_pipeline()
    against_lightgbm()
    for name in FLOWS:
        tuned_against_lightgbm(name)
