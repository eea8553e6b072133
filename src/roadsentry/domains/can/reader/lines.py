"""A text format, and how its lines are known and read."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise, takewhile

import polars as pl

from roadsentry.domains.can.reader import fields
from roadsentry.domains.can.reader.fields import Spelling, from_fields
from roadsentry.domains.can.reader.frames import FRAME, Labeller, from_text, label_of, unquoted
from roadsentry.domains.can.reader.labels import flag_or_class
from roadsentry.domains.can.reader.sanity import Clock, checked
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Block, Source

GAP = r'[\s,;|"\x00]'
AROUND = "()[],:"  # the numbers of a console's line that is read as a table: (1.5) ID: 2B0, [3]
_GAPS = ' \t\r\xa0,;|"\0'
_NO_RECORD = r"$|# |// |//-|sep=|-{5}|=~=~"  # the last is the banner of PuTTY's logs
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DECIMAL_COMMA = re.compile(r'(?m)^([^,.\n]*\d),(?=\d+[\s;|)"])')
_WARNINGS = {
    fields.SPREADSHEET: "has been through a spreadsheet, which turned ids such as 3E4 into "
    "numbers. Those frames are unreadable. Use the original file if you can.",
    fields.FIRST_EIGHT: "has only the first 8 bytes of longer frames, which are read as 8 long.",
}


@dataclass(frozen=True)
class Log:
    """How a format writes its lines. Any that fits neither `frames` nor `other` is a bad record.

    `frames` are patterns, tried in turn without regard to case, whose groups are named as in
    `fields`. `steps` lets the scanner read the plain lines first, which is only quicker.
    """

    frames: Sequence[str]
    steps: str = ""
    mark: str = ""  # starts a line of the header that no other format has
    other: str = ""  # starts a line that is no record
    spelling: Spelling = field(default_factory=Spelling)
    clock: Clock = field(default_factory=Clock)
    labeller: Callable[[Recording], Labeller] = flag_or_class
    takes: tuple[str, ...] = ()
    adapt: Callable[["Log", Recording], "Log"] | None = None  # to what a file's header says
    share: float = 1 / 3  # of a file's first lines that must fit the first pattern
    bare: bool = False  # whether any table of small numbers might pass for it
    first_eight: bool = False  # whether it has room for eight bytes only
    heading: int | None = None  # lines above the rows of a table, whose patterns are as written

    def format(self, name: str) -> Format:
        return Format(name, self.recognises, self.read, takes=self.takes)

    def recognises(self, source: Source) -> bool:
        lines = _first_lines(source)
        if self.mark and any(map(_compiled(self.mark).match, lines)):
            return True
        found = list(filter(None, map(_compiled(_whole(self.frames[0])).match, lines)))
        if not found or len(found) < self.share * len(lines):
            return False
        if not self.bare:
            return True
        above = lines[: lines.index(found[0].string)]
        has_header = any(len(re.findall(r"\b[^\W\d]\w*", line)) > 3 for line in above[-2:])
        return 2 * sum(map(_is_counted, found)) > len(found) and not has_header

    def read(self, recording: Recording) -> Iterator[pl.DataFrame]:
        log, options = self.adapt(self, recording) if self.adapt else self, recording.options
        if unit := options.time_unit:
            log = replace(log, spelling=replace(log.spelling, unit=unit))
        if base := options.id_base:
            log = replace(log, spelling=replace(log.spelling, id_base=base))
        return checked(recording, log._chunks(recording), log.clock, log.spelling)

    def _chunks(self, recording: Recording) -> Iterator[pl.DataFrame]:
        source, fixed = recording.source, recording.options.fixed
        label, before = self.labeller(recording), None
        heading = 0 if fixed or self.heading is not None else self._heading(source)
        for block in source.blocks(self.heading or heading):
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

    def _heading(self, source: Source) -> int:
        """The lines down to the last title or blank one. Others above a frame are bad records."""
        patterns = [_compiled(_whole(pattern)) for pattern in self.frames]
        lines = (_tidy(line[:1000]) for line in source.head_lines)
        above = takewhile(lambda line: not any(p.match(line) for p in patterns), lines)
        titles = (
            number
            for number, line in enumerate(above, 1)
            if is_title(line) or _compiled(self._other).match(line)
        )
        return max(titles, default=0)

    @property
    def _other(self) -> str:
        return f"{GAP}*(?:{'|'.join(filter(None, (_NO_RECORD, self.mark, self.other)))})"

    def _parse(self, block: Block, label: Labeller) -> pl.DataFrame:
        """A record for each line of `block` that is meant as one."""
        frames, numbers, text = None, None, block.text
        if self.steps:
            frames, numbers, texts = from_text(block, self.steps, self.spelling, label)
            if not numbers:
                return frames
            text = b"\n".join(texts)
        decoded, is_table = text.decode(errors="replace"), self.heading is not None
        split = (decoded if is_table else _tidy(decoded)).split("\n")
        numbers = numbers or list(range(block.first_line, block.first_line + len(split)))
        lines = pl.DataFrame({"line": numbers, "text": split})
        lines = lines.filter(~pl.col("text").str.contains(f"(?i)^{self._other}"))
        found = [pl.DataFrame(schema=FRAME)]
        for pattern in self.frames:  # with R, no dot takes in a line that a lone CR sets apart
            pattern = f"(?iR){pattern if is_table else _whole(pattern)}"
            if len(lines) and (fits := lines["text"].str.contains(pattern)).any():
                found.append(self._match(lines.filter(fits), pattern, label))
                lines = lines.filter(~fits)
        if len(lines):
            known = pl.concat(own["label"] for own in (*found, frames) if own is not None)
            bad = from_fields(
                lines.select("line", label=_last_labels(lines, label, known)), self.spelling
            )
            found.append(bad.with_columns(problem=pl.lit(fields.NO_FRAME)))
        rest = pl.concat(found).sort("line")
        return rest if frames is None else _merged(frames, rest)

    def _match(self, lines: pl.DataFrame, pattern: str, label: Labeller) -> pl.DataFrame:
        cells = lines.select("line", pl.col("text").str.extract_groups(pattern).struct.unnest())
        cells = cells.with_columns(pl.exclude("line", "label").str.strip_chars(' \t\r\xa0"'))
        if self.heading is not None:
            cells = cells.with_columns(pl.col("^(time|id|length)$").str.strip_chars(AROUND))
        for name in "bytes", "decimal":  # a table has a group for each byte
            if parts := sorted(column for column in cells.columns if column.startswith(f"{name}_")):
                joined = pl.concat_str(pl.col(parts).fill_null("").replace("", "-"), separator=" ")
                cells = cells.with_columns(joined.alias(name))
        if "label" not in cells:
            return from_fields(cells, self.spelling)
        words = cells["label"].fill_null("")
        known = {word: label_of(unquoted(word), label) for word in words.unique()}
        labels, objections = (
            words.replace_strict({w: said[n] for w, said in known.items()}, return_dtype=pl.String)
            for n in (0, 1)
        )
        frames = from_fields(cells.with_columns(label=labels), self.spelling)
        return frames.with_columns(pl.col("problem").fill_null(objections))

    def _is_cut(
        self, block: Block, recording: Recording, before: tuple[pl.DataFrame, bytes] | None
    ) -> bool:
        """Whether a last line without its newline may be the start of a longer one."""
        label = self.labeller(replace(recording, warnings=[]))
        frame, longer = (
            self._parse(Block(1, block.text + more), label).row(0, named=True)
            for more in (b"", b"1")
        )
        goes_on = not longer["problem"] and longer != frame
        if goes_on and longer["length"] == frame["length"] and longer["data"] != frame["data"]:
            return True
        earlier, text = before or (pl.DataFrame(schema=FRAME), b"")
        earlier = earlier.filter(pl.col("problem").is_null())
        own, labels = frame["label"] or "", earlier["label"].drop_nulls().unique().to_list()
        spellings = [word.lower() for word in (*labels, "false", "true", "benign") if labels]
        if own not in labels and any(word.startswith(own.lower()) for word in spellings):
            return True
        last, usual = (re.split(rb"[^\w.]", t[-99:].rstrip())[-1] for t in (block.text, text))
        is_alike = (longer["label"], longer["length"]) == (frame["label"], frame["length"])
        if goes_on and is_alike and len(last) < len(usual):
            return True
        if own or frame["remote"] or "<length>" in self.frames[0]:
            return False
        lengths = earlier["length"].filter(earlier["id"] == frame["id"])
        return frame["length"] not in (lengths.to_list() or [8, 64])


def _last_labels(lines: pl.DataFrame, label: Labeller, known: pl.Series) -> pl.Series:
    """A bad line that ends in a label of the other lines is counted under it."""
    labels = set(known.drop_nulls().unique())
    words = lines["text"].str.extract(f'{GAP}([^,;|\\s"]+){GAP}*$').fill_null("")
    said = {word: label_of(word, label)[0] for word in words.unique()} if labels else {}
    return words.replace_strict(
        {w: s for w, s in said.items() if s in labels}, default=None, return_dtype=pl.String
    )


def _merged(frames: pl.DataFrame, rest: pl.DataFrame) -> pl.DataFrame:
    """A few odd lines are slipped in without a copy of the others."""
    if len(rest) > 50:
        return frames.merge_sorted(rest, "line")
    cuts = pairwise([0, *frames["line"].search_sorted(rest["line"]), len(frames)])
    return pl.concat(p for n, (a, b) in enumerate(cuts) for p in (frames[a:b], rest[n : n + 1]))


def is_title(line: str) -> bool:
    """Words without a number among them, as no piece of a frame is."""
    has_word = re.search(r"(?i)[^\W\d]{2}[^\W\da-f]|[^\W\da-f][^\W\d]{2}", line[:1000])
    return bool(has_word) and not re.search(rf"(^|{GAP}|\()\d", line)


def stated(source: Source, pattern: str) -> re.Match[str] | None:
    """What the header says. It ends where a line starts with a number."""
    lines = (line.strip(' \t"') for line in source.head_lines)
    header = takewhile(lambda line: not re.match(r"-?\d", line), lines)
    return next(filter(None, (re.match(pattern, line, re.I) for line in header)), None)


def _is_counted(frame: re.Match[str]) -> bool:
    """Only bytes that number as the length says tell bare frames from other numbers."""
    if "length" not in frame.re.groupindex:
        return True
    return len(re.findall(r"[\w.]+", frame["bytes"])) == int(frame["length"]) > 0


def _tidy(text: str) -> str:
    text = _COLOUR.sub("", text) if "\x1b" in text else text
    return _DECIMAL_COMMA.sub(r"\1.", text) if "," in text else text


@lru_cache(maxsize=1)  # each format asks in turn
def is_json(source: Source) -> bool:
    """Quick to tell, which counts where a scenario of VeReMi brings thousands of files."""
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
