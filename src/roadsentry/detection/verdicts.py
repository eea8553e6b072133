"""The CSV file of verdicts: `record,label,score` and any further fields, in input order."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from roadsentry.atomic import replacing
from roadsentry.detection.parallel_scoring import LEAST_ROWS
from roadsentry.reading.spill_buffer import SPAN_ROWS, SpillBuffer
from roadsentry.reading.writing import as_text


class VerdictFile:
    """Once verdicts come out of turn, as those of a sorted file do, whole spans are written."""

    def __init__(
        self, file: IO[bytes], labels: Sequence[str], early: SpillBuffer, writer: Executor
    ) -> None:
        self._file = file
        self._early = early
        self._writer = writer
        self._writing: Future[Any] | None = None
        self._in_turn = 0  # how many records came in turn
        self._spans = 0  # how many spans have been written since
        quoted = pl.select(as_text(pl.lit(pl.Series(labels)))).to_series()
        self._quoted = {
            label: text for label, text in zip(labels, quoted, strict=True) if label != text
        }
        self.columns: list[str] = []

    def write(self, verdicts: pl.DataFrame) -> None:
        """The first verdicts settle the `columns`."""
        if not self.columns:
            self.columns = verdicts.columns
            names = pl.select(as_text(pl.lit(pl.Series(self.columns)))).to_series()
            pl.DataFrame(schema=names.to_list()).write_csv(self._file)
        if verdicts.columns != self.columns:
            verdicts = verdicts.select(
                name if name in verdicts else pl.lit(None).alias(name) for name in self.columns
            )
        places = verdicts.get_column("record").to_numpy() - 1 - self._in_turn
        if np.array_equal(places, np.arange(len(places))) and not self._early.sizes:
            self._in_turn += len(places)
            return self._append(verdicts)
        self._early.add(verdicts, places // SPAN_ROWS)
        while self._early.sizes[self._spans] == SPAN_ROWS:
            self._spans += 1
        self.write_spans(self._early.take(self._spans))

    def write_spans(self, spans: Iterable[pl.DataFrame]) -> None:
        for span in spans:
            self._append(span.sort("record"))

    def _append(self, verdicts: pl.DataFrame) -> None:
        if self._quoted:
            verdicts = verdicts.with_columns(pl.col("label").cast(pl.String).replace(self._quoted))
        self.flush()
        write = partial(verdicts.write_csv, self._file, include_header=False, float_precision=6)
        if len(verdicts) >= LEAST_ROWS:
            self._writing = self._writer.submit(write)
        else:
            write()

    def flush(self) -> None:
        """A large chunk is written while the next is judged."""
        if self._writing:
            self._writing.result()


def with_fields(verdicts: pl.DataFrame, fields: pl.DataFrame, file: str) -> pl.DataFrame:
    """A field that has the name of a verdict's column, as the file's label does, is `own_label`."""
    fields = fields.rename(
        {name: f"own_{name}" for name in (*verdicts.columns, "file")}, strict=False
    )
    fields = fields.select(pl.lit(file).alias("file"), pl.all())
    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    # As text, since the six decimals of a score would cut a small number short.
    numbers = pl.col(pl.Float32, pl.Float64).cast(pl.String)
    return verdicts.hstack(fields.with_columns(as_text(texts), numbers))


@contextmanager
def writing_verdicts(path: Path, labels: Sequence[str], live: bool) -> Iterator[VerdictFile]:
    """A file's verdicts appear whole or not at all. A live source's can be read as they come."""
    with ExitStack() as stack, SpillBuffer() as early:
        if live or path.is_symlink() or (path.exists() and not path.is_file()):
            path.parent.mkdir(parents=True, exist_ok=True)
        else:
            path = stack.enter_context(replacing(path))
        stream = stack.enter_context(path.open("wb", buffering=0))
        file = VerdictFile(stream, labels, early, stack.enter_context(ThreadPoolExecutor(1)))
        yield file
        file.write_spans(early.take())
        file.flush()
