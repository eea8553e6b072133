"""Great Expectations suites: finding the one for a recording, loading it and running it.

The library takes seconds to import, so it is imported when a suite is first loaded.
"""

import difflib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.reading.recordings import Recording

if TYPE_CHECKING:
    import pandas as pd
    from great_expectations.core import ExpectationValidationResult
    from great_expectations.expectations import Expectation


def find_suite(recording: Recording, suites: Path) -> Path:
    """zeek-json.json, or else its family's zeek.json, or else its domain's flow.json."""
    words = recording.format.name.split("-")
    names = [*("-".join(words[:end]) for end in range(len(words), 0, -1)), recording.domain]
    for name in names:
        path = suites / f"{name}.json"
        if path.is_file():
            return path
    raise WorkspaceError(
        f"{suites} has neither {names[0]}.json nor {names[-1]}.json for {recording.name}. "
        "Restore the file, or copy it from a workspace that `roadsentry init` made."
    )


def load_suite(path: Path) -> list["Expectation"]:
    """Each expectation is built by itself, since a suite only logs the ones that it refuses."""
    try:
        suite = json.loads(path.read_bytes())
    except ValueError as error:
        raise SettingsError(f"{path} is not valid JSON: {error}. Correct it.") from error
    if not isinstance(suite, dict) or not isinstance(suite.get("expectations"), list):
        raise SettingsError(f'{path} has no list of "expectations". Add one, or mend its name.')
    return [
        _build(entry, f"{path}, expectation {number}")
        for number, entry in enumerate(suite["expectations"], 1)
    ]


def _build(entry: Any, place: str) -> "Expectation":
    from great_expectations.exceptions import GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.expectations.registry import (
        list_registered_expectation_implementations,
    )

    known = list_registered_expectation_implementations()
    kind = entry.get("type") if isinstance(entry, dict) else None
    if kind not in known:
        close = difflib.get_close_matches(str(kind), known, n=1)
        fix = f"Did you mean {close[0]}?" if close else 'Give a "type" of Great Expectations.'
        raise SettingsError(f"{place}: there is no expectation of type {kind!r}. {fix}")
    try:
        return ExpectationConfiguration(**entry).to_domain_obj()
    except (GreatExpectationsError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise SettingsError(f"{place} ({kind}) is not valid: {cause}. Correct it.") from error


def run_expectation(
    expectation: "Expectation", table: "pd.DataFrame"
) -> "ExpectationValidationResult":
    # The library hashes the whole table each time, so it gets only the columns that it needs.
    if column := getattr(expectation, "column", None):
        if not getattr(expectation, "row_condition", None):
            table = table[[column]]
    elif expectation.expectation_type.startswith("expect_table_column"):
        table = table.head(0)
    batch = _batches().get_batch({"dataframe": table})
    return batch.validate(expectation, result_format="SUMMARY")


@cache
def _batches() -> Any:
    """A context in memory, so that no suite is ever written back."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("roadsentry").add_dataframe_asset("records")
    return asset.add_batch_definition_whole_dataframe("recording")
