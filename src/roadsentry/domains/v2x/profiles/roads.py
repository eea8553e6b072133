"""Where honest traffic has driven, and in which direction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numba import njit

from roadsentry.components import Component
from roadsentry.domains.contracts.profile import CHUNK_RECORDS

CELL = 2.0  # metres: honest positions lie within 1.5 m of their lane, 95 times in 100
TILE = 16  # cells on a side. Only tiles beside a road exist, so a map may have any extent
SECTORS = 8  # of the compass
FARTHEST = 255  # a squared distance in cells, about 32 m: all beyond reads the same
LONGEST_TRAIL = 20  # cells drawn behind a beacon
SPAN = 1 << 26  # tiles on a side of the world, which wraps round


@dataclass(frozen=True)
class RoadMap(Component, kind="v2x-roads"):
    """`cells` has one row (column, row, sector of the heading) for each cell driven through."""

    cells: np.ndarray

    def __post_init__(self) -> None:
        if self.cells.ndim != 2 or self.cells.shape[1] != 3 or self.cells.dtype != np.int64:
            raise ValueError("a road map needs three whole numbers for each cell")
        if ((self.cells[:, 2] < 0) | (self.cells[:, 2] >= SECTORS)).any():
            raise ValueError("a road map names a direction that does not exist")

    @classmethod
    def driven_by(cls, claims: np.ndarray) -> Self:
        pieces = np.array_split(claims, len(claims) // CHUNK_RECORDS + 1)
        return cls.joining([cls(_distinct(_trails(piece))) for piece in pieces])

    @classmethod
    def joining(cls, maps: list[Self]) -> Self:
        return cls(_distinct(np.concatenate([road_map.cells for road_map in maps])))

    def distances(self, claims: np.ndarray) -> np.ndarray:
        """Metres from each beacon to the nearest road, and to the nearest lane in its direction."""
        tile_keys, raster = self._raster
        return _look_up(tile_keys, raster, claims)

    @cached_property
    def _raster(self) -> tuple[np.ndarray, np.ndarray]:
        return _draw(self.cells)


def _distinct(cells: np.ndarray) -> np.ndarray:
    """Polars does by hashing what `np.unique` does far more slowly with whole rows."""
    return pl.from_numpy(cells, orient="row").unique(maintain_order=True).to_numpy(order="c")


@njit(cache=True, nogil=True)
def _sector(east: float, north: float) -> int:
    """The eighth of the compass, counted by the way round a diamond, which needs no arctangent."""
    quarters = 1 - east / (abs(east) + abs(north) + 1e-12)
    return int(2 * (quarters if north >= 0 else 4 - quarters) + 0.5) % SECTORS


@njit(cache=True, nogil=True)
def _tile(column: Any, row: Any) -> Any:
    """The key of a cell's tile, for one cell or for arrays of them."""
    return (column // TILE % SPAN) * SPAN + row // TILE % SPAN


@njit(cache=True, nogil=True)
def _trails(claims: np.ndarray) -> np.ndarray:
    """The cells that each beacon's vehicle crossed in the second before it."""
    cells = np.empty((len(claims) * (LONGEST_TRAIL + 1), 3), np.int64)
    count = 0
    for i in range(len(claims)):
        x, y, vx, vy, _, _, hx, hy = claims[i]
        steps = min(int(np.hypot(vx, vy) / CELL), LONGEST_TRAIL)
        sector = _sector(hx, hy)
        for step in range(steps + 1):
            back = step / (steps + 1)
            cells[count, 0] = np.floor((x - vx * back) / CELL)
            cells[count, 1] = np.floor((y - vy * back) / CELL)
            cells[count, 2] = sector
            count += 1
    return cells[:count]


def _draw(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the tiles, and for each sector of each of their cells, the nearest road."""
    homes, home_of = np.unique(_tile.py_func(cells[:, 0], cells[:, 1]), return_inverse=True)
    # A road reaches into the nine tiles around its home tile.
    steps = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    home_columns, home_rows = divmod(homes, SPAN)
    columns, rows = np.add.outer(home_columns, steps[:, 0]), np.add.outer(home_rows, steps[:, 1])
    keys, around = np.unique(_tile.py_func(columns * TILE, rows * TILE), return_inverse=True)
    # For each place of a cell in its tile, its squared distance to each cell of the nine tiles.
    line = (np.arange(-TILE, 2 * TILE).reshape(3, TILE) - np.arange(TILE)[:, None, None]) ** 2
    squares = line[:, None, :, None, :, None] + line[None, :, None, :, None, :]
    stamps = squares.clip(max=FARTHEST).astype(np.uint8).reshape(TILE, TILE, 9, TILE * TILE)
    raster = np.full((len(keys), SECTORS, TILE * TILE), FARTHEST, np.uint8)
    _stamp(raster, cells, home_of, around, stamps)
    return keys, np.ascontiguousarray(raster.transpose(0, 2, 1))


@njit(cache=True, nogil=True)
def _stamp(
    raster: np.ndarray, cells: np.ndarray, homes: np.ndarray, around: np.ndarray, stamps: np.ndarray
) -> None:
    for i in range(len(cells)):
        for k in range(9):
            layer = raster[around[homes[i], k], cells[i, 2]]
            stamp = stamps[cells[i, 0] % TILE, cells[i, 1] % TILE, k]
            for cell in range(TILE * TILE):
                layer[cell] = min(layer[cell], stamp[cell])


@njit(cache=True, nogil=True)
def _look_up(keys: np.ndarray, raster: np.ndarray, claims: np.ndarray) -> np.ndarray:
    distances = np.empty((len(claims), 2))
    for i in range(len(claims)):
        column, row = int(np.floor(claims[i, 0] / CELL)), int(np.floor(claims[i, 1] / CELL))
        key, cell = _tile(column, row), column % TILE * TILE + row % TILE
        tile, width = 0, len(keys)
        while width > 1:  # a binary search with no branch to mispredict
            half = width // 2
            tile += half * (keys[tile + half] <= key)
            width -= half
        road = lane = FARTHEST
        if width and keys[tile] == key:
            for sector in range(SECTORS):
                road = min(road, raster[tile, cell, sector])
            heading = _sector(claims[i, 6], claims[i, 7])
            for sector in range(heading - 1, heading + 2):
                lane = min(lane, raster[tile, cell, sector % SECTORS])
        distances[i, 0], distances[i, 1] = CELL * np.sqrt(road), CELL * np.sqrt(lane)
    return distances
