"""The formats of CAN recordings. A new text format is an entry in `LOGS` or in `TABLES`."""

import numpy as np

from roadsentry.domains.can.reader import binary_logs, blf, road
from roadsentry.domains.can.reader.fields import Spelling
from roadsentry.domains.can.reader.loggers import BARE_LOGS, LOGS
from roadsentry.domains.can.reader.plain_lines import scan_block
from roadsentry.domains.can.reader.tables import TABLES
from roadsentry.reading.sources import Block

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


def compile_readers() -> None:
    scan_block(Block(1, b"1\n"), "{id},", Spelling(), lambda word: None)
    blf.find_objects(np.frombuffer(bytes(1), np.uint8), 0, np.empty(0, np.int64))
