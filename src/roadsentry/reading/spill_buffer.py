"""A buffer for rows that came before their turn, which spills to a temporary file."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from math import inf
from typing import IO

import numpy as np
import polars as pl

SPAN_ROWS = 50_000
MOST_IN_MEMORY = 4 * SPAN_ROWS


class SpillBuffer(ExitStack):
    """Keeps rows by the number of their span: in memory, and if many, in a temporary file."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes = Counter[int]()
        self._held: dict[int, list[pl.DataFrame]] = defaultdict(list)
        self._stored: dict[int, list[tuple[int, int]]] = defaultdict(list)  # starts and lengths

    def add(self, rows: pl.DataFrame, spans: np.ndarray) -> None:
        for piece in rows.with_columns(_span=spans).partition_by("_span"):
            span = piece.drop_in_place("_span")[0]
            self._held[span].append(piece)
            self.sizes[span] += len(piece)
        if sum(len(piece) for held in self._held.values() for piece in held) > MOST_IN_MEMORY:
            while self._held:
                self._store(*self._held.popitem())

    def take(self, before: float = inf) -> Iterator[pl.DataFrame]:
        """Removes the spans below `before` in turn, each with its rows as they came."""
        for span in sorted(span for span in self.sizes if span < before):
            rows = self._rows(span)
            del self.sizes[span], self._stored[span]
            self._held.pop(span, None)
            yield rows

    def look(self) -> Iterator[pl.DataFrame]:
        """All spans in turn, whose rows go on waiting."""
        return map(self._rows, sorted(self.sizes))

    def _rows(self, span: int) -> pl.DataFrame:
        stored = (self._load(*place) for place in self._stored[span])
        return pl.concat([*stored, *self._held.get(span, [])])

    def _store(self, span: int, pieces: list[pl.DataFrame]) -> None:
        start = self._file.seek(0, 2)
        length = self._file.write(pl.concat(pieces, rechunk=True).write_ipc(None).getbuffer())
        self._stored[span].append((start, length))

    def _load(self, start: int, length: int) -> pl.DataFrame:
        self._file.seek(start)
        return pl.read_ipc(self._file.read(length))

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(prefix="roadsentry-"))
