"""A vehicle stays on one side."""

from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.contracts.splitter import Splitter
from roadsentry.domains.hashing import digest


class V2xSplitter(Splitter):
    def units(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """Vehicles, whatever their file: VeReMi's scenarios replay the same traffic."""
        units = {sender: digest(sender) % 2**64 for sender in records["sender"].unique()}
        return records["sender"].replace_strict(units, return_dtype=pl.UInt64).to_numpy()
