"""Any CSV table with an id and data, which is also the layout that Roadsentry writes.

time,id,data,bus,label
12.000250,0x316,05 21 68,can0,normal
"""

from pathlib import Path

import polars as pl

from roadsentry.domains.can.formats.columns import Table
from roadsentry.domains.can.formats.spelling import spell_data, spell_id, spell_time
from roadsentry.reading.writing import write_table

FORMAT = Table().format("can-csv")


def write(records: pl.DataFrame, path: Path, note: str = "") -> None:
    # The prefix and the spaces keep spreadsheets from taking hex for numbers.
    table = records.lazy().select(
        time=spell_time(),
        id="0x" + spell_id(),
        data=pl.when("remote").then(pl.lit("R")).otherwise(spell_data(" ")).replace("", None),
        bus=pl.col("bus").cast(pl.String).replace("", None),
        label="label",
    )
    write_table(table, path, note)
