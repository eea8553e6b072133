"""The formats of CAN recordings. A new text format is an entry in `LOGS` or in `TABLES`."""

from roadsentry.domains.can.formats import binary_logs, road
from roadsentry.domains.can.formats.loggers import BARE_LOGS, LOGS
from roadsentry.domains.can.formats.tables import TABLES
from roadsentry.domains.can.formats.writing import write, write_car_hacking

__all__ = ["FORMATS", "write", "write_car_hacking"]

_TABLES = [table.format(name) for name, table in TABLES.items()]
# Tried in order, so a general layout stands below its special cases.
FORMATS = [
    binary_logs.BLF,
    binary_logs.MF4,
    binary_logs.PCAP,
    road.CAPTURE,
    *(log.format(name) for name, log in LOGS.items()),
    *_TABLES[:-1],
    *(log.format(name) for name, log in BARE_LOGS.items()),
    _TABLES[-1],
]
