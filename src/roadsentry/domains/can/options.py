"""The settings of a data set of frames, under `datasets.NAME.data.options`."""

from pathlib import Path

from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.rules import Rules
from roadsentry.domains.can.splitting import Unit
from roadsentry.domains.contract import Options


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
