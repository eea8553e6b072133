"""Running a recording's suite, with results in plain words."""

import difflib
import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from roadsentry.atomic import write_text
from roadsentry.reading.recordings import Recording
from roadsentry.validation.suites import find_suite, load_suite, run_expectation

if TYPE_CHECKING:
    import pandas as pd
    from great_expectations.expectations import Expectation

# Past these a random sample is checked, which tells a share to within a tenth of a percent.
MOST_ROWS, MOST_CELLS = 500_000, 20_000_000
EXAMPLES = 5


def check_recording(
    records: pl.DataFrame, recording: Recording, suites: Path, cache: Path | None = None
) -> list[dict[str, Any]]:
    """Check records as they were read, unreadable ones included. Each result has these keys:

        recording   its name
        suite       the suite's file name
        check       what was expected, in plain words
        passed      true or false
        failures    how many of the checked rows broke it; a check that passes may tolerate a few
        checked     how many rows were checked
        sampled     whether those were a sample of the recording
        lines       the first few lines that broke it
        values      their values as text; for a check of the whole table, what was found

    Checks of the column `problem` see every record, and the others see the sound ones. A check
    with `"meta": {"optional": true}` is left out if its column is absent or wholly empty.
    Records that the same suite has checked before get their results from the folder `cache`.
    """
    path = find_suite(recording, suites)
    sample = _sample_rows(records, min(MOST_ROWS, MOST_CELLS // max(records.width, 1)))
    # The same rule as the features follow: what is not finite is missing.
    floats = pl.selectors.float()
    sample = sample.with_columns(pl.when(floats.is_finite()).then(floats))
    about = {"recording": recording.name, "suite": path.name, "sampled": len(sample) < len(records)}
    results = _run_suite_once(sample, path, cache) if cache else _run_suite(sample, path)
    return [about | result for result in results]


def _run_suite_once(sample: pl.DataFrame, suite: Path, cache: Path) -> list[dict[str, Any]]:
    cached = cache / f"{_digest(sample, suite)}.json"
    if cached.exists():
        return json.loads(cached.read_bytes())
    results = _run_suite(sample, suite)
    write_text(cached, json.dumps(results))
    return results


def _digest(sample: pl.DataFrame, suite: Path) -> str:
    rows = sample.with_columns(pl.col(pl.Categorical).cast(pl.String)).hash_rows().to_numpy()
    versions = repr([sample.schema, version("great-expectations"), pl.__version__]).encode()
    code = Path(__file__).read_bytes()
    return hashlib.sha256(rows.tobytes() + suite.read_bytes() + versions + code).hexdigest()


def _run_suite(sample: pl.DataFrame, path: Path) -> list[dict[str, Any]]:
    every_row = sample.select("line", "problem").to_pandas()
    sound_rows = sample.filter(pl.col("problem").is_null()).to_pandas()
    results = []
    for expectation in load_suite(path):
        column = getattr(expectation, "column", None)
        table = every_row if column == "problem" else sound_rows
        optional = column and (expectation.meta or {}).get("optional")
        if optional and (column not in table or table[column].isna().all()):
            continue
        results.append(
            {
                "check": expectation.description or _in_words(expectation),
                "checked": len(table),
                **_outcome(expectation, table),
            }
        )
    return results


def _sample_rows(records: pl.DataFrame, most: int) -> pl.DataFrame:
    """At most so many rows, in their order, and the same ones each time."""
    if len(records) <= most:
        return records
    return records[np.sort(np.random.default_rng(0).choice(len(records), most, replace=False))]


def _outcome(expectation: "Expectation", table: "pd.DataFrame") -> dict[str, Any]:
    column = getattr(expectation, "column", None)
    if column and column not in table:
        close = difflib.get_close_matches(column, table.columns, n=1, cutoff=0.8)
        hint = f", but {close[0]}" if close else ""
        return _failure([f"there is no column {column}{hint}"])
    outcome = run_expectation(expectation, table)
    result = outcome.result
    if "unexpected_count" in result:
        rows = result.get("partial_unexpected_index_list", [])[:EXAMPLES]
        values = result.get("partial_unexpected_list", [])[:EXAMPLES]
        return {
            "passed": bool(outcome.success),
            "failures": int(result["unexpected_count"]),
            "lines": table["line"].iloc[rows].tolist(),
            "values": list(map(_spell_cell, values)),
        }
    if outcome.success:
        return {"passed": True, "failures": 0, "lines": [], "values": []}
    if not result:
        return _failure([f"the check could not run: {_cause(outcome.exception_info or {})}"])
    if missing_columns := result.get("details", {}).get("mismatched", {}).get("missing"):
        return _failure(missing_columns)
    return _failure([str(result.get("observed_value"))])


def _spell_cell(value: object) -> str:
    is_nan = value != value
    return "empty" if value is None or is_nan else str(value).removesuffix(".0")


def _cause(exception_info: dict[str, Any]) -> str:
    """Great Expectations gives either one error, or an error for each metric."""
    for error in exception_info, *exception_info.values():
        if hasattr(error, "get") and error.get("exception_message"):
            return error["exception_message"]
    return "no result"


def _failure(values: list[str]) -> dict[str, Any]:
    return {"passed": False, "failures": len(values), "lines": [], "values": list(values)}


def _in_words(expectation: "Expectation") -> str:
    """For an expectation that a user added without a description."""
    kwargs = expectation.configuration.kwargs
    settings = ", ".join(f"{key} {value}" for key, value in kwargs.items())
    return f"{expectation.expectation_type.replace('_', ' ').capitalize()}: {settings}"
