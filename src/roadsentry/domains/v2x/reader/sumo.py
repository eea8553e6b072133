"""SUMO's floating-car output, read as the beacons that its vehicles would send.

    <timestep time="1.00">
        <vehicle id="veh0" x="5.1" y="-1.6" angle="90.00" speed="1.4"/>

The file holds exact states, so each vehicle gets what a real one has: a beacon each second at a
phase of its own, and sensor noise. Both are seeded, so a file always reads the same.
"""

import re
from collections.abc import Iterator
from xml.parsers import expat

import numpy as np
import polars as pl

from roadsentry.domains.v2x.beacons import CLAIMS, checked, claims_of
from roadsentry.domains.v2x.noise import add_noise
from roadsentry.domains.v2x.reader.order import SOUND, in_time_order, refuse_steps_back
from roadsentry.errors import DataError
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import Block, Source

NUMBERS = ("time", "x", "y", "angle", "speed", "acceleration")


def recognises(source: Source) -> bool:
    return b"<fcd-export" in source.head


def read(recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    if not recognises(source):
        raise DataError(f"{source.name} has no <fcd-export>. Give SUMO's --fcd-output.")
    if re.search(rb'fcd-output\.geo value="true"', source.head):
        raise DataError(
            f"{source.name} gives longitudes and latitudes, and beacons need metres. "
            "Run SUMO again without --fcd-output.geo."
        )
    recording.warn(
        "This is simulated traffic. It is read as one honest beacon a second from each "
        "vehicle, with sensor noise added."
    )
    states = refuse_steps_back(_states(pl.concat(_vehicles(recording))), recording)
    beacons = pl.concat([_broadcast(states.filter(SOUND)), states.filter(~SOUND)])
    beacons = beacons.sort("line", "time", maintain_order=True)
    yield from in_time_order([beacons], [beacons["time"]], recording)


class _VehicleParser:
    """Collects each vehicle element with its step's time, and starts anew after a damaged line."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, list[str | None] | None]] = []  # a damaged line has no values
        self.time: str | None = None
        self._restart(within="", lines_above=0)

    def feed(self, block: Block) -> None:
        for number, line in enumerate(block.text.splitlines(keepends=True), block.first_line):
            try:
                self.parser.Parse(line)
            except expat.ExpatError:
                if not line.lstrip().startswith(b"</"):
                    self.rows.append((number, None))
                # The line may have begun a step, whose vehicles must not get the last one's time.
                if not line.lstrip().startswith(b"<vehicle"):
                    self.time = None
                self._restart(within="<fcd-export><timestep>", lines_above=number)

    def finish(self, recording: Recording) -> None:
        try:
            self.parser.Parse(b"", True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            recording.warn(f"The XML is damaged or cut short ({cause}).")
            if cause == expat.errors.XML_ERROR_UNCLOSED_TOKEN:
                self.rows.append((self.lines_above + error.lineno, None))

    def take(self) -> pl.DataFrame:
        """The elements since the last call."""
        rows, self.rows = self.rows, []
        names = ["id", *NUMBERS]
        blank = [None] * len(names)
        columns = list(zip(*(values or blank for _, values in rows), strict=True))
        table = pl.DataFrame(columns, dict.fromkeys(names, pl.String), orient="col")
        problems = [None if values else "the line is not whole XML" for _, values in rows]
        return table.with_columns(
            *(read_numbers(table[name], pl.Float64)[0] for name in NUMBERS),
            line=pl.Series([line for line, _ in rows], dtype=pl.Int64),
            problem=pl.Series(problems, dtype=pl.String),
        )

    def _restart(self, within: str, lines_above: int) -> None:
        self.lines_above = lines_above
        self.parser = expat.ParserCreate("utf-8")
        self.parser.Parse(within)
        self.parser.StartElementHandler = self._start_element

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "timestep":
            self.time = attributes.get("time")
        elif name == "vehicle":
            values = [attributes.get("id"), self.time, *map(attributes.get, NUMBERS[1:])]
            self.rows.append((self.lines_above + self.parser.CurrentLineNumber, values))


def _vehicles(recording: Recording) -> Iterator[pl.DataFrame]:
    parser = _VehicleParser()
    for block in recording.source.blocks():
        parser.feed(block)
        yield parser.take()
    parser.finish(recording)
    yield parser.take()


def _states(elements: pl.DataFrame) -> pl.DataFrame:
    time, speed = pl.col("time"), pl.col("speed")
    # SUMO's angle runs clockwise from north.
    east, north = pl.col("angle").radians().sin(), pl.col("angle").radians().cos()
    gained = (speed.diff() / time.diff()).over("id")
    acceleration = pl.coalesce("acceleration", pl.when(gained.is_finite()).then(gained), 0.0)
    rows = elements.select(
        "line",
        "time",
        "problem",
        label=pl.lit(NORMAL),
        sender="id",
        pseudonym="id",
        posx="x",
        posy="y",
        spdx=speed * east,
        spdy=speed * north,
        aclx=acceleration * east,
        acly=acceleration * north,
        hedx=east,
        hedy=north,
    )
    return checked(rows)


def _broadcast(states: pl.DataFrame) -> pl.DataFrame:
    second = (pl.col("time") - pl.col("time").first().over("sender") + 1e-6).floor()
    states = states.filter(pl.struct("sender", second).is_first_distinct()).sort("sender", "time")
    vehicles = states["sender"].rle_id().to_numpy().astype(np.int64)
    rng = np.random.default_rng(0)
    claims = add_noise(claims_of(states), vehicles, rng)
    phases = rng.random(states["sender"].n_unique())[vehicles]
    return states.with_columns(
        pl.col("time") + phases, *pl.from_numpy(claims, CLAIMS, orient="row")
    )


SUMO = Format("sumo-fcd", recognises, read)
