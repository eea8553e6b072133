"""Upgrading the CAN profiles of bundle formats 1 and 2, as they are loaded.

Format 1 learned no flags and kept no limits, so the checks get their defaults. Its model keeps the
features of injected frames. Those of masquerades are the checks' business, and stay 0.
Format 2 kept its limits by position, and took each checksum to cover its own eight bytes. Neither
learned how far a signal may go alone, so no jump or drift stands alone until it is trained again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from roadsentry.components import Component
from roadsentry.domains.can.checksums import CRC_AUTOSAR, CRC_J1850, Checksum
from roadsentry.domains.can.payload_layout import Counter, Field, Layout
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.bus import LEAST_ON_CHANGE_PERIOD
from roadsentry.domains.can.profiles.learning.timing import LONGEST_EVENT_GAP, MISSED_FRAMES
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.protocols.j1939 import has_service_id, is_j1939
from roadsentry.domains.can.profiles.signals import lay_out, select
from roadsentry.domains.can.profiles.tables import (
    BUS_WIDE,
    MESSAGE,
    SECONDS,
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
# Seconds, as long as a key-off. Format 2 knew which ids had been silent, and not for how long.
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
    patience = np.where(np.isfinite(rhythms["patience"]), rhythms["patience"], 0)
    timing = _as(rhythms, TIMING)
    timing["sustained"] = np.where(timing["jitter"] > 0, timing["period"], timing["pace"])
    timing["sustained"][:, messages["frames"] < 20] = LONGEST_EVENT_GAP
    timing["interval"] = np.maximum(timing["sustained"], (patience - 1) / (MISSED_FRAMES + 1) / 2)
    intervals = timing["interval"][SECONDS]

    new = _as(messages, MESSAGE)
    new["steady"] = patience[SECONDS] > 0
    new["first_word"] = np.arange(len(new))
    new["words"] = 1
    new["on_change"] = (intervals >= LEAST_ON_CHANGE_PERIOD) & (new["signals"] == 0)
    return BusProfile(
        signals=lay_out(_signals_of_format_1(signals, messages["signals"], intervals), new),
        messages=new,
        timing=timing,
        words=_words_of_format_1(messages),
        order=order,
        outlived=np.zeros(order.shape, np.float32),
        j1939=is_j1939(np.repeat(new["key"], new["frames"] // 100 + 1)),
        **same,
    )


def _words_of_format_1(messages: np.ndarray) -> np.ndarray:
    """Each message had one word, whose fields stood in the message's row."""
    old = messages.copy()
    old["sum_kind"] = FORMAT_1_SUMS[messages["sum_kind"]]
    old["length"] = messages["length"].clip(max=8)
    words = _words(old, places=np.zeros(len(old), int))
    words["seen"] = True
    return words


def _signals_of_format_1(
    old: np.ndarray, counts: np.ndarray, intervals: np.ndarray
) -> list[np.void]:
    """The table had a row for each message, in which the first `counts` places were used."""
    is_used = np.arange(old.shape[1]) < counts[:, None]
    rows = is_used.cumsum().reshape(is_used.shape) - 1
    signals = _as(old, SIGNAL)
    signals["message"] = np.arange(len(old))[:, None]
    signals["wraps"] = old["unsigned"] == 0
    signals["interval"] = intervals[:, None]
    signals["partner"] = np.where(
        old["partner"] >= 0, rows[old["partner"], old["partner_place"]], -1
    )
    signals["second"] = -1
    return list(signals[is_used])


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
    bus = BusProfile(
        messages=new,
        words=_words(words, places),
        signals=_signals_of_format_2(signals),
        outlived=outlived * np.float32(FORMAT_2_SILENCE),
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
    return replace(bus, limits={check: by_id for check, by_id in raised.items() if by_id})


def _words(old: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` says which word of its message each is."""
    words = _as(old, WORD)
    for word, before, place in zip(words, old, places.tolist(), strict=True):
        bits = int(before["counter_mask"]).bit_length()
        step = int(before["counter_step"])
        field = Field(int(before["counter_shift"]), bits)
        counter = Counter(field, step, values=1 << bits, certain=step >= 0)
        sum_byte = int(before["sum_place"])
        other_bytes = ((1 << int(before["length"])) - 1) & ~(1 << sum_byte)
        covered = np.uint64(other_bytes << 8 * place)
        checksum = Checksum(
            kind=int(before["sum_kind"]),
            place=8 * place + sum_byte,
            residues=(int(before["sum_residue"]),),
            covered=int(covered.view(np.int64)),
        )
        store_layout(word, Layout(counter, checksum))
    return words


def _signals_of_format_2(old: np.ndarray) -> np.ndarray:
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
    return Database(signals=_signals_of_format_2(signals), **same)


def _as(old: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The records in another type. Fields are copied by name, and those that are new are 0."""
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


FORMER_KINDS: dict[str, Callable[..., Component]] = {
    "can-bus": _bus_of_format_1,
    "can-context": _vehicle_of_format_1,
    "can-bus-profile": _bus_of_format_2,
    "can-database": _database_of_format_2,
    "can-vehicle": _vehicle_of_format_2,
}
