"""HCRL's Car-Hacking and Survival files. A row has 4 + DLC fields, and T flags an injected frame.

1478198376.389427,0316,8,05,21,68,09,21,21,00,6f,R
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from roadsentry.domains.can.formats.labels import attack_in_name
from roadsentry.domains.can.formats.lines import has_header, heading, matches, read_lines
from roadsentry.domains.can.formats.spelling import spell_data, spell_id, spell_time, write_lines
from roadsentry.domains.can.frames import Line, Step
from roadsentry.domains.can.scanner import BYTES, ID, LABEL, LENGTH, TIME
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import Source

_START = (
    r'(?i)[ "]*\d+(?:[.,]\d+)?(?:e[-+]\d+)?[ "]*(?P<end>[,;\t|])'
    r'[ "]*(?:0x)?[\da-f]{1,8}[ "]*(?P=end)'
    r'[ "]*(?:[0-8]|1[26]|2[04]|32|48|64)(?:\.0)?'
    r'(?:(?:(?P=end)|[ "])++[\da-f]{1,2}(?:\.0)?\b){0,64}'
)
_GAP = r'(?:(?P=end)|[ "])'
_FLAGGED = re.compile(rf"{_START}{_GAP}+(?P<flag>[RT]){_GAP}*$")
_UNFLAGGED = re.compile(rf"{_START}{_GAP}*$")


def _read(frame: re.Pattern[str], recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    end = matches(source, frame)[0]["end"]
    steps = [Step(TIME, end), Step(ID, end, 16), Step(LENGTH, end, 1), Step(BYTES, end, 1)]
    labels = {"R": NORMAL, "T": attack_in_name(source)}

    def label(flag: str) -> str:
        if flag.upper() not in labels:
            raise ValueError("the flag is neither R nor T")
        return labels[flag.upper()]

    line = Line([*steps, Step(LABEL, end)], label) if frame is _FLAGGED else Line(steps)
    return read_lines(recording, line, heading(source, frame))


def _is_unflagged(source: Source) -> bool:
    """Without flags, only bytes that number as the DLC says tell these rows from any numbers."""
    rows = [re.findall(r"[\w.+-]+", match[0]) for match in matches(source, _UNFLAGGED)]
    fitting = sum(len(row) > 3 and row[2] == str(len(row) - 3) for row in rows)
    return 2 * fitting > len(rows) and not has_header(source, _UNFLAGGED)


FLAGGED = Format("car-hacking", lambda s: bool(matches(s, _FLAGGED)), partial(_read, _FLAGGED))
UNFLAGGED = Format("car-hacking-unlabelled", _is_unflagged, partial(_read, _UNFLAGGED))


def write(records: pl.DataFrame, path: Path) -> None:
    """The layout has no place for buses or remote frames, and `path` must name the class."""
    data = pl.when(pl.col("length") > 0).then(spell_data(",").str.to_lowercase())
    flag = pl.when(pl.col("label") != NORMAL).then(pl.lit("T")).otherwise(pl.lit("R"))
    fields = [spell_time(), spell_id(4).str.to_lowercase(), pl.col("length"), data, flag]
    write_lines(records, pl.concat_str(fields, separator=",", ignore_nulls=True), path)
