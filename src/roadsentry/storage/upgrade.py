"""What a workspace of an earlier release has stored, in today's form. No file is changed.

Each reader of a stored file calls one function here, so that no other code knows the old forms.
"""

import polars as pl


def upgrade_records(records: pl.LazyFrame) -> pl.LazyFrame:
    """A processed data set's."""
    return records.rename({"spare": "context_only"}, strict=False)
