"""The data-quality report of one data set."""

from pathlib import Path
from typing import Any

from roadsentry.reading.recordings import caveat, is_simulated
from roadsentry.reports.page import write_page


def write_quality_report(path: Path, name: str, facts: dict[str, Any]) -> None:
    """`facts` holds only `checks` when the data got no further than those."""
    simulated = any(is_simulated(check["recording"]) for check in facts["checks"])
    write_page(
        path,
        "quality.html",
        name=name,
        facts=facts,
        checks=group_checks(facts["checks"]),
        caveat=caveat({"simulated": simulated} | facts | {"injected": False}),
    )


def group_checks(checks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each check of each suite once, with its `runs` on the recordings. The worst come first."""
    by_check: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for check in checks:
        by_check.setdefault((check["suite"], check["check"]), []).append(check)
    groups = [
        {
            "suite": suite,
            "check": check,
            "runs": runs,
            "passed": all(run["passed"] for run in runs),
            "faults": [run for run in runs if run["failures"] or not run["passed"]],
        }
        for (suite, check), runs in by_check.items()
    ]
    return sorted(groups, key=lambda group: (group["passed"], not group["faults"]))
