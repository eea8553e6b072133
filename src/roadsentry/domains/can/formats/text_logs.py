"""Vector's ASC, PEAK's TRC and python-can's own CSV, through python-can.

   2.501000 1  1A0x      Rx   d 2 09 08
     1)     17535.4  Rx     0100  2  09 08
1483389946.197,0x1a0,0,0,0,2,CQg=

python-can stops at some bad lines and passes over others, so lines are sorted out here first.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.frames import from_messages
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Block, Source

if TYPE_CHECKING:
    from can import Message


@dataclass(frozen=True)
class Log:
    """Patterns for a format's lines, without regard to case."""

    reader: str  # the name of python-can's class
    other: str  # a line that is not meant as a frame: the header, a comment, another event
    error: str  # an error frame
    frame: str = "^$"  # a line that is meant as a frame, though `other` matches it
    first_bus: int = 0  # what to add to python-can's channel to count as the file does

    def read(self, source: Source, header: str) -> Iterator[pl.DataFrame]:
        for block in source.blocks():
            if len(frames := self._frames(block, header)):
                yield frames

    def _frames(self, block: Block, header: str) -> pl.DataFrame:
        lines = (
            pl.DataFrame({"text": block.text.decode(errors="replace").split("\n")})
            .select(pl.col("text").str.strip_chars())
            .with_row_index("line", block.first_line)
            .with_columns(error=_looks_like(self.error))
            .filter(pl.col("text") != "")
            .filter(pl.col("error") | _looks_like(self.frame) | ~_looks_like(self.other))
        )
        messages = self._messages(header, lines.filter(~pl.col("error"))["text"].to_list())
        if messages and re.search(rb"\s[\dA-Fa-f]\Z", block.text[-2:]):
            messages[-1] = _unless_torn(messages[-1])
        return _align(lines, messages)

    def _messages(self, header: str, lines: list[str]) -> list["Message | None"]:
        """A message for each line, or None. Halving finds the lines that python-can cannot read."""
        import can

        try:
            messages = list(getattr(can, self.reader)(io.StringIO(header + "\n".join(lines))))
        except (ValueError, LookupError, OverflowError):
            messages = []
        if len(messages) == len(lines):
            return [self._checked(message) for message in messages]
        if len(lines) == 1:
            return [None]
        half = len(lines) // 2
        return self._messages(header, lines[:half]) + self._messages(header, lines[half:])

    def _checked(self, message: "Message") -> "Message | None":
        from can.util import dlc2len

        if isinstance(message.channel, int):
            message.channel += self.first_bus
        lengths = (message.dlc, dlc2len(message.dlc) if message.is_fd else min(message.dlc, 8))
        whole = message.dlc >= 0 and (message.is_remote_frame or len(message.data) in lengths)
        sound = 0 <= message.arbitration_id < 1 << 29 and abs(message.timestamp) < float("inf")
        return message if whole and sound else None


def _looks_like(pattern: str) -> pl.Expr:
    return pl.col("text").str.contains(f"(?i){pattern}")


def _unless_torn(message: "Message | None") -> "Message | None":
    """The file stops after a lone digit, which may be half of the last byte."""
    return None if message is None or (message.data and message.data[-1] < 16) else message


def _align(lines: pl.DataFrame, messages: list["Message | None"]) -> pl.DataFrame:
    from can import Message

    read = iter(messages)
    found = [Message(is_error_frame=True) if error else next(read) for error in lines["error"]]
    frames = from_messages([Message() if message is None else message for message in found])
    unread = pl.lit(pl.Series([message is None for message in found], dtype=pl.Boolean))
    problem = pl.when(unread).then(pl.lit(scanner.PROBLEMS[scanner.SHAPE])).otherwise("problem")
    return frames.with_columns(line=lines["line"].cast(pl.Int64), problem=problem).with_columns(
        time=pl.when(pl.col("problem").is_null()).then("time")
    )


def _find(source: Source, pattern: str) -> re.Match[str] | None:
    return next(filter(None, (re.match(pattern, line, re.I) for line in source.head_lines)), None)


_ASC = Log(
    "ASCReader",
    other=r"^(date|base|(no )?internal|begin|end)\b|^//|^\d+\.\d+\s+((\d+\s+)?[a-z]|.*\btxrq\b)",
    frame=r"^\S+\s+(canfd\s+\d+|\d+\s+\w+)(\s+[rt]x\b|$)",
    error=r"^\d+\.\d+\s.*\berrorframe\b",
    first_bus=1,
)
_ASC_BASE = r"\s*base\s+(hex|dec)\s+timestamps\s+(absolute|relative)"
_ASC_FRAME = r"\s*\d+\.\d+\s+(\d+\s+\w+\s+[RT]x\s+[dr]\b|CANFD\s+\d+\s+[RT]x\s)"


def _read_asc(recording: Recording) -> Iterator[pl.DataFrame]:
    base = _find(recording.source, _ASC_BASE)
    if base and base[2].lower() == "relative":
        raise DataError(
            f"{recording.name} gives each time from the event before. "
            "Export it with absolute timestamps."
        )
    header = f"base {base[1].lower() if base else 'hex'}\ninternal events logged\n"
    return _ASC.read(recording.source, header)


_TRC = Log(
    "TRCReader",
    other=r"^;|^\d+\)?\s+[\d.]+\s+((\d+\s+)?warng|st|ec|ev|ffffffff)\s",
    error=r"^\d+\)?\s+[\d.]+\s+((\d+\s+)?error|er)\s",
)
_TRC_MARK = r";\$FILEVERSION=(\S+)|\s*\d+\)\s+\d+\s+[\dA-F]{4,8}\s+\d\s"


def _read_trc(recording: Recording) -> Iterator[pl.DataFrame]:
    mark = _find(recording.source, _TRC_MARK)
    if mark and mark[1] not in (None, "1.0", "1.1", "1.3", "2.0", "2.1"):
        raise DataError(
            f"{recording.name} is a PEAK trace of version {mark[1]}, which python-can does not "
            "read. Convert it to version 2.1 with PEAK-Converter."
        )
    settings = [line.strip() for line in recording.source.head_lines if line.startswith(";$")]
    # python-can reads the start as a number, which Windows may write with a decimal comma.
    header = (line.replace(",", ".") if "STARTTIME" in line else line for line in settings)
    return _TRC.read(recording.source, "".join(f"{line}\n" for line in header))


_CSV_HEADER = "timestamp,arbitration_id,extended,remote,error,dlc,data"
_CSV = Log("CSVReader", other=f"^{_CSV_HEADER}", error=r"^([^,]*,){4}1,")


def _is_csv(source: Source) -> bool:
    """Its data is in base 64. The same columns in hex are a plain table."""
    return bool(_find(source, rf"{_CSV_HEADER}\s*$") and _find(source, r"(?:[^,]*,){6}\S+="))


ASC = Format("asc", lambda s: bool(_find(s, f"{_ASC_BASE}|{_ASC_FRAME}")), _read_asc)
TRC = Format("trc", lambda source: bool(_find(source, _TRC_MARK)), _read_trc)
CSV = Format("python-can-csv", _is_csv, lambda r: _CSV.read(r.source, f"{_CSV_HEADER}\n"))
