"""CAN Hacker's traces, which end in .trc but are not PEAK's. Fields are separated by tabs.

@ TEXT @ 3 @ 64 @ 0 @ 1149 @ 7459 @ 00:00:07.459 @
26,641405  1  00000004  112  3  00 20 C1  00000000
"""

import re
from collections.abc import Iterator

import polars as pl

from roadsentry.domains.can.formats.lines import heading, matches, read_lines
from roadsentry.domains.can.frames import Line, Step
from roadsentry.domains.can.scanner import BUS, DATA, ID, LENGTH, SKIP, TIME
from roadsentry.reading.recordings import Format, Recording

_FRAME = re.compile(r"\d+[,.]\d+\t\d+\t[\dA-F]{8}\t[\dA-F]{3,8}\t\d\d?\t[\dA-F ]*\t[\dA-F]{8}")
_LINE = Line(
    [
        *(Step(TIME, "\t"), Step(BUS, "\t"), Step(SKIP, "\t"), Step(ID, "\t", 16)),
        *(Step(LENGTH, "\t", 1), Step(DATA, "\t"), Step(SKIP, "\n")),
    ]
)


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    return read_lines(recording, _LINE, heading(recording.source, _FRAME))


FORMAT = Format("canhacker", lambda source: bool(matches(source, _FRAME)), _read)
