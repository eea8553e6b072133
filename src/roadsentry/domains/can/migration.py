"""A profile of bundle format 1, as today's.

That format learned no flags and kept no limits, so the checks get their defaults. Its model keeps
the features of injected frames. Those of masquerades are now the checks' business, and stay 0.
"""

import numpy as np

from roadsentry.domains.can.checks.j1939 import is_j1939
from roadsentry.domains.can.checks.presence import MISSED_FRAMES
from roadsentry.domains.can.features.names import F
from roadsentry.domains.can.layout import CRC_AUTOSAR, CRC_J1850
from roadsentry.domains.can.learning.bus import DEFAULT_LIMITS, LEAST_ON_CHANGE_PERIOD, lay_out
from roadsentry.domains.can.learning.timing import LONGEST_EVENT_GAP
from roadsentry.domains.can.profile import VehicleProfile
from roadsentry.domains.can.tables import MESSAGE, SIGNAL, TIMING, WORD, BusProfile
from roadsentry.parts import Part

OLD_FEATURES = 24
KEPT_FEATURES = F.STEP_SIZE + 1  # the first ones, which mean the same in the same order


def _bus(
    name: str,
    timed: bool,
    hole: list[float],
    messages: np.ndarray,
    rhythms: np.ndarray,
    signals: np.ndarray,
    order: np.ndarray,
) -> BusProfile:
    new, words, timing = _as(messages, MESSAGE), _as(messages, WORD), _as(rhythms, TIMING)
    periodic = timing["jitter"] > 0
    timing["sustained"] = np.where(periodic, timing["period"], timing["pace"])
    timing["sustained"][:, new["frames"] < 20] = LONGEST_EVENT_GAP
    patience = np.where(np.isfinite(rhythms["patience"]), rhythms["patience"], 0)
    timing["interval"] = np.maximum(timing["sustained"], (patience - 1) / (MISSED_FRAMES + 1) / 2)
    new["limits"], new["steady"] = DEFAULT_LIMITS, patience[0] > 0
    new["first_word"], new["words"] = np.arange(len(new)), 1
    new["on_change"] = (timing["interval"][0] >= LEAST_ON_CHANGE_PERIOD) & (new["signals"] == 0)

    kinds = np.array([0, 1, 2, 3, 4, CRC_J1850, CRC_AUTOSAR])
    words["sum_kind"], words["length"] = kinds[words["sum_kind"]], words["length"].clip(max=8)
    checksum = np.array([0, 255, 255, 255, 15, 255, 255])[messages["sum_kind"]]
    counter = words["counter_mask"] << words["counter_shift"]
    words["content"], words["seen"] = ~(counter | checksum << 56 - 8 * words["sum_place"]), True

    table, exists = _as(signals, SIGNAL), np.arange(signals.shape[1]) < new["signals"][:, None]
    table["message"], table["wraps"] = np.arange(len(new))[:, None], signals["unsigned"] == 0
    table["interval"] = timing["interval"][0, :, None]
    rows = exists.cumsum().reshape(exists.shape) - 1
    partners = rows[signals["partner"], signals["partner_place"]]
    table["partner"] = np.where(signals["partner"] >= 0, partners, -1)
    return BusProfile(
        *(name, timed, hole, new, timing, words, lay_out(list(table[exists]), new), order),
        outlived=np.zeros(order.shape, bool),
        limits=DEFAULT_LIMITS.copy(),
        j1939=is_j1939(np.repeat(new["key"], new["frames"] // 100 + 1)),
    )


def _as(old: np.ndarray, dtype: np.dtype) -> np.ndarray:
    new = np.zeros(old.shape, dtype)
    for name in set(dtype.names or ()) & set(old.dtype.names or ()):
        new[name] = old[name]
    return new


def _vehicle(buses: list[BusProfile]) -> VehicleProfile:
    columns = [*range(KEPT_FEATURES), *[-1] * (OLD_FEATURES - KEPT_FEATURES)]
    return VehicleProfile(buses, model_columns=columns)


Part.former_kinds |= {"can-bus": _bus, "can-context": _vehicle}
