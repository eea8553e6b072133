"""Recordings of one vehicle as a data set, in blocks of time or whole drives."""

from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.splitter import blocks, combining, dbc_fit
from roadsentry.domains.contracts.splitter import Splitter


class CanSplitter(Splitter):
    def units(self, records: pl.DataFrame, options: CanOptions) -> np.ndarray:
        return blocks.units(records, options.unit)

    def context_only(self, records: pl.DataFrame, options: CanOptions) -> np.ndarray:
        return blocks.context_only(records)

    def combine(
        self, recordings: list[pl.DataFrame], options: CanOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        records, notes = combining.combine(recordings)
        if options.dbc:
            notes += dbc_fit.disagreements(options.database(), records)
        return records, notes

    def attachments(self, options: CanOptions) -> list[Path]:
        return [options.dbc] if options.dbc else []
