"""Tables of flows as a data set, in which rows with equal features stay on one side."""

import numpy as np
import polars as pl

from roadsentry.domains.contracts.splitter import Splitter
from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.domains.flow.options import FlowOptions
from roadsentry.domains.flow.reader import screening
from roadsentry.domains.flow.splitter import combining, units


class FlowSplitter(Splitter):
    def units(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.units(records)

    def context_only(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.context_only(records)

    def combine(
        self, recordings: list[pl.DataFrame], options: FlowOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        return combining.combine(recordings, options)

    def screen(self, records: pl.DataFrame, learn: np.ndarray) -> tuple[pl.DataFrame, list[str]]:
        reasons, revealing = screening.screen(records, learn)
        records = records.rename({name: ASIDE + name for name in reasons})
        notes = [f"{name} is not a feature, as it {reason}." for name, reason in reasons.items()]
        combining.check_features(records, notes)
        if revealing:
            notes.append(
                f"Each of these alone tells attacks from normal flows: {listed(revealing)}. If one "
                "would not be known in service, leave it out with --drop."
            )
        return records, notes


class CleanFlowSplitter(FlowSplitter):
    """What is new in service is a later time, and a budget is a share of all flows, repeats too."""

    def units(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        blocks = units.blocks(records)
        return blocks if blocks.all() else np.where(blocks, blocks, units.units(records))

    def context_only(self, records: pl.DataFrame, options: FlowOptions) -> np.ndarray:
        return units.context_only(records) & (units.blocks(records) == 0)
