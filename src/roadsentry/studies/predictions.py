"""Splits for a method that runs elsewhere, and the predictions that it hands back.

seed,record,label,score
0,17,DoS,0.98
"""

from pathlib import Path
from typing import Any, cast

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.errors import DataError
from roadsentry.evaluation.metrics import trade_off
from roadsentry.evaluation.outcomes import numbered, score_records
from roadsentry.evaluation.scores import Evaluation, Scores
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.reading.delimited import find_layout, read_rows
from roadsentry.reading.recordings import NORMAL, UNKNOWN
from roadsentry.reading.sources import find_sources
from roadsentry.reports.wording import counted
from roadsentry.studies.data import StudyData
from roadsentry.studies.trials import Trial

LEARNED = ("train", "validation")
COLUMNS = "seed, record, label and, if there is one, score"


def export_splits(data: StudyData, folder: Path, seeds: int) -> list[Path]:
    """A Parquet file for each seed. It holds nothing that tells a test record's class."""
    paths = [folder / f"seed-{number}.parquet" for number in range(seeds)]
    for number, path in enumerate(paths):
        scored = pl.any_horizontal(usable(part) for part in (*LEARNED, "test"))
        part = pl.when(scored).then(pl.col("part").cast(pl.String)).otherwise(pl.lit("context"))
        records = data.pipeline_split(number).records.with_row_index("record")
        table = records.with_columns(
            part=part,
            label=pl.when(part.is_in(LEARNED)).then("label"),
            recording=pl.col("recording").rle_id(),
        ).drop(
            "line",
            "problem",
            "context_only",
            "injected",
            *data.plan.domain.reader.identifiers(records),
        )
        with replacing(path) as draft:
            first = pl.lit(number).alias("seed"), "record", "part", "label"
            table.select(*first, pl.exclude("record", "part", "label")).write_parquet(draft)
    return paths


def score_predictions(data: StudyData, path: Path, seeds: int) -> list[Trial]:
    """A method that ran elsewhere, as if each seed had been a trial here."""
    table = _read(path)
    trials: list[Trial] = []
    for seed in range(seeds):
        split = data.pipeline_split(seed)
        test = _score(_judged(path, table, data, seed, split), split.classes, data)
        learned = split.records.select(usable("train").sum()).item()
        trials.append({"test": test, "notes": [], "test_to_train": test["records"] / learned})
    return trials


def evaluate_predictions(data: StudyData, paths: list[Path]) -> Evaluation:
    """The scores that `evaluate` gives, over all the seeds that the files hold."""
    judged: list[pl.DataFrame] = []
    classes: dict[str, None] = {}
    for path in paths:
        table = _read(path)
        for seed in table["seed"].unique().sort():
            split = data.pipeline_split(seed)
            copy = pl.format("{} ({})", "recording", pl.lit(len(judged)))
            judged.append(_judged(path, table, data, seed, split).with_columns(recording=copy))
            classes |= dict.fromkeys(split.classes)
    scores = dict[str, Any](_score(pl.concat(judged), list(classes), data))
    by_seed = [dict[str, Any](_score(records, list(classes), data)) for records in judged]
    del scores["curve"]
    # Seeds share test records, so together they support no tighter a bound than each does.
    for key in "false_alarm_rate_bound", "false_incidents_per_hour_bound":
        scores[key] = max((of_seed[key] for of_seed in by_seed if of_seed[key]), default=None)
    facts = data.dataset.origin | {"injected": data.plan.data.clean}
    warnings = []
    if len(judged) > 1:
        warnings.append(f"These are the test parts of {len(judged)} seeds together.")
    return cast(Evaluation, scores | facts | {"warnings": warnings})


def _read(path: Path) -> pl.DataFrame:
    """Without a `score`, a record's is 0 if it is called normal, and otherwise 1."""
    source = find_sources([path])[0] if not path.is_dir() else None
    if not source or not (layout := find_layout(source)):
        raise DataError(f"{path} is not a CSV table. Give one with the columns {COLUMNS}.")
    names = layout.names
    if len(set(names)) < len(names) or not {"seed", "record", "label"} <= set(names):
        raise DataError(f"{path} has the columns {', '.join(names[:12])}. It needs {COLUMNS}.")
    numbers = [name for name in ("seed", "record", "score") if name in names]
    schema = {name: pl.Float64 if name in numbers else pl.String for name in names}
    chunks = list(read_rows(source, layout, schema))
    if not sum(map(len, chunks)):
        raise DataError(f"{path} holds no predictions. Give one for each test record.")
    table = pl.concat(chunks, how="vertical_relaxed").with_columns(
        pl.col("label").str.to_lowercase(), pl.col(numbers).cast(pl.Float64, strict=False)
    )
    if "score" not in names:
        table = table.with_columns(score=(pl.col("label") != NORMAL).cast(pl.Float64))
    places = pl.col("seed", "record")
    sound = pl.all_horizontal(
        places.is_between(0, 2**31) & (places % 1 == 0),
        pl.col("score").is_finite(),
        pl.col("label").is_not_null(),
        pl.col("problem").is_null(),
    )
    bad = table.filter(~sound.fill_null(False))
    if len(bad):
        raise DataError(
            f"{path}, line {bad['line'][0]}: a prediction needs a whole seed and record, a label "
            "and a number as its score. Mend that line."
        )
    return table.select(places.cast(pl.UInt32), "line", "label", "score")


def _score(records: pl.DataFrame, classes: list[str], data: StudyData) -> Scores:
    scores = records["score_"].to_numpy()
    return {
        **score_records(records, records["verdict_"], scores, classes, data.plan.domain),
        "curve": trade_off((records["label"] != NORMAL).to_numpy(), scores),
    }


def _judged(
    path: Path, table: pl.DataFrame, data: StudyData, seed: int, split: DataSet
) -> pl.DataFrame:
    """One seed's test records with their predictions. Each must have one, and no other record."""
    test = numbered(split.records, data.plan.domain).filter(usable("test"))
    predicted = table.filter(pl.col("seed") == seed).sort("record")
    if predicted.is_empty():
        raise DataError(f"{path} has no predictions for seed {seed}. Add them, or lower --seeds.")
    if not predicted["record"].equals(test["record"]):
        lacking = (~test["record"].is_in(predicted["record"].implode())).sum()
        others = len(predicted) - len(test) + lacking
        raise DataError(
            f"{path} does not fit the test part of {data.name} under seed {seed}: it lacks "
            f"{lacking:,} of its {counted(len(test), 'record')}, and has "
            f"{others:,} others or repeats. Predict each record whose "
            "part is `test`. If the data or its settings changed, run `roadsentry splits` again."
        )
    classes = {name.lower(): name for name in [*split.classes, UNKNOWN]}
    odd = predicted.filter(~pl.col("label").is_in(classes.keys()))
    if len(odd):
        raise DataError(
            f"{path}, line {odd['line'][0]}: there is no class {odd['label'][0]!r}. "
            f"Use one of: {', '.join(classes.values())}."
        )
    return test.with_columns(
        verdict_=predicted["label"].replace_strict(classes), score_=predicted["score"]
    )
