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
from roadsentry.reading.json_lines import as_table
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import Source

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


def _vehicles(recording: Recording) -> Iterator[pl.DataFrame]:
    """Each vehicle element, with its step's time. The parser starts anew after a damaged line."""
    rows: list[tuple[int, list[str | None] | None]] = []
    time: str | None = None
    above = number = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal time
        if name == "timestep":
            time = attributes.get("time")
        elif name == "vehicle":
            values = [attributes.get("id"), time, *map(attributes.get, NUMBERS[1:])]
            rows.append((above + parser.CurrentLineNumber, values))

    def new_parser(within: str) -> expat.XMLParserType:
        parser = expat.ParserCreate("utf-8")
        parser.Parse(within)
        parser.StartElementHandler = start
        return parser

    parser = new_parser("")
    for block in recording.source.blocks():
        for number, line in enumerate(block.text.splitlines(True), block.first_line):
            try:
                parser.Parse(line)
            except expat.ExpatError:
                if not line.lstrip().startswith(b"</"):
                    rows.append((number, None))
                # The line may have begun a step, whose vehicles must not get the last one's time.
                time = time if line.lstrip().startswith(b"<vehicle") else None
                parser, above = new_parser("<fcd-export><timestep>"), number
        yield _typed(rows)
        rows.clear()
    try:
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        recording.warn(f"The XML is damaged or cut short ({expat.ErrorString(error.code)}).")
        if expat.ErrorString(error.code) == expat.errors.XML_ERROR_UNCLOSED_TOKEN:
            rows.append((above + error.lineno, None))
    yield _typed(rows)


def _typed(rows: list[tuple[int, list[str | None] | None]]) -> pl.DataFrame:
    table = as_table(rows, ["id", *NUMBERS], "the line is not whole XML")
    return table.with_columns(read_numbers(table[name], pl.Float64)[0] for name in NUMBERS)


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
