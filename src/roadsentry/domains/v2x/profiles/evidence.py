"""What an analyst is shown of a misbehaving sender: its track on the map, and the failed checks."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from roadsentry.domains.evidence import (
    Bar,
    Description,
    Figure,
    IncidentContext,
    Measurement,
    Plot,
    Series,
    Table,
    measurement,
    spell_value,
)
from roadsentry.domains.v2x.beacons import SPEED
from roadsentry.domains.v2x.profiles import checks
from roadsentry.domains.v2x.profiles.roads import CELL, SECTORS, RoadMap

MOST_STROKES = 8000  # of the map, which a phone still draws at once


def measure(failure: checks.Failure, subject: str) -> Measurement:
    check = failure.check
    observed, expected = (
        (failure.value, [None, check.limit]) if check.unit else ("failed", "passed")
    )
    return measurement(
        check.name, subject, check.failure.partition(":")[0], observed, expected, check.unit
    )


def describe(roads: RoadMap, interval: float, top_speed: float) -> Description:
    area = len(np.unique(roads.cells[:, :2], axis=0)) * CELL**2
    limited = [check for check in checks.CHECKS if check.failure]
    rows = [
        [c.name, c.failure.partition(":")[0], spell_value(c.limit, c.unit) * bool(c.unit)]
        for c in limited
    ]
    facts = {"interval": interval, "top_speed": top_speed, "road_area": area}
    sentences = [
        f"Honest vehicles sent a beacon every {interval:.3g} s, drove at up to "
        f"{top_speed:.3g} m/s, and covered {area:,.0f} m² of road.",
        "On other roads it cannot tell a false position from a true one by the map. A forgery that "
        "is consistent with itself and stays on the road may pass.",
    ]
    table = Table("The checks that the model weighs", ["<Check", "<About", "Limit"], rows)
    return Description(facts | {"checks": [check.name for check in limited]}, sentences, [table])


def draw_map(roads: RoadMap) -> Series:
    """A stroke along the lane in each cell, on a grid that is coarse enough."""
    cells = pl.DataFrame(roads.cells, ["x", "y", "sector"], orient="row")
    size = 1
    while (
        len(coarse := cells.group_by(pl.col("x", "y") // size).agg(pl.first("sector")))
        > MOST_STROKES
    ):
        size += max(size // 3, 1)
    x, y, sector = coarse.sort("x", "y").to_numpy().T
    angle, along = sector[:, None] * 2 * np.pi / SECTORS, np.array([-0.6, 0.6, np.nan])
    east, north = (
        ((place[:, None] + 0.5 + along * turn(angle)) * size * CELL).ravel().round(1)
        for place, turn in ((x, np.cos), (y, np.sin))
    )
    return Series("roads of honest traffic in training", east, north, "map")


def show(case: IncidentContext, steps: np.ndarray, roads: Series) -> Iterator[Figure]:
    """`steps` are the features of each flagged beacon by itself."""
    records, flagged = case.records, case.flagged
    own = records["pseudonym"].is_in(records["pseudonym"].filter(flagged).implode()).to_numpy()
    east, north = records["posx"].to_numpy(), records["posy"].to_numpy()
    is_one = records["pseudonym"].filter(own).n_unique() == 1
    tracks = [
        roads,
        Series("other vehicles at the time", east[~own], north[~own], "context"),
        Series("claimed track", east[own], north[own], "line" if is_one else "points"),
        Series("flagged", east[flagged], north[flagged], "flagged"),
    ]
    yield Plot("The claimed positions", "metres", tracks, is_map=True)
    moved = (pl.col("posx").diff() ** 2 + pl.col("posy").diff() ** 2).sqrt() / pl.col("time").diff()
    speeds = records.filter(own).select(claimed=SPEED, moved=moved.over("pseudonym"))
    series = [
        Series(name, case.x[own], speeds[column].to_numpy(), "line" if is_one else "points")
        for name, column in (("claimed speed", "claimed"), ("speed from its positions", "moved"))
    ]
    yield Plot("The claimed speed, and the speed that the positions imply", "m/s", series)
    if failures := checks.find_failures(steps):
        yield Table(
            "The failed checks",
            ["<Check", "<Flagged beacons that fail it", "<What is typical of those", "Limit"],
            [_failure_cells(failure, len(steps)) for failure in failures],
            "A limit lies beyond what 99 in 100 honest beacons show. The model weighs all checks.",
        )
    shown = np.flatnonzero(own)
    shown = shown[max(int(flagged[own].argmax()) - 2, 0) :][: case.rows]
    columns = records[shown].select("line", "pseudonym", "posx", "posy", speed=SPEED)
    yield Table(
        "The beacons",
        ["Line", "Seconds", "<Pseudonym", "East (m)", "North (m)", "Speed (m/s)"],
        [
            [f"{line:,}", f"{x:+.2f}", pseudonym, *(f"{value:,.1f}" for value in values)]
            for x, (line, pseudonym, *values) in zip(case.x[shown], columns.rows(), strict=True)
        ],
        flagged=flagged[shown].tolist(),
    )


def _failure_cells(failure: checks.Failure, beacons: int) -> list[str | Bar]:
    check, share = (
        failure.check,
        Bar(f"{failure.beacons:,} of {beacons:,}", failure.beacons / beacons),
    )
    return [
        check.name,
        share,
        str(failure),
        spell_value(check.limit, check.unit) * bool(check.unit),
    ]
