"""Follows each source against the network's baseline, and decides which flagged flows alert."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.evidence import Explanation, measurement
from roadsentry.domains.flow.endpoints import Endpoints, endpoints_of, has_addresses, route
from roadsentry.domains.flow.profiles.baseline import CONTEXT, FAILED_CHECK, with_context
from roadsentry.domains.flow.profiles.column_tracker import ColumnTracker
from roadsentry.domains.flow.profiles.contacts import CONTACT
from roadsentry.domains.flow.profiles.cumulative_sums import CumulativeSums
from roadsentry.domains.flow.profiles.history import COUNTS, WINDOW_SECONDS, Window
from roadsentry.domains.flow.reader.captures import PARTIAL
from roadsentry.errors import DataError
from roadsentry.reading.recordings import UNKNOWN

if TYPE_CHECKING:
    from roadsentry.domains.flow.profiles.context import ContextProfile


class ContextTracker(ColumnTracker):
    def __init__(self, profile: "ContextProfile") -> None:
        super().__init__(profile)
        self.baseline = profile.habits
        self.window = Window()
        self.sums = CumulativeSums(self.baseline.drain, self.baseline.alarm)
        self.failed_flows = 0
        self.timeless_flows = 0
        self.exempt_flows = 0

    def update(self, records: pl.DataFrame) -> np.ndarray:
        if not has_addresses(records):
            raise DataError(
                "The flows lack the addresses by which this model knows each source. Name their "
                "columns, as in --column src_ip=COLUMN --column dst_ip=COLUMN."
            )
        baseline = self.baseline
        flows = endpoints_of(records)
        is_new = baseline.known.is_new_contact(flows)
        new_flows = [flows[row] for row in np.flatnonzero(is_new[:, CONTACT])]
        context = baseline.context(self.window.update(records, flows), is_new, new_flows)
        self.failed_flows += int(context[:, FAILED_CHECK].sum())
        self.timeless_flows += records["time"].null_count()
        self.exempt_flows += sum(
            not (baseline.is_watched(flow) or flow.is_to_group) for flow in new_flows
        )
        return super().update(with_context(records, context))

    def check_verdicts(
        self, records: pl.DataFrame, rows: np.ndarray, features: np.ndarray, sure: np.ndarray
    ) -> list[Finding]:
        """A budget flags some ordinary flows of any busy host, so one odd flow is only a notice.

        It takes a failed check, a `sure` verdict, or many flagged flows: of one source, or of ever
        new sources to one destination.
        """
        if not (self.sums or len(rows)):
            return []
        times = records["time"].to_numpy()
        places = {row: place for place, row in enumerate(rows.tolist())}
        if PARTIAL in records:
            sure = sure & ~records[PARTIAL].fill_null(False).to_numpy()[rows]
        is_surge = self.baseline.is_surge(_counts(features))
        findings = []
        for row, flow in enumerate(endpoints_of(records)):
            if (place := places.get(row)) is None:
                self.sums.add_unflagged(flow)
                continue
            time = times[row]
            level, since = self.sums.add_flagged(flow, time)
            has_failed = features[place, FAILED_CHECK] > 0
            if has_failed and is_surge[place]:
                self.sums.raise_to_alarm(flow.source)
                findings.append(_strong_finding(row, flow, "surge", time, since=time))
            elif has_failed:
                findings.append(_strong_finding(row, flow, "new_contact", time, since=time))
            elif sure[place] and not flow.is_to_group:
                continue  # which leaves it to the model's own check
            elif level >= self.baseline.alarm:
                since = max(since, time - WINDOW_SECONDS)
                findings.append(_strong_finding(row, flow, "unusual_flows", time, since=since))
            else:
                findings.append(_weak_finding(row, flow, time))
        return findings

    def _reasons(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None
    ) -> list[Explanation]:
        flows = endpoints_of(records)
        return [
            *self._high_counts(flows[0].source, features),
            *self._new_contacts(flows),
            *super()._reasons(records, features[:, : -len(CONTEXT)], weights),
        ]

    def _high_counts(self, source: str, features: np.ndarray) -> Iterator[Explanation]:
        highest = _counts(features).max(axis=0)
        for noun, count, floor in zip(COUNTS.values(), highest, self.baseline.floors, strict=True):
            if count > floor:
                what = f"{noun} in a minute"
                yield Explanation(
                    f"its source had {count:,.0f} {what} (normally under {floor:,.0f})",
                    [measurement("surge", source, what, count, [None, floor])],
                )

    def _new_contacts(self, flows: list[Endpoints]) -> list[Explanation]:
        new_peer, new_service, new_contact = self.baseline.known.is_new_contact(flows).max(axis=0)
        reasons = []
        if new_peer:
            reasons.append("these hosts never talked in training")
        if new_service:
            reasons.append("the source never used this service")
        if new_contact and not reasons:
            reasons.append("the source never used this service there")
        source = flows[0].source
        return [
            Explanation(
                reason,
                [measurement("new_contact", source, "contact", route(flows), "one of training")],
            )
            for reason in reasons
        ]

    def mismatch(self) -> str | None:
        """A scan or a flood may well outnumber the ordinary flows."""
        return None if self.failed_flows > self.flows / 4 else super().mismatch()

    def unwatched(self) -> dict[str, float]:
        counts = {
            "flows for their source's rate and fan-out, as they have no time": self.timeless_flows,
            "flows for being new contacts, as training had many such": self.exempt_flows,
        }
        return {what: count / self.flows for what, count in counts.items() if count}


def _counts(features: np.ndarray) -> np.ndarray:
    context = features[:, -len(CONTEXT) :]
    return context[:, : len(COUNTS)]


def _strong_finding(row: int, flow: Endpoints, check: str, time: float, since: float) -> Finding:
    return Finding(
        row=row,
        subject=flow.source,
        checks=(check,),
        strong=True,
        classes=(),
        time=time,
        since=since,
        victim=flow.destination if check == "new_contact" else "",
    )


def _weak_finding(row: int, flow: Endpoints, time: float) -> Finding:
    def explain() -> Explanation:
        measured = measurement("unusual_flow", flow.source, "flagged flows", observed=1, expected=0)
        return Explanation(f"{route([flow])}: one flow is unlike ordinary traffic", [measured])

    return Finding(
        row=row,
        subject=flow.source,
        checks=("unusual_flow",),
        strong=False,
        classes=(UNKNOWN,),
        time=time,
        since=time,
        explain=explain,
    )
