"""Beacons from VeReMi's logs, flat tables and SUMO's output."""

from typing import Any

import polars as pl

from roadsentry.domains.contracts.reader import Reader
from roadsentry.domains.v2x.beacons import CLAIMS, SPEED, usual_interval
from roadsentry.domains.v2x.classes import family
from roadsentry.domains.v2x.reader import flat
from roadsentry.domains.v2x.reader.logs import LOGS
from roadsentry.domains.v2x.reader.sumo import SUMO
from roadsentry.reading.recordings import Recording


class V2xReader(Reader):
    formats = (LOGS, SUMO, flat.FLAT)
    exclusive_fields = frozenset({"sender", "pseudonym", *CLAIMS})

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return flat.from_table(table)

    def family(self, label: str) -> str:
        return family(label)

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """What shows a wrong unit or column, by a recording's first sound records."""
        return {
            "senders": records["sender"].n_unique(),
            "pseudonyms": records["pseudonym"].n_unique(),
            "median_interval_seconds": usual_interval(records),
            "median_speed": records.select(SPEED.median()).item(),
        }
