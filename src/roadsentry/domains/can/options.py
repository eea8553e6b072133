"""The settings of a data set of frames, under `datasets.NAME.data.options`."""

from pathlib import Path
from typing import Literal

from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.rules import Rules
from roadsentry.domains.options import Options

Unit = Literal["auto", "blocks", "drives"]


class CanOptions(Options):
    """`rules` are stated beside `data`, since changing them needs no new split.

    Parameters
    ----------
    unit
        Whether the split keeps `blocks` of time or whole `drives` together. `auto` takes drives
        where there are enough.
    dbc
        The vehicle's DBC file, as `train --dbc` gives it.
    """

    unit: Unit = "auto"
    dbc: Path | None = None
    rules: Rules = Rules()

    def database(self) -> Database:
        return Database.load(self.dbc) if self.dbc else Database()
