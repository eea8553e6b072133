"""What is said at the end of a watch."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from roadsentry.detection.incidents import Incident

NOTICES_KEPT = 1000
LARGE_SHARE = 0.2  # of the input, from which what was not watched is a warning


@dataclass
class Summary:
    """`flagged` counts records, and `muted` the flagged records and findings that were muted.

    Each of `notices` is as an incident, with the `times` that it came. Each of `unwatched` has
    a `source`, `what` was not watched, and its `share`. `mutes` says whether each muted anything.
    """

    records: int = 0
    unreadable: int = 0
    flagged: int = 0
    muted: int = 0
    incidents: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    notices: list[dict[str, Any]] = field(default_factory=list)
    unwatched: list[dict[str, Any]] = field(default_factory=list)
    mutes: dict[str, bool] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        names = "records", "unreadable", "flagged", "incidents"
        counts = {name: getattr(self, name) for name in names}
        counts |= {"notices": len(self.notices), "warnings": len(self.warnings)}
        return f"Summary({', '.join(f'{name}={count}' for name, count in counts.items())})"

    def has_room_for_notice(self) -> bool:
        """If it has none, that becomes a warning."""
        if len(self.notices) >= NOTICES_KEPT:
            self.warn(f"Only the first {NOTICES_KEPT:,} notices are listed.")
        return len(self.notices) < NOTICES_KEPT

    def add_notice(self, notice: Incident) -> dict[str, Any]:
        entry = notice.as_json() | {"times": 1}
        self.notices.append(entry)
        return entry

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def add_unwatched(self, source: str, shares: dict[str, float]) -> None:
        for what, share in shares.items():
            self.unwatched.append({"source": source, "what": what, "share": round(share, 6)})
            amount = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
            message = f"{source}: not watched: {amount} of the {what}"
            if share >= LARGE_SHARE:
                self.warnings.append(message)
            else:
                self.notes.append(message)
