"""Flows from tables, monitors and captures of packets."""

from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.contracts.reader import Reader
from roadsentry.domains.flow.columns import ASIDE, feature_columns, find_clock
from roadsentry.domains.flow.reader import labels, screening
from roadsentry.domains.flow.reader.captures import CAPTURE, METER
from roadsentry.domains.flow.reader.formats import FORMATS, open_table
from roadsentry.domains.flow.reader.normal_class import with_normal
from roadsentry.domains.flow.reader.records import REPEAT, from_table
from roadsentry.reading.recordings import Recording


class FlowReader(Reader):
    formats = FORMATS
    streams_captures = True
    exclusive_fields = frozenset({"src_ip", "src_port", "dst_ip", "dst_port"})

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return from_table(table)

    def family(self, label: str) -> str:
        return labels.family(label)

    def relabel(self, labels: pl.Series, options: Any) -> pl.Series:
        return with_normal(labels, options.normal)

    def identifiers(self, records: pl.DataFrame) -> dict[str, str]:
        return {
            name: name.removeprefix(ASIDE) for name in records.columns if name.startswith(ASIDE)
        }

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """How a recording's columns are taken, by its first sound records."""
        is_capture = recording.format is CAPTURE
        names = records.columns if is_capture else open_table(recording).header.names
        # The records keep every column but the repeats and the one that gave their labels.
        dropped = [name for name in names if name not in records and not name.startswith(REPEAT)]
        label = dropped[0].removeprefix(ASIDE) if dropped else None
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

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        records = records.drop("problem", REPEAT, strict=False)
        names = self.identifiers(records).items()
        return records.rename({name: in_file for name, in_file in names if in_file not in records})
