"""A flow's columns, and what its source did before it. Addresses are keys, and never features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.evidence import Description
from roadsentry.domains.flow.columns import feature_columns, listed
from roadsentry.domains.flow.endpoints import Endpoints, route
from roadsentry.domains.flow.profiles.baseline import (
    CONTEXT,
    FAILED_CHECK,
    NetworkBaseline,
    learn_baseline,
    with_context,
)
from roadsentry.domains.flow.profiles.context_tracker import ContextTracker
from roadsentry.domains.flow.profiles.history import COUNTS, has_history
from roadsentry.domains.flow.profiles.tabular import ColumnProfile


@dataclass(kw_only=True)
class ContextProfile(ColumnProfile, kind="flow.context"):
    """Its last columns are `CONTEXT`."""

    checks: ClassVar[tuple[str, ...]] = ("new_contact", "surge", "unusual_flows", "unusual_flow")
    failed_check: ClassVar[int] = FAILED_CHECK
    uses_context: ClassVar[bool] = True

    habits: NetworkBaseline

    @classmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Any:
        all_rows = np.ones(len(records), bool)
        return cls.learn_and_extract(records, learn=all_rows, keep=~all_rows, options=options)[0]

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Any, np.ndarray]:
        """Without addresses or times, it gives a profile of the columns alone."""
        if not all(has_history(recording) for _, recording in recordings_of(records)):
            return ColumnProfile.learn_and_extract(records, learn, keep, options)
        baseline, context = learn_baseline(records, learn)
        columns = sorted(set(feature_columns(records)) - set(CONTEXT)) + CONTEXT
        records = with_context(records, context)
        plain = ColumnProfile.learn_columns(records, learn, columns)
        return cls(**plain.bundled_fields(), habits=baseline), plain.extract(records, keep)

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        columns = {name: kind for name, kind in super().inputs.items() if name not in CONTEXT}
        return {"ts": "number", "src_ip": "text", "dst_ip": "text", **columns}

    def describe(self) -> Description:
        of_columns = super().describe()
        baseline = self.habits
        if not baseline.is_closed:
            on_new_contacts = "A new contact alone raises no incident, since training had many."
        elif baseline.roaming:
            exempt = listed(baseline.roaming)
            on_new_contacts = f"A new contact raises an incident, except of {exempt}."
        else:
            on_new_contacts = "A new contact raises an incident."
        surges = dict(zip(COUNTS, baseline.surges.tolist(), strict=True))
        limits = (f"{surges[name]:,.0f} {noun}" for name, noun in COUNTS.items())
        sentences = [
            f"It judges a flow by {len(self.columns):,} features, and knows "
            f"{len(baseline.contacts):,} contacts of a source with a service on a host.",
            on_new_contacts,
            f"In one minute, a source must stay under {', '.join(limits)}.",
        ]
        facts = {"contacts": baseline.contacts, "roaming": baseline.roaming, "surges": surges}
        return Description(of_columns.facts | facts, sentences, of_columns.tables)

    def changes_since(self, old: Self) -> Iterator[str]:
        yield from super().changes_since(old)
        yield from added_and_removed("contacts", _routes(old.habits), _routes(self.habits))

    def tracker(self) -> Tracker:
        return ContextTracker(self)


def _routes(baseline: NetworkBaseline) -> list[str]:
    return [
        route([Endpoints(source, destination, protocol, source_port="", port=port)])
        for source, destination, protocol, port in baseline.contacts
    ]
