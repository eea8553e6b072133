"""Records in time order, from a file of any size and any order, in bounded memory.

A first pass over the times alone cuts them into spans, and tells when each span is complete. In a
file that is nearly in order, as one that lists vehicle after vehicle is, few records have to wait.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from roadsentry.reading.spill_buffer import SPAN_ROWS, SpillBuffer

SAMPLED = 100  # the spans' edges are chosen from one time in this many
# Times that are equal at so many decimals stay in one span.
DECIMALS = 2


def sort_by_time(
    chunks: Iterable[pl.DataFrame], times: Iterable[pl.Series], column: str = "time"
) -> Iterator[pl.DataFrame]:
    """`times` are the `column` of `chunks`, read ahead. Unreadable records have no set place."""
    edges, counts, earliest = _survey(times)
    time = pl.when(pl.col("problem").is_null()).then(column).forward_fill()
    seen = done = 0
    with SpillBuffer() as waiting:
        for chunk in filter(len, chunks):
            chunk = chunk.with_columns(_time=time)
            spans = edges.searchsorted(_rounded(chunk["_time"].fill_null(-np.inf)), "right")
            waiting.add(chunk, spans.clip(done))
            seen += len(chunk)
            if (ahead := counts.searchsorted(seen, "right")) < len(counts):
                done = int(edges.searchsorted(earliest[ahead], "right"))
                yield from map(_sorted, waiting.take(done))
        yield from map(_sorted, waiting.take())


def _survey(times: Iterable[pl.Series]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The spans' edges, the records up to each chunk's end, and the first time from each on."""
    samples, counts, earliest = [np.empty(0)], [], []
    for chunk in map(_rounded, times):
        samples.append(chunk[::SAMPLED].copy())
        counts.append(len(chunk))
        earliest.append(np.nanmin(chunk, initial=np.inf))
    step = SPAN_ROWS // SAMPLED
    edges = np.unique(np.sort(np.concatenate(samples))[step::step])
    return edges[np.isfinite(edges)], np.cumsum(counts), np.minimum.accumulate(earliest[::-1])[::-1]


def _rounded(times: pl.Series) -> np.ndarray:
    return times.round(DECIMALS).to_numpy()


def _sorted(span: pl.DataFrame) -> pl.DataFrame:
    return span.sort("_time", maintain_order=True).drop("_time")
