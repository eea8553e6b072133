"""A workspace's data set: its raw files, their checks, and the processed copy."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.detection.marks import Mark
from roadsentry.errors import DataError
from roadsentry.pipeline import read_cache
from roadsentry.pipeline.dataset import DataSet, Read, read_files
from roadsentry.settings import Plan
from roadsentry.storage.layout import FILES, HELD_OUT, MARKS
from roadsentry.storage.manifest import Manifest
from roadsentry.storage.upgrade import upgrade_facts, upgrade_records

RECORDS, FACTS = "records.parquet", "dataset.json"
FAILURES_SHOWN = 5


def read_folder(plan: Plan, folder: Path) -> list[Read]:
    """Recordings are named from the folder, so that results do not depend on where it is."""
    if not any((folder / FILES).glob("[!.]*")):
        raise DataError(f"{folder / FILES} holds no files. Run `dvc pull`, or `roadsentry train`.")
    if plan.data.clean and (strays := Manifest(folder).unlisted()):
        raise DataError(
            f"{strays[0]} was put there by hand, and all of it would be learned as normal. "
            "Give `roadsentry run`, which checks it for attacks first."
        )
    reads = read_files(plan, [folder / FILES])
    reads += read_files(plan, list(folder.glob(HELD_OUT)), held_out=True)
    for read in reads:
        read.recording.name = read.recording.name.removeprefix(f"{folder.as_posix()}/")
    for mark in Mark.load_all(folder / MARKS):
        recording = replace(reads[0].recording, name=mark.recording, sources=[], warnings=[])
        reads.append(Read(recording, mark.records(folder / MARKS), held_out=False, mark=mark))
    return reads


def validate(
    plan: Plan, reads: list[Read], suites: Path, report: Path, cache: Path | None = None
) -> list[dict[str, Any]]:
    """Return the checks' results. If any failed, write the report and stop."""
    from roadsentry.reports.quality import write_quality_report
    from roadsentry.validation import check_recording

    checks = []
    for read in reads:
        if not read.mark:
            labels = plan.domain.reader.relabel(read.records["label"], plan.options)
            records = read.records.with_columns(label=labels)
            checks += check_recording(records, read.recording, suites, cache)
    report.unlink(missing_ok=True)
    if failed := [check for check in checks if not check["passed"]]:
        write_quality_report(report, plan.name, {"checks": checks})
        raise DataError(
            "\n".join(
                [
                    f"The data of {plan.name} failed {len(failed)} of {len(checks)} checks:",
                    *map(_describe_failure, failed[:FAILURES_SHOWN]),
                    f"Mend the data, or the suite in expectations/. The report is {report}",
                ]
            )
        )
    return checks


def save_data(
    plan: Plan, data: DataSet, checks: list[dict[str, Any]], folder: Path, report: Path
) -> None:
    from roadsentry.reports.quality import write_quality_report
    from roadsentry.validation import describe

    with replacing(folder) as draft:
        draft.mkdir()
        data.records.write_parquet(draft / RECORDS)
        with (draft / RECORDS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        for attachment in plan.domain.splitter.attachments(plan.options):
            digest.update(attachment.read_bytes())
        facts = {
            "domain": plan.data.domain,
            "hash": digest.hexdigest(),
            "classes": data.classes,
            **data.origin,
            "format": data.format,
            "injected": plan.injects,
            "notes": data.notes,
            "marks": [asdict(mark) for mark in data.marks],
            "checks": checks,
            "description": describe(data.records, plan.domain),
        }
        (draft / FACTS).write_text(json.dumps(facts, indent=1))
    write_quality_report(report, plan.name, facts)


def load_facts(folder: Path) -> dict[str, Any]:
    return upgrade_facts(json.loads((folder / FACTS).read_bytes()))


def scan_records(folder: Path) -> pl.LazyFrame:
    return upgrade_records(pl.scan_parquet(folder / RECORDS, glob=False))


def load_processed(folder: Path) -> DataSet:
    read_cache.clear()  # what `prepare` did not take would stay in memory through the training
    facts = load_facts(folder)
    records = scan_records(folder).collect()
    names = records["recording"].unique().cast(pl.String)
    return DataSet(
        records=records,
        classes=facts["classes"],
        simulated=facts["simulated"],
        notes=facts["notes"],
        from_inject=facts["from_inject"],
        format=facts["format"],
        marks=[Mark(**mark) for mark in facts["marks"]],
        has_test_files=names.str.starts_with(f"{HELD_OUT}/").any(),
    )


def _describe_failure(check: dict[str, Any]) -> str:
    lines = ", ".join(map(str, check["lines"][:3]))
    values = ", ".join(map(str, check["values"][:3]))
    where = f"{check['failures']:,} rows fail, at lines {lines}" if lines else "it does not hold"
    failure = f"  {check['recording']}: {check['check']}: {where}"
    return f"{failure} ({values:.200})" if values else failure
