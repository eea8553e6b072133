"""What an analyst is shown of a misbehaving sender: its track on the map, and the failed checks."""

from collections.abc import Iterator
from typing import Literal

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
TrackStyle = Literal["line", "points"]


def measure(failure: checks.Failure, subject: str) -> Measurement:
    check = failure.check
    if not check.unit:
        return measurement(check.name, subject, check.topic, "failed", "passed")
    expected = [None, check.limit]
    return measurement(check.name, subject, check.topic, failure.value, expected, unit=check.unit)


def describe(roads: RoadMap, interval: float, top_speed: float) -> Description:
    area = len(np.unique(roads.cells[:, :2], axis=0)) * CELL**2
    limited = [check for check in checks.CHECKS if check.failure]
    rows = [[check.name, check.topic, _limit(check)] for check in limited]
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
    while True:
        coarse = cells.group_by(pl.col("x", "y") // size).agg(pl.first("sector"))
        if len(coarse) <= MOST_STROKES:
            break
        size += max(size // 3, 1)
    x, y, sector = coarse.sort("x", "y").to_numpy().T
    angle = sector[:, None] * 2 * np.pi / SECTORS
    along = np.array([-0.6, 0.6, np.nan])  # a stroke's two ends, and a break before the next
    east = ((x[:, None] + 0.5 + along * np.cos(angle)) * size * CELL).ravel().round(1)
    north = ((y[:, None] + 0.5 + along * np.sin(angle)) * size * CELL).ravel().round(1)
    return Series("roads of honest traffic in training", east, north, "map")


def show(case: IncidentContext, steps: np.ndarray, roads: Series) -> Iterator[Figure]:
    """`steps` are the features of each flagged beacon by itself."""
    pseudonyms = case.records["pseudonym"]
    accused = pseudonyms.filter(case.flagged)
    on_track = pseudonyms.is_in(accused.implode()).to_numpy()
    style: TrackStyle = "line" if accused.n_unique() == 1 else "points"
    yield _positions(case, on_track, style, roads)
    yield _speeds(case, on_track, style)
    if failures := checks.find_failures(steps):
        yield Table(
            "The failed checks",
            ["<Check", "<Flagged beacons that fail it", "<What is typical of those", "Limit"],
            [_failure_cells(failure, len(steps)) for failure in failures],
            "A limit lies beyond what 99 in 100 honest beacons show. The model weighs all checks.",
        )
    yield _beacons(case, on_track)


def _positions(
    case: IncidentContext, on_track: np.ndarray, style: TrackStyle, roads: Series
) -> Plot:
    east, north = case.records["posx"].to_numpy(), case.records["posy"].to_numpy()
    series = [
        roads,
        Series("other vehicles at the time", east[~on_track], north[~on_track], "context"),
        Series("claimed track", east[on_track], north[on_track], style),
        Series("flagged", east[case.flagged], north[case.flagged], "flagged"),
    ]
    return Plot("The claimed positions", "metres", series, is_map=True)


def _speeds(case: IncidentContext, on_track: np.ndarray, style: TrackStyle) -> Plot:
    moved = (pl.col("posx").diff() ** 2 + pl.col("posy").diff() ** 2).sqrt() / pl.col("time").diff()
    speeds = case.records.filter(on_track).select(claimed=SPEED, moved=moved.over("pseudonym"))
    series = [
        Series("claimed speed", case.x[on_track], speeds["claimed"].to_numpy(), style),
        Series("speed from its positions", case.x[on_track], speeds["moved"].to_numpy(), style),
    ]
    return Plot("The claimed speed, and the speed that the positions imply", "m/s", series)


def _beacons(case: IncidentContext, on_track: np.ndarray) -> Table:
    """The table starts two beacons before the first flagged one."""
    start = max(int(case.flagged[on_track].argmax()) - 2, 0)
    shown = np.flatnonzero(on_track)[start : start + case.rows]
    columns = case.records[shown].select("line", "pseudonym", "posx", "posy", speed=SPEED)
    return Table(
        "The beacons",
        ["Line", "Seconds", "<Pseudonym", "East (m)", "North (m)", "Speed (m/s)"],
        [
            [f"{line:,}", f"{x:+.2f}", pseudonym, *(f"{value:,.1f}" for value in values)]
            for x, (line, pseudonym, *values) in zip(case.x[shown], columns.rows(), strict=True)
        ],
        flagged=case.flagged[shown].tolist(),
    )


def _failure_cells(failure: checks.Failure, beacons: int) -> list[str | Bar]:
    share = Bar(f"{failure.beacons:,} of {beacons:,}", failure.beacons / beacons)
    return [failure.check.name, share, str(failure), _limit(failure.check)]


def _limit(check: checks.Check) -> str:
    return spell_value(check.limit, check.unit) if check.unit else ""
