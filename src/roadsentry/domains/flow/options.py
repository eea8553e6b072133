"""The settings of a data set of flows, under `datasets.NAME.data.options`."""

from pydantic import Field, PositiveInt

from roadsentry.domains.flow.reader.captures import TIMEOUTS
from roadsentry.domains.options import Options


class FlowOptions(Options):
    """The settings of a data set of flows.

    Parameters
    ----------
    drop
        Columns that are never features, as `--drop` gives them.
    normal
        The class that is normal traffic, if its name does not say so. `empty` means the rows
        without a label.
    zeek_columns
        Learn from only the 12 features of ToN-IoT that `conn.log` has, so that the model can score
        Zeek's logs.
    idle_timeout
        A flow of a capture ends after this many seconds without a packet.
    active_timeout
        It also ends this many seconds after its start.
    """

    drop: list[str] = Field(default=[])
    normal: str | int | None = None
    zeek_columns: bool = False
    idle_timeout: PositiveInt = TIMEOUTS["idle_timeout"]
    active_timeout: PositiveInt = TIMEOUTS["active_timeout"]
