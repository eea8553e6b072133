"""What can-utils' candump writes: a log, where a label may follow the frame, or its screen.

(1491763933.076066) can0 0D4#00E080005D000008
(1491763933.076066)  can0  0D4   [3]  00 E0 80
"""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.formats.labels import labeller
from roadsentry.domains.can.formats.lines import heading, matches, read_lines
from roadsentry.domains.can.formats.spelling import spell_data, spell_id, spell_time, write_lines
from roadsentry.domains.can.frames import NO_BUS, Line, Step
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

_TIME = r"\s*\( *(?P<date>\d{4}-\d\d-\d\d \d\d:\d\d:)?(?P<seconds>\d+(?:[.,]\d+)?)\)"
_LOG = re.compile(rf"(?i){_TIME}\s+\S+\s+[\da-f]{{1,8}}#")
_SCREEN = re.compile(
    rf"(?i)(?:{_TIME})?\s*\S+\s+(?P<extra>[RT]X \S \S\s+)?[\da-f]{{3,8}}\s+\[\d\d?\](?:\s|$)"
)


def _time_steps(first: re.Match[str]) -> list[Step]:
    kind = scanner.DATE if first["date"] else scanner.TIME
    return [Step(scanner.SKIP, "("), Step(kind, ")")] if first["seconds"] else []


def is_log(source: Source) -> bool:
    return bool(matches(source, _LOG))


def read_log(recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    flag_or_class = labeller(source)

    def label(text: str) -> str | None:
        if text in ("", "R", "T"):  # received or transmitted, which says nothing of attacks
            return None
        if re.search(r"\(\d|#[\dA-F]", text):
            raise ValueError("two lines run together")
        first_of_two = re.match(r"(?i)(0|1|false|true)\s", text)  # CrySyS adds a second flag
        return flag_or_class(first_of_two[1] if first_of_two else text)

    steps = [
        *_time_steps(matches(source, _LOG)[0]),
        Step(scanner.BUS, " "),
        Step(scanner.ID, "#", 16),
        Step(scanner.DATA, " "),
        Step(scanner.LABEL, "\n"),
    ]
    return read_lines(recording, Line(steps, label), heading(source, _LOG))


def _read_screen(recording: Recording) -> Iterator[pl.DataFrame]:
    found = matches(recording.source, _SCREEN)
    usual = max(found, key=lambda match: bool(match["seconds"]))
    steps = [
        *_time_steps(usual),
        Step(scanner.BUS, " "),
        *[Step(scanner.SKIP, " ")] * (3 if usual["extra"] else 0),
        Step(scanner.ID, "[", 16),
        Step(scanner.LENGTH, "]", 1),
        Step(scanner.BYTES, " ", 2),
        Step(scanner.FLAG, "\n", scanner.REMOTE),
    ]
    chunks = read_lines(recording, Line(steps), heading(recording.source, _SCREEN))
    return _add_up_gaps(chunks) if usual["seconds"] and _shows_gaps(found) else chunks


def _shows_gaps(found: list[re.Match[str]]) -> bool:
    """Whether the times are those of `candump -td`: from 0, each since the frame before."""
    times = pl.Series([float(m["seconds"].replace(",", ".")) for m in found if m["seconds"]])
    return bool((times < 1).sum() > len(times) / 2 and (times.diff() < 0).sum() > len(times) / 5)


def _add_up_gaps(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    elapsed = 0
    for frames in chunks:
        microseconds = (frames["time"] * 1e6).round().fill_null(0).cum_sum() + elapsed
        elapsed = microseconds[-1]
        yield frames.with_columns(time=microseconds / 1e6)


LOG = Format("candump", is_log, read_log)
SCREEN = Format("candump-screen", lambda source: bool(matches(source, _SCREEN)), _read_screen)


def write(records: pl.DataFrame, path: Path, note: str = "") -> None:
    if records["time"].has_nulls():
        raise DataError(
            f"{path} cannot be a candump log, since the frames have no times. End its name in .csv."
        )
    bus = pl.col("bus").cast(pl.String).str.replace_all(r"\s", "_").replace("", NO_BUS)
    mark = pl.when(pl.col("length") > 8).then(pl.lit("##0")).otherwise(pl.lit("#"))
    data = pl.when("remote").then(pl.lit("R")).otherwise(spell_data(""))
    frame = pl.format("({}) {} {}{}{}", spell_time(), bus, spell_id(), mark, data)
    write_lines(
        records, pl.concat_str(frame, "label", separator=" ", ignore_nulls=True), path, note
    )
