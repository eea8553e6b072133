"""The columns that the records of a data set have in every domain.

Records are Polars frames, as `reading.recordings` describes them. Those that reach a domain are
sound: unreadable ones are taken out first. A *data set* is the records of several recordings, each
one's rows together and in input order, with these columns added:

    recording      its name, which starts with `MARK` if it is the records of a marked incident
    injected       true throughout a copy of a recording that `Injector.augment` made
    unit           what would be new in service (`Splitter.units`)
    part           train, validation, selection or test: the side of the unit
    context_only   true for a record that gives context but is neither learned from nor scored
"""

from collections.abc import Iterator

import polars as pl

MARK = "mark:"
IS_MARKED = pl.col("recording").cast(pl.String).str.starts_with(MARK)


def recordings_of(records: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each recording of a data set, with the index of its first row."""
    start = 0
    for length in records["recording"].rle().struct["len"]:
        yield start, records.slice(start, length)
        start += length
