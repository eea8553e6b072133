"""Network flows, and the rows of any other labelled table."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadsentry.domains.contract import Domain, IncidentRule, Profile
from roadsentry.domains.flow import combining, labels, screening, simulation, units
from roadsentry.domains.flow.captures import CAPTURE, METER
from roadsentry.domains.flow.columns import ASIDE, feature_columns, find_clock, listed
from roadsentry.domains.flow.combining import FlowOptions
from roadsentry.domains.flow.context import ContextProfile
from roadsentry.domains.flow.editions import find_edition
from roadsentry.domains.flow.ends import end_columns, endpoints
from roadsentry.domains.flow.formats import FORMATS, open_table
from roadsentry.domains.flow.profile import ColumnProfile
from roadsentry.domains.flow.records import REPEAT, from_table
from roadsentry.reading.recordings import Recording


class Flow(Domain):
    name = "flow"
    noun = "flow"
    formats = FORMATS
    own_fields = frozenset({"src_ip", "src_port", "dst_ip", "dst_port"})
    profiles: ClassVar[dict[str, type[Profile]]] = {
        "default": ColumnProfile,
        "context": ContextProfile,
    }
    options = FlowOptions
    classes = "family"
    false_alarm_ceiling = 0.02
    # One flow can be a whole attack, and a slow one sends a flow every few minutes.
    incident_rule = IncidentRule(
        quiet_seconds=600,
        quiet_records=20_000,
        least_records=1,
        burst_seconds=2,
    )
    # Among the FSCB paper's fifteen features of ToN-IoT.
    leaked_identifiers = tuple(ASIDE + name for name in ("src_ip", "src_port", "dst_ip"))

    # Of attack types held out of NSL-KDD's training file, a budget of 1% caught 81% without novelty
    # and 87% with it. On ToN-IoT, a half caught fewer than a quarter.
    novelty_share = 0.25

    def without_attacks(self) -> Domain:
        return OrdinaryFlow()

    def family(self, label: str) -> str:
        return labels.family(label)

    def relabel(self, labels: pl.Series, options: FlowOptions) -> pl.Series:
        return combining.with_normal(labels, options.normal)

    def combine(
        self, recordings: list[pl.DataFrame], options: FlowOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        return combining.combine(recordings, options)

    def screen(self, records: pl.DataFrame, learn: np.ndarray) -> tuple[pl.DataFrame, list[str]]:
        reasons, telling = screening.screen(records, learn)
        records = records.rename({name: ASIDE + name for name in reasons})
        notes = [f"{name} is not a feature, as it {reason}." for name, reason in reasons.items()]
        combining.check_features(records, notes)
        if telling:
            notes.append(
                f"Each of these alone tells attacks from normal flows: {listed(telling)}. If one "
                "would not be known in service, leave it out with --drop."
            )
        return records, notes

    def units(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.units(records)

    def spare(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.spare(records)

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return from_table(table)

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """How a recording's columns are taken, by its first sound records."""
        is_capture = recording.format is CAPTURE
        names = records.columns if is_capture else open_table(recording).header.names
        label = next((n for n in names if n not in records and not n.startswith(REPEAT)), None)
        label = label and label.removeprefix(ASIDE)
        aside = {
            name: "is a second label" if labels.LABEL_COLUMN.fullmatch(name) else "is an identifier"
            for name in self.identifiers(records).values()
            if name != label
        }
        if clock := find_clock(names):
            aside[clock.removeprefix(ASIDE)] = "holds the flows' times"
        aside |= screening.screen(records, np.ones(len(records), bool))[0]
        features = [name for name in feature_columns(records) if name not in aside]
        meter = {"meter": records[METER][0]} if is_capture else {}
        return {"label_column": label, "features": features, "set_aside": aside, **meter}

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        if (sources := records.get_column(f"{ASIDE}src_ip", default=None)) is not None:
            return sources.cast(pl.String)
        return pl.Series(dtype=pl.String).clear(len(records))

    def threads(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        labels, sources = labels.cast(pl.String), self.subjects(records)
        return labels + " " + sources.fill_null("") if sources.count() else labels

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series | None:
        return end_columns(records).get("dest_ip")

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        records = records.drop("problem", REPEAT, strict=False)
        return records.rename(
            {n: own for n, own in self.identifiers(records).items() if own not in records}
        )

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        return {} if records is None else endpoints(records)

    def identifiers(self, records: pl.DataFrame) -> dict[str, str]:
        return {n: n.removeprefix(ASIDE) for n in records.columns if n.startswith(ASIDE)}

    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return find_edition(columns).name, True

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        return records.select("label", *feature_columns(records), **extra)

    def simulate(self, folder: Path, seed: int, scale: float) -> None:
        simulation.simulate(folder, seed, scale)


class OrdinaryFlow(Flow):
    """What is new in service is a later time, and a budget is a share of all flows, repeats too."""

    recipes = ("novelty",)
    false_alarm_ceiling = 0.01

    def units(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        blocks = units.blocks(records)
        return blocks if blocks.all() else np.where(blocks, blocks, units.units(records))

    def spare(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.spare(records) & (units.blocks(records) == 0)
