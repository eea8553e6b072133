"""The profiles of bundle formats 1 and 2, as today's. They are upgraded as they are loaded.

Format 1 learned no flags and kept no limits, so the checks get their defaults. Its model keeps the
features of injected frames. Those of masquerades are now the checks' business, and stay 0.
Format 2 kept its limits by position, and took each checksum to cover its own eight bytes. Neither
learned how far a signal may go alone, so no jump or drift stands alone until it is trained again.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from roadsentry.components import Component
from roadsentry.domains.can.checksums import CRC_AUTOSAR, CRC_J1850, Checksum
from roadsentry.domains.can.layout import Counter, Field, Layout
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.bus import LEAST_ON_CHANGE_PERIOD, lay_out
from roadsentry.domains.can.profiles.learning.timing import LONGEST_EVENT_GAP, MISSED_FRAMES
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.protocols.j1939 import has_service_id, is_j1939
from roadsentry.domains.can.profiles.signals import select
from roadsentry.domains.can.profiles.tables import (
    BUS_WIDE,
    MESSAGE,
    SIGNAL,
    TIMING,
    WORD,
    BusProfile,
    store_layout,
)
from roadsentry.domains.can.profiles.vehicle import VehicleProfile

FORMAT_1_FEATURES = [*NAMES[: F.STEP_SIZE + 1], *(f"masquerade_{number}" for number in range(6))]
FORMAT_1_SUMS = np.array([0, 1, 2, 3, 4, CRC_J1850, CRC_AUTOSAR])
FORMAT_2_FEATURES = NAMES[: F.FAILED_CHECK + 1]
# It knew which ids had been silent, and not for how long. This is as long as a key-off.
FORMAT_2_SILENCE = 4
# The checks that format 2 calibrated: their places among its limits, and their defaults.
FORMAT_2_LIMITS = {
    "unknown_id": (0, 16),
    "recurring_id": (1, 20),
    "many_ids": (2, 16),
    "rare_id": (3, 0),
    "length": (6, 4),
    "extra_frames": (7, 5),
    "conflict": (8, 6),
    "irregular": (9, 1.5),
    "counter": (14, 12),
    "checksum": (15, 8),
    "jump": (16, 6),
    "erratic": (17, 12),
    "frozen": (18, 6),
    "disagreement": (19, 3),
    "flag": (20, 1),
    "new_value": (21, 16),
}


def _bus_of_format_1(
    messages: np.ndarray, rhythms: np.ndarray, signals: np.ndarray, order: np.ndarray, **same: Any
) -> BusProfile:
    new, timing = _as(messages, MESSAGE), _as(rhythms, TIMING)
    periodic = timing["jitter"] > 0
    timing["sustained"] = np.where(periodic, timing["period"], timing["pace"])
    timing["sustained"][:, new["frames"] < 20] = LONGEST_EVENT_GAP
    patience = np.where(np.isfinite(rhythms["patience"]), rhythms["patience"], 0)
    timing["interval"] = np.maximum(timing["sustained"], (patience - 1) / (MISSED_FRAMES + 1) / 2)
    new["steady"], new["first_word"], new["words"] = patience[0] > 0, np.arange(len(new)), 1
    new["on_change"] = (timing["interval"][0] >= LEAST_ON_CHANGE_PERIOD) & (new["signals"] == 0)

    old_words = messages.copy()
    old_words["sum_kind"] = FORMAT_1_SUMS[messages["sum_kind"]]
    old_words["length"] = messages["length"].clip(max=8)
    words = _words(old_words, np.zeros(len(new), int))
    words["seen"] = True

    table, exists = _as(signals, SIGNAL), np.arange(signals.shape[1]) < new["signals"][:, None]
    table["message"], table["wraps"] = np.arange(len(new))[:, None], signals["unsigned"] == 0
    table["interval"] = timing["interval"][0, :, None]
    rows = exists.cumsum().reshape(exists.shape) - 1
    table["second"] = -1
    partners = rows[signals["partner"], signals["partner_place"]]
    table["partner"] = np.where(signals["partner"] >= 0, partners, -1)
    return BusProfile(
        signals=lay_out(list(table[exists]), new),
        messages=new,
        timing=timing,
        words=words,
        order=order,
        outlived=np.zeros(order.shape, np.float32),
        j1939=is_j1939(np.repeat(new["key"], new["frames"] // 100 + 1)),
        **same,
    )


def _bus_of_format_2(
    messages: np.ndarray,
    words: np.ndarray,
    signals: np.ndarray,
    limits: np.ndarray,
    outlived: np.ndarray,
    **same: Any,
) -> BusProfile:
    new = _as(messages, MESSAGE)
    if same["j1939"]:
        new["steady"][has_service_id(new["key"])] = False
    places = np.arange(len(words)) - np.repeat(messages["first_word"], messages["words"])
    seconds = outlived * np.float32(FORMAT_2_SILENCE)
    bus = BusProfile(
        messages=new,
        words=_words(words, places),
        signals=_signals(signals),
        outlived=seconds,
        **same,
    )
    rows = dict(zip([BUS_WIDE, *bus.ids], [limits, *messages["limits"]], strict=True))
    raised = {
        check: {
            owner: max(float(row[place]), BY_NAME[check].limit)
            for owner, row in rows.items()
            if row[place] > default
        }
        for check, (place, default) in FORMAT_2_LIMITS.items()
    }
    return replace(bus, limits={check: own for check, own in raised.items() if own})


def _words(old: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` says which word of its message each is."""
    words = _as(old, WORD)
    for word, before, place in zip(words, old, places.tolist(), strict=True):
        bits = int(before["counter_mask"]).bit_length()
        step, own_byte = int(before["counter_step"]), int(before["sum_place"])
        counter = Counter(Field(int(before["counter_shift"]), bits), step, 1 << bits, step >= 0)
        covered = np.uint64(((1 << int(before["length"])) - 1 & ~(1 << own_byte)) << 8 * place)
        checksum = Checksum(
            kind=int(before["sum_kind"]),
            place=8 * place + own_byte,
            residues=(int(before["sum_residue"]),),
            covered=int(covered.view(np.int64)),
        )
        store_layout(word, Layout(counter, checksum))
    return words


