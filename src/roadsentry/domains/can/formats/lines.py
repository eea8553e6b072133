"""What the text formats share: knowing a file by its lines, and reading them in blocks."""

import re
from collections.abc import Iterator
from itertools import takewhile

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.frames import Line, from_text
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Block, Source

_HEADER = re.compile(r'(?i)^[ "]*(time(?!stamp: *\d)|# |// |@ TEXT|sep=)|\bdlc\b\W+[a-z]{3}')
_GAP = ' \t,;|"'


def matches(source: Source, frame: re.Pattern[str]) -> list[re.Match[str]]:
    """The first lines that look like a frame, or none if too few do for this to be the format."""
    lines = [line[:1000] for line in source.head_lines if line.strip(_GAP)]
    found = [match for line in lines if (match := frame.match(line))]
    return found if 3 * len(found) >= len(lines) else []


def _above(source: Source, frame: re.Pattern[str]) -> list[str]:
    return list(takewhile(lambda line: not frame.match(line[:1000]), source.head_lines))


def heading(source: Source, frame: re.Pattern[str]) -> int:
    """How many lines to pass over: down to a header, a comment, or the gap below a title.

    Any other line above the first frame is a bad record.
    """
    lines = enumerate(_above(source, frame), 1)
    return max((n for n, line in lines if _HEADER.search(line) or not line.strip(_GAP)), default=0)


def has_header(source: Source, frame: re.Pattern[str]) -> bool:
    """Whether names head the rows. Small numbers under unknown names are not taken for frames."""
    rows = (re.findall(r"[^,;\t|]+", line) for line in _above(source, frame)[-2:])
    named = ([bool(re.match(r"\W*[^\W\d]", cell)) for cell in row] for row in rows)
    return any(len(row) > 3 and 3 * sum(row) > 2 * len(row) for row in named)


def read_lines(recording: Recording, line: Line, skip: int = 0) -> Iterator[pl.DataFrame]:
    source = recording.source
    timeless = line.has(scanner.TIME) and _has_whole_seconds(source, line)
    if timeless:
        recording.warn(
            f"{source.name} has times in whole seconds, as a spreadsheet saves them. Timing is "
            "gone, so its frames are read without times. Use the original file if you can."
        )
    before = None
    for block in source.blocks(skip):
        frames = from_text(block, line)
        if frames.is_empty():
            continue
        if not block.text.endswith((b"\n", b"\r")) and (
            _ends_within_a_byte(block.text, line) or _is_cut_short(frames, before, line)
        ):
            problem = pl.col("problem").fill_null("the last line may be cut short")
            frames = frames.with_columns(problem, label=pl.lit(None, pl.String))
        before = frames
        yield frames.with_columns(time=pl.lit(None, pl.Float64)) if timeless else frames


def _has_whole_seconds(source: Source, line: Line) -> bool:
    head = from_text(Block(1, "\n".join(source.head_lines).encode()), line)
    times = head["time"].filter(head["problem"].is_null())
    return bool((times == times.floor()).all()) and 2 * times.n_unique() < len(times)


def _ends_within_a_byte(text: bytes, line: Line) -> bool:
    kind = line.steps[-1].kind
    digits = {scanner.BYTES: 2, scanner.HEX_BYTE: 2, scanner.DECIMAL_BYTE: 3}.get(kind, 0)
    return 0 < len(re.split(rb"\W", text[-4:])[-1]) < digits


def _is_cut_short(last: pl.DataFrame, before: pl.DataFrame | None, line: Line) -> bool:
    """Whether a line that lacks its newline is shorter than the frames before it suggest."""
    frame = last.row(0, named=True)
    before = last.clear() if before is None else before.filter(pl.col("problem").is_null())
    label = frame["label"] or ""
    labels = before["label"].drop_nulls().unique().to_list()
    spellings = [known.lower() for known in (*labels, "false", "true", "benign")] if labels else []
    if label not in labels and any(known.startswith(label.lower()) for known in spellings):
        return True
    if label or frame["remote"] or line.has(scanner.LENGTH):
        return False
    lengths = before["length"].filter(before["id"] == frame["id"])
    return frame["length"] not in (lengths.to_list() or [8, 64])
