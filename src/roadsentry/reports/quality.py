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
    """Each check of each suite once, with its `results` on the recordings. The worst come first."""
    by_check: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for result in checks:
        by_check.setdefault((result["suite"], result["check"]), []).append(result)
    groups = [
        {
            "suite": suite,
            "check": check,
            "results": results,
            "passed": all(result["passed"] for result in results),
            "faults": [result for result in results if result["failures"] or not result["passed"]],
        }
        for (suite, check), results in by_check.items()
    ]
    return sorted(groups, key=lambda group: (group["passed"], not group["faults"]))
