"""Logs whose lines have several shapes, read by patterns: ASC and TRC."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.frames import from_table
from roadsentry.reading.sources import Block, Source

TEXT = pl.col("text")


@dataclass(frozen=True)
class Shape:
    """One way to write a frame. From the groups of `pattern`, `fields` make these columns:

    time (seconds), bus, id (a number), extended, remote, data (bytes), and size (their number)
    """

    pattern: str
    fields: Mapping[str, pl.Expr]


@dataclass(frozen=True)
class Log:
    """Patterns for a format's lines, without regard to case. Any further line is a bad record."""

    shapes: Sequence[Shape]
    other: pl.Expr  # whether a line is not meant as a frame: the header, a comment, another event
    error: str  # an error frame

    def read(self, source: Source) -> Iterator[pl.DataFrame]:
        return filter(len, map(self._frames, source.blocks()))

    def _frames(self, block: Block) -> pl.DataFrame:
        text = block.text.decode(errors="replace").replace("\t", " ").replace("\xa0", " ")
        lines = pl.DataFrame({"text": text.split("\n")})
        lines = lines.select(TEXT.str.strip_chars(), line=pl.int_range(pl.len()) + block.first_line)
        found = []
        for shape in self.shapes:
            groups = TEXT.str.extract_groups(f"(?i)^{shape.pattern}$")
            rows = lines.select("line", groups.struct.unnest())
            fits = rows["time"].is_not_null()
            found.append(rows.filter(fits).lazy().select("line", **shape.fields).collect())
            lines = lines.filter(~fits)
        bad = lines.with_columns(error=looks_like(self.error)).filter(
            TEXT != "", pl.col("error") | ~self.other
        )
        rows = pl.concat([*found, bad.drop("text")], how="diagonal").sort("line")
        # A file that stops after a lone digit may have lost the other half of its last byte.
        torn = re.search(rb"\s[\dA-Fa-f]\Z", block.text[-2:])
        return _checked(rows, block.first_line + block.text.count(b"\n") if torn else 0)


def _checked(rows: pl.DataFrame, torn_line: int) -> pl.DataFrame:
    data, remote = pl.col("data"), pl.col("remote")
    spelt = data.bin.encode("hex")
    torn = (pl.col("line") == torn_line) & (spelt.str.slice(-2, 1) == "0")
    whole = (data.bin.size() == pl.col("size")) & ~torn
    sound = (remote | whole) & pl.col("time").is_finite() & (pl.col("id") < 1 << 29)
    rows = rows.with_columns(
        problem=pl.when("error")
        .then(pl.lit(scanner.PROBLEMS[scanner.ERROR_FRAME]))
        .when(~sound.fill_null(False))
        .then(pl.lit(scanner.PROBLEMS[scanner.SHAPE]))
    )
    spelt = pl.when(remote).then(pl.lit("R")).otherwise(spelt)
    frames = from_table(rows.select("id", "bus", data=spelt))
    problems = rows["problem"].fill_null(frames["problem"])
    return frames.with_columns(
        rows["line"],
        problems,
        time=pl.when(problems.is_null()).then(rows["time"]),
        extended=pl.col("extended") | rows["extended"].fill_null(False),
    )


def looks_like(pattern: str) -> pl.Expr:
    return TEXT.str.contains(f"(?i){pattern}")


def number(text: pl.Expr, base: int = 10) -> pl.Expr:
    return text.str.to_integer(base=base, strict=False)


def fd_size(dlc: pl.Expr) -> pl.Expr:
    return dlc.replace_strict(dict(enumerate(scanner.FD_LENGTHS.tolist())), default=None)


def spaced_bytes(text: pl.Expr, base: int, most: pl.Expr | int = 65) -> pl.Expr:
    """The first `most` words as bytes, without any word that is no byte."""
    words = text.fill_null("").str.split(" ").list.filter(pl.element() != "").list.head(most)
    values = words.list.eval(number(pl.element(), base).cast(pl.UInt8, strict=False))
    return values.list.drop_nulls().cast(pl.Binary)


def find(source: Source, pattern: str) -> re.Match[str] | None:
    return next(filter(None, (re.match(pattern, line, re.I) for line in source.head_lines)), None)
