"""How a text log is recognised and read, given its format's patterns.

The scanner reads the plain lines, and the patterns read the others.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise, takewhile

import numpy as np
import polars as pl

from roadsentry.domains.can.reader import fields
from roadsentry.domains.can.reader.fields import Spelling, from_fields
from roadsentry.domains.can.reader.frame_sanity import checked
from roadsentry.domains.can.reader.frames import FRAME
from roadsentry.domains.can.reader.labels import Labeller, flag_or_class, read_label, unquoted
from roadsentry.domains.can.reader.plain_lines import scan_block
from roadsentry.domains.can.reader.time_sanity import Clock
from roadsentry.reading.columns import translate
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Block, Source

GAP = r'[\s,;|"\x00]'
# These stand around the numbers of a console's line that is read as a table: (1.5) ID: 2B0, [3]
AROUND = "()[],:"
_GAPS = ' \t\r\xa0,;|"\0'
_NO_RECORD = r"$|# |// |//-|sep=|-{5}|=~=~"  # the last is the banner of PuTTY's logs
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Python finds a pattern that starts with a newline many times as fast as one that starts with ^.
_DECIMAL_COMMA = re.compile(r'(\n[^,.\n]*\d),(?=\d+[\s;|)"])')
_WARNINGS = {
    fields.SPREADSHEET: "has been through a spreadsheet, which turned ids such as 3E4 into "
    "numbers. Those frames are unreadable. Use the original file if you can.",
    fields.FIRST_EIGHT: "has only the first 8 bytes of longer frames, which are read as 8 long.",
}


@dataclass(frozen=True)
class LogFormat:
    """How a format writes its lines. Any that fits neither `frames` nor `other` is a bad record.

    `frames` are patterns, tried in turn without regard to case, whose groups are named as in
    `fields`. `steps` lets the scanner read the plain lines first, which is only quicker.
    """

    frames: Sequence[str]
    steps: str = ""
    banner: str = ""  # starts a line of the header that no other format has
    other: str = ""  # starts a line that is no record
    spelling: Spelling = field(default_factory=Spelling)
    clock: Clock = field(default_factory=Clock)
    labeller: Callable[[Recording], Labeller] = flag_or_class
    takes: tuple[str, ...] = ()
    adapt: Callable[["LogFormat", Recording], "LogFormat"] | None = (
        None  # to what a file's header says
    )
    share: float = 1 / 3  # of a file's first lines that must fit the first pattern
    bare: bool = False  # whether any table of small numbers might pass for it
    first_eight: bool = False  # whether it has room for eight bytes only
    table_start: int | None = None  # the lines above a table's rows; its patterns are as written

    def format(self, name: str) -> Format:
        return Format(name, self.recognises, self.read, takes=self.takes)

    def recognises(self, source: Source) -> bool:
        lines = _first_lines(source)
        if self.banner and any(map(_compiled(self.banner).match, lines)):
            return True
        frames = list(filter(None, map(_compiled(_whole(self.frames[0])).match, lines)))
        if not frames or len(frames) < self.share * len(lines):
            return False
        if not self.bare:
            return True
        above = lines[: lines.index(frames[0].string)]
        has_header = any(len(re.findall(r"\b[^\W\d]\w*", line)) > 3 for line in above[-2:])
        return 2 * sum(map(_is_counted, frames)) > len(frames) and not has_header

    def read(self, recording: Recording) -> Iterator[pl.DataFrame]:
        log = self.adapt(self, recording) if self.adapt else self
        if unit := recording.options.time_unit:
            log = replace(log, spelling=replace(log.spelling, unit=unit))
        if base := recording.options.id_base:
            log = replace(log, spelling=replace(log.spelling, id_base=base))
        return checked(recording, log._chunks(recording), log.clock, log.spelling)

    def _chunks(self, recording: Recording) -> Iterator[pl.DataFrame]:
        source, fixed = recording.source, recording.options.fixed
        label = self.labeller(recording)
        start = self.table_start
        if start is None:
            start = 0 if fixed else self._heading_lines(source)
        before = None
        for block in source.blocks(start):
            frames = self._parse(block, label)
            if frames.is_empty():
                continue
            if not block.text.endswith((b"\n", b"\r")) and self._is_cut(block, recording, before):
                problem = pl.col("problem").fill_null("the last line may be cut short")
                frames = frames.with_columns(problem, label=pl.lit(None, pl.String))
            before = None if fixed else (frames, block.text)
            if frames["problem"].count():
                frames = self._with_warnings(frames, recording)
            yield frames

    def _with_warnings(self, frames: pl.DataFrame, recording: Recording) -> pl.DataFrame:
        problems = set(frames["problem"].unique())
        if fields.FIRST_EIGHT in problems and self.first_eight:
            frames = frames.with_columns(pl.col("problem").replace(fields.FIRST_EIGHT, None))
        else:
            problems.discard(fields.FIRST_EIGHT)
        for problem in sorted(problems & _WARNINGS.keys()):
            recording.warn(f"{recording.name} {_WARNINGS[problem]}")
        return frames

    def _heading_lines(self, source: Source) -> int:
        """The lines down to the last title or blank one. Others above a frame are bad records."""
        patterns = [_compiled(_whole(pattern)) for pattern in self.frames]
        lines = (_tidy(line[:1000]) for line in source.head_lines)
        above = takewhile(lambda line: not any(pattern.match(line) for pattern in patterns), lines)
        titles = (
            number
            for number, line in enumerate(above, 1)
            if is_title(line) or _compiled(self._other).match(line)
        )
        return max(titles, default=0)

    @property
    def _is_table(self) -> bool:
        return self.table_start is not None

    @property
    def _other(self) -> str:
        return f"{GAP}*(?:{'|'.join(filter(None, (_NO_RECORD, self.banner, self.other)))})"

    def _parse(self, block: Block, label: Labeller) -> pl.DataFrame:
        """A record for each line of `block` that is meant as one."""
        if not self.steps:
            texts = self._split(block.text)
            lines = pl.DataFrame({"line": np.arange(len(texts)) + block.first_line, "text": texts})
            return self._match_lines(lines, label, scanned=[])
        frames, numbers, others = scan_block(block, self.steps, self.spelling, label)
        if not numbers:
            return frames
        lines = pl.DataFrame({"line": numbers, "text": self._split(b"\n".join(others))})
        return _merged(frames, self._match_lines(lines, label, scanned=[frames]))

    def _split(self, text: bytes) -> list[str]:
        decoded = text.decode(errors="replace")
        return (decoded if self._is_table else _tidy(decoded)).split("\n")

    def _match_lines(
        self, lines: pl.DataFrame, label: Labeller, scanned: list[pl.DataFrame]
    ) -> pl.DataFrame:
        """The records of lines, each by the first pattern that fits it."""
        lines = lines.filter(~pl.col("text").str.contains(f"(?i)^{self._other}"))
        records = [pl.DataFrame(schema=FRAME)]
        for pattern in self.frames:
            if lines.is_empty():
                break
            # With the flag R, no dot takes in a line that a lone CR sets apart.
            pattern = f"(?iR){pattern if self._is_table else _whole(pattern)}"
            fits = lines["text"].str.contains(pattern)
            if fits.any():
                records.append(self._match(lines.filter(fits), pattern, label))
                lines = lines.filter(~fits)
        if len(lines):
            known = pl.concat(frames["label"] for frames in records + scanned)
            bad = lines.select("line", label=_last_labels(lines, label, known))
            records.append(
                from_fields(bad, self.spelling).with_columns(problem=pl.lit(fields.NO_FRAME))
            )
        return pl.concat(records).sort("line")

    def _match(self, lines: pl.DataFrame, pattern: str, label: Labeller) -> pl.DataFrame:
        cells = lines.select("line", pl.col("text").str.extract_groups(pattern).struct.unnest())
        cells = cells.with_columns(pl.exclude("line", "label").str.strip_chars(' \t\r\xa0"'))
        if self._is_table:
            cells = cells.with_columns(pl.col("^(time|id|length)$").str.strip_chars(AROUND))
        for name in "bytes", "decimal":  # a table has a group for each byte
            if groups := sorted(group for group in cells.columns if group.startswith(f"{name}_")):
                values = pl.col(groups).fill_null("").replace("", "-")
                cells = cells.with_columns(pl.concat_str(values, separator=" ").alias(name))
        if "label" not in cells:
            return from_fields(cells, self.spelling)
        words = cells["label"].fill_null("")
        readings = {word: read_label(unquoted(word), label) for word in words.unique()}
        labels = {word: name for word, (name, _) in readings.items()}
        problems = {word: problem for word, (_, problem) in readings.items()}
        cells = cells.with_columns(label=words.replace_strict(labels, return_dtype=pl.String))
        problem = pl.col("problem").fill_null(
            words.replace_strict(problems, return_dtype=pl.String)
        )
        return from_fields(cells, self.spelling).with_columns(problem)

    def _is_cut(
        self, block: Block, recording: Recording, before: tuple[pl.DataFrame, bytes] | None
    ) -> bool:
        """Whether a last line without its newline may be the start of a longer one.

        `before` has the frames and the text of the block above it.
        """
        label = self.labeller(replace(recording, warnings=[]))
        frame = self._parse(Block(1, block.text), label).row(0, named=True)
        longer = self._parse(Block(1, block.text + b"1"), label).row(0, named=True)
        goes_on = not longer["problem"] and longer != frame
        if goes_on and longer["length"] == frame["length"] and longer["data"] != frame["data"]:
            return True
        earlier, earlier_text = before or (pl.DataFrame(schema=FRAME), b"")
        earlier = earlier.filter(pl.col("problem").is_null())
        if _may_be_cut_label(frame["label"] or "", earlier["label"]):
            return True
        is_alike = (longer["label"], longer["length"]) == (frame["label"], frame["length"])
        if goes_on and is_alike and len(_last_word(block.text)) < len(_last_word(earlier_text)):
            return True
        if frame["label"] or frame["remote"] or "<length>" in self.frames[0]:
            return False
        lengths = earlier["length"].filter(earlier["id"] == frame["id"])
        return frame["length"] not in (lengths.to_list() or [8, 64])


def _may_be_cut_label(label: str, earlier: pl.Series) -> bool:
    labels = earlier.drop_nulls().unique().to_list()
    if not labels or label in labels:
        return False
    return any(
        word.lower().startswith(label.lower()) for word in [*labels, "false", "true", "benign"]
    )


def _last_word(text: bytes) -> bytes:
    return re.split(rb"[^\w.]", text[-99:].rstrip())[-1]


def _last_labels(lines: pl.DataFrame, label: Labeller, known: pl.Series) -> pl.Series:
    """A bad line that ends in a label of the other lines is counted under it."""
    labels = set(known.drop_nulls().unique())

    def known_label(word: str) -> str | None:
        name = read_label(word, label)[0] if labels else None
        return name if name in labels else None

    return translate(
        lines["text"].str.extract(f'{GAP}([^,;|\\s"]+){GAP}*$'), known_label, pl.String
    )


def _merged(frames: pl.DataFrame, rest: pl.DataFrame) -> pl.DataFrame:
    """A few odd lines are slipped in without a copy of the others."""
    if len(rest) > 50:
        return frames.merge_sorted(rest, "line")
    cuts = pairwise([0, *frames["line"].search_sorted(rest["line"]), len(frames)])
    pieces = []
    for row, (start, end) in enumerate(cuts):
        pieces += [frames[start:end], rest[row : row + 1]]
    return pl.concat(pieces)


def is_title(line: str) -> bool:
    """Whether it has words and no number, as no piece of a frame does."""
    has_word = re.search(r"(?i)[^\W\d]{2}[^\W\da-f]|[^\W\da-f][^\W\d]{2}", line[:1000])
    return bool(has_word) and not re.search(rf"(^|{GAP}|\()\d", line)


def header_says(source: Source, pattern: str) -> re.Match[str] | None:
    """The first line of the header that fits. The header ends where a line starts with a number."""
    lines = (line.strip(' \t"') for line in source.head_lines)
    header = takewhile(lambda line: not re.match(r"-?\d", line), lines)
    return next(filter(None, (re.match(pattern, line, re.I) for line in header)), None)


def _is_counted(frame: re.Match[str]) -> bool:
    """Only bytes that number as the length says tell bare frames from other numbers."""
    if "length" not in frame.re.groupindex:
        return True
    return len(re.findall(r"[\w.]+", frame["bytes"])) == int(frame["length"]) > 0


def _tidy(text: str) -> str:
    """Without a terminal's colours, and with a decimal point in each line's first number."""
    text = _COLOUR.sub("", text) if "\x1b" in text else text
    return _DECIMAL_COMMA.sub(r"\1.", f"\n{text}")[1:] if "," in text else text


@lru_cache(maxsize=1)  # each format asks in turn
def is_json(source: Source) -> bool:
    """Spares trying every pattern, which counts for the thousands of files of VeReMi."""
    return bool(re.match(rb'(\{".*\n){5}', source.head))


@lru_cache(maxsize=1)
def _first_lines(source: Source) -> list[str]:
    lines = [] if is_json(source) else source.head_lines
    return [_tidy(line[:1000]).lstrip() for line in lines if line.strip(_GAPS)]


def _whole(pattern: str) -> str:
    """A space stands for any separators, so that a log may be saved again with others."""
    return f"^{GAP}*(?:{pattern.replace(' ', f'{GAP}+')}){GAP}*$"


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    """For Python, which unlike Polars would try every way to share out a run of separators."""
    possessive = pattern.replace(f"{GAP}+", f"{GAP}++").replace(f"{GAP}*", f"{GAP}*+")
    return re.compile(possessive.replace("(?<", "(?P<"), re.IGNORECASE)
