"""The simple rule that a CAN detector must beat. It knows ids and periods, and no payload.

A frame is flagged if it and the five of its id before it span less than 3.5 median periods, and
less than 0.8 of the shortest such span in training. An unknown id is flagged at 20 frames in a
second. Eight flags with gaps under 2 s are an incident.
"""

import polars as pl

ID, TIME = "id", pl.col("time")


def learn(recordings: list[pl.DataFrame]) -> pl.DataFrame:
    spans = pl.concat(
        recording.select(ID, gap=TIME.diff().over(ID), span=TIME.diff(5).over(ID))
        for recording in recordings
    )
    limit = pl.min_horizontal(3.5 * pl.col("gap").median(), 0.8 * pl.col("span").min())
    return spans.group_by(ID).agg(limit=limit.fill_null(0))


def incidents(limits: pl.DataFrame, recording: pl.DataFrame) -> list[float]:
    """When each one opens."""
    frames = recording.join(limits, on=ID, how="left", maintain_order="left")
    unknown = pl.col("limit").is_null() & (TIME.diff(19).over(ID) <= 1)
    flagged = frames.filter((TIME.diff(5).over(ID) < pl.col("limit")) | unknown)
    runs = flagged.group_by(run=(TIME.diff() >= 2).fill_null(False).cum_sum(), maintain_order=True)
    return runs.agg(TIME.slice(7, 1).first())["time"].drop_nulls().to_list()
