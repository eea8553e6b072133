"""The main signals of a truck or a tractor as SAE J1939-71 has them, in place of a DBC file."""

from typing import NamedTuple


class Parameter(NamedTuple):
    """It starts at `byte`, counted from 1 as in the standard, and has its low byte first."""

    name: str
    byte: int
    size: int
    scale: float
    offset: float
    unit: str


def _torque(name: str, byte: int) -> Parameter:
    return Parameter(name, byte, 1, 1, -125, "%")


def _position(name: str, byte: int) -> Parameter:
    return Parameter(name, byte, 1, 0.4, 0, "%")


def _shaft_speed(name: str, byte: int) -> Parameter:
    return Parameter(name, byte, 2, 0.125, 0, "rpm")


def _road_speed(name: str, byte: int) -> Parameter:
    return Parameter(name, byte, 2, 1 / 256, 0, "km/h")


# By PGN, the group's name and its parameters.
PARAMETERS = {
    61440: ("retarder ERC1", [_torque("retarder torque", 2)]),
    61441: ("brake controller EBC1", [_position("brake pedal position", 2)]),
    61442: (
        "transmission ETC1",
        [
            _shaft_speed("output shaft speed", 2),
            _position("clutch slip", 4),
            _shaft_speed("input shaft speed", 6),
        ],
    ),
    61443: (
        "accelerator pedal EEC2",
        [_position("accelerator pedal position", 2), Parameter("engine load", 3, 1, 1, 0, "%")],
    ),
    61444: (
        "engine speed and torque EEC1",
        [
            _torque("driver's demand torque", 2),
            _torque("actual torque", 3),
            _shaft_speed("engine speed", 4),
            _torque("engine demand torque", 8),
        ],
    ),
    61449: (
        "vehicle dynamics VDC2",
        [
            Parameter("steering wheel angle", 1, 2, 1 / 1024, -31.374, "rad"),
            Parameter("yaw rate", 4, 2, 1 / 8192, -3.92, "rad/s"),
            Parameter("lateral acceleration", 6, 2, 1 / 2048, -15.687, "m/s²"),
            Parameter("longitudinal acceleration", 8, 1, 0.1, -12.5, "m/s²"),
        ],
    ),
    65132: (
        "tachograph TCO1",
        [_shaft_speed("tachograph shaft speed", 5), _road_speed("tachograph speed", 7)],
    ),
    65215: ("wheel speeds EBC2", [_road_speed("front axle speed", 1)]),
    65262: (
        "engine temperatures ET1",
        [
            Parameter("coolant temperature", 1, 1, 1, -40, "°C"),
            Parameter("fuel temperature", 2, 1, 1, -40, "°C"),
            Parameter("oil temperature", 3, 2, 1 / 32, -273, "°C"),
        ],
    ),
    65263: ("engine fluids EFL/P1", [Parameter("oil pressure", 4, 1, 4, 0, "kPa")]),
    65265: ("cruise control and speed CCVS1", [_road_speed("wheel-based speed", 2)]),
    65266: (
        "fuel economy LFE1",
        [Parameter("fuel rate", 1, 2, 0.05, 0, "L/h"), _position("throttle position", 7)],
    ),
}
