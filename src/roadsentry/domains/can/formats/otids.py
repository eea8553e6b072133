"""HCRL's text logs: OTIDS, and Car-Hacking's normal_run_data.txt. 100 marks a remote frame.

Timestamp: 1479121434.850202        ID: 0350    000    DLC: 8    05 28 84 66 6d 00 00 a2
"""

import re
from collections.abc import Iterator

import polars as pl

from roadsentry.domains.can.formats.lines import heading, matches, read_lines
from roadsentry.domains.can.frames import Line, Step
from roadsentry.domains.can.scanner import BYTES, FLAG, ID, LENGTH, REMOTE, SKIP, TIME
from roadsentry.reading.recordings import Format, Recording

_FRAME = re.compile(r"(?i)\s*Timestamp:\s*[\d.,]+\s+ID:\s*[\da-f]+\s+\d+\s+DLC:")
_NAME = Step(SKIP, ":")
_LINE = Line(
    [
        *(_NAME, Step(TIME, " ")),
        *(_NAME, Step(ID, " ", 16), Step(FLAG, " ", REMOTE)),
        *(_NAME, Step(LENGTH, " ", 1), Step(BYTES, " ", 2)),
    ]
)


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    return read_lines(recording, _LINE, heading(recording.source, _FRAME))


FORMAT = Format("otids", lambda source: bool(matches(source, _FRAME)), _read)
