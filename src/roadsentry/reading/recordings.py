"""Formats, and the recordings that they read.

A reader yields Polars frames with one row for each record, in input order. Beside its domain's
own columns, each frame has the columns of `COMMON`. A reader that sorts a file by time adds
`RECORD`, each record's number in the file from 1, which only detection needs.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.sources import Source

NORMAL = "normal"
UNKNOWN = "unknown"
UNREADABLE = "unreadable"
RECORD = "record"
# `inject` writes this into the first lines of a file.
INJECTED = "Roadsentry injected attacks into"

COMMON = pl.Schema(
    {
        "line": pl.Int64,  # the place in the file, from 1; in a binary file, the record's number
        "problem": pl.String,  # why the record cannot be scored; null for a sound one
        "label": pl.String,  # NORMAL, or the attack's name as the file has it; null if not known
        "time": pl.Float64,  # seconds; null where the file has no usable time
    }
)


@dataclass(frozen=True)
class Format:
    """`group` joins the sources for which it gives the same name into one recording.

    `companion` names a file that the reader looks for beside a source, and `label_files` gives
    those that may hold the labels of a source with a given name. `takes` names the `ReadOptions`
    that it heeds, of `label`, `columns`, `time_unit` and `id_base`.
    """

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[["Recording"], Iterator[pl.DataFrame]]
    group: Callable[[Source], str] | None = None
    companion: str | None = None
    label_files: Callable[[str], list[str]] | None = None
    takes: tuple[str, ...] = ()


@dataclass(eq=False)
class Recording:
    """One unbroken stream of records: a drive, a capture, a scenario."""

    name: str
    domain: str
    format: Format
    sources: list[Source]
    options: ReadOptions = field(default_factory=ReadOptions)
    warnings: list[str] = field(default_factory=list)

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def label_files(self) -> list[PurePosixPath]:
        """Where its labels may be, if they are not in it."""
        names = self.format.label_files(self.source.name) if self.format.label_files else []
        return [self.source.path.with_name(name) for name in names]

    @property
    def injected(self) -> bool:
        return bool(self.sources) and INJECTED.encode() in self.source.head

    @property
    def simulated(self) -> bool:
        return is_simulated(self.name) or (
            self.injected and f"{INJECTED} simulated".encode() in self.source.head
        )

    @property
    def named_attacks(self) -> list[tuple[str, float, float]]:
        """The name, start and end of each attack that `injection_note` lists."""
        if not self.injected:
            return []
        note = next((line for line in self.source.head_lines if INJECTED in line), "")
        attacks = re.findall(r"\[([^][]+) from (\S+) to (\S+) s]", note)
        return [(name, float(start), float(end)) for name, start, end in attacks]

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def chunks(self) -> Iterator[pl.DataFrame]:
        chunks = self.format.read(self)
        return (chunk.drop(RECORD) if RECORD in chunk else chunk for chunk in chunks)

    def whole(self) -> pl.DataFrame:
        if not (chunks := list(filter(len, self.chunks()))):
            raise DataError(f"{self.name} holds no records. Give a whole recording.")
        return pl.concat(chunks, how="diagonal_relaxed")


def list_problems(source: str, records: pl.DataFrame, most: int) -> list[str]:
    """The first unreadable records, each with its place."""
    unreadable = records.select("line", "problem").drop_nulls("problem").head(most)
    return [f"{source}, line {line}: {problem}" for line, problem in unreadable.iter_rows()]


def injection_note(simulated: bool, named: Sequence[tuple[str, float, float]]) -> str:
    """An attack's name loses the signs that a reader could take for the end of a cell."""
    attacks = (
        f" [{re.sub(r'[^A-Za-z0-9 ._+-]', '_', name)} from {start:.3f} to {end:.3f} s]"
        for name, start, end in named
    )
    return f"{INJECTED} {'simulated' if simulated else 'recorded'} traffic{''.join(attacks)}"


def is_simulated(name: str) -> bool:
    """The simulators put the word in the name of each file that they write."""
    return "simulated" in name.rpartition("/")[2].casefold()


def caveat(facts: Mapping[str, Any]) -> str:
    """What must be caveats beside every figure that comes from such data."""
    injected = facts.get("injected") or facts.get("from_inject")
    caveats = {"simulated traffic": facts.get("simulated"), "injected attacks": injected}
    return ", ".join(words for words, applies in caveats.items() if applies)