def _signals(old: np.ndarray) -> np.ndarray:
    signals = _as(old, SIGNAL)
    signals["second"] = -1
    for signal, before in zip(signals, old, strict=True):
        if before["mux_width"]:
            field = Field(
                int(before["mux_shift"]), int(before["mux_width"]), bool(before["mux_swapped"])
            )
            select(signal, [(int(before["mux_offset"]), field, int(before["mux_value"]))])
    return signals


def _database_of_format_2(signals: np.ndarray, **same: Any) -> Database:
    return Database(signals=_signals(signals), **same)


def _as(old: np.ndarray, dtype: np.dtype) -> np.ndarray:
    new = np.zeros(old.shape, dtype)
    for name in set(dtype.names or ()) & set(old.dtype.names or ()):
        new[name] = old[name]
    return new


def _vehicle_of_format_1(buses: list[BusProfile]) -> VehicleProfile:
    return VehicleProfile(buses, model_features=FORMAT_1_FEATURES)


def _vehicle_of_format_2(
    buses: list[BusProfile],
    database: Database,
    rules: dict[str, Any],
    model_columns: list[int] | None,
    curve: list[dict[str, Any]] | None = None,
    **_: Any,
) -> VehicleProfile:
    """Its tolerances were the same in every bundle, and give way to today's."""
    features = FORMAT_2_FEATURES if model_columns is None else FORMAT_1_FEATURES
    return VehicleProfile(buses, database, rules, model_features=features, curve=curve or [])


Component.former_kinds |= {
    "can-bus": _bus_of_format_1,
    "can-context": _vehicle_of_format_1,
    "can-bus-profile": _bus_of_format_2,
    "can-database": _database_of_format_2,
    "can-vehicle": _vehicle_of_format_2,
}
