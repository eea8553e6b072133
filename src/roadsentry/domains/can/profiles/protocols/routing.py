"""Which frames of a bus belong to a protocol, and which to a rule on ids."""

import numpy as np

from roadsentry.domains.can.frame_arrays import EXTENDED, Frames
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.observing.observations import (
    LIKE_PROTOCOL,
    ORDINARY,
    PROTOCOL,
    Observed,
)
from roadsentry.domains.can.profiles.protocols import isotp, j1939
from roadsentry.domains.can.profiles.protocols.diagnostics import Diagnostics
from roadsentry.domains.can.profiles.protocols.observation_log import (
    Frame,
    ObservationLog,
    frames_at,
)
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile


class Protocols:
    """Hands each frame of a protocol to its observer, and counts those `frames`.

    The observers need no profile, so they also serve a bus that training lacked.
    """

    def __init__(self, profile: BusProfile | None, policy: Policy) -> None:
        rules, tolerances = policy.rules, policy.tolerances
        self.profile = profile
        self.log = ObservationLog()
        self.frames = 0
        usual = {(key, service) for key, service in profile.services} if profile else set()
        allowed, forbidden = rules.keys("allow_services"), rules.keys("forbid_services")
        self.diagnostics = Diagnostics(self.log, tolerances, usual, allowed, forbidden)
        self.j1939 = j1939.J1939(self.log, tolerances, usual)
        if profile and profile.j1939:
            keys = profile.messages["key"]
            steady = (profile.messages["steady"] > 0) & (keys & EXTENDED > 0)
            is_quick = profile.timing[SECONDS]["interval"] < tolerances["slowest_control"]
            self.j1939.units = set((keys[steady] & 0xFF).tolist())
            self.j1939.controls = set(j1939.groups_of(keys[steady & is_quick]).tolist())
            self.j1939.names = {int(address): name for address, name in profile.names.items()}
        self._isotp = isotp.IsoTp(self.log, tolerances)
        self._forbidden, self._diagnostic = rules.keys("forbid_ids"), rules.keys("diagnostic_ids")
        self._lowest = min([isotp.LOWEST_ID, *self._diagnostic])

    def observe(self, frames: Frames, numbers: np.ndarray) -> np.ndarray:
        """Return what kind of frame each is.

        A frame that ends the transfer of a periodic message gets that message's row in `numbers`.
        """
        keys = frames.keys
        kinds = np.full(len(keys), ORDINARY, np.uint8)
        if keys.max() >= self._lowest:
            high = np.flatnonzero(keys >= self._lowest)
            is_steady, is_ordinary = self._as_learned(numbers[high])
            is_diagnostic = self._is_diagnostic(keys[high], is_steady) & ~is_ordinary
            rows = high[is_diagnostic & isotp.may_be_segment(frames.data[high])]
            are_obd = isotp.has_obd_id(keys[rows]).tolist()
            kinds[rows] = list(map(self._observe_diagnostic, frames_at(frames, rows), are_obd))
            is_service = j1939.has_service_id(keys[high]) & ~is_ordinary
            self._observe_j1939(frames, high[is_service], numbers, kinds)
            self.frames += int(np.count_nonzero(kinds))
        if self._forbidden:
            for frame in frames_at(frames, np.flatnonzero(np.isin(keys, self._forbidden))):
                self.log.add(frame, Observed.FORBIDDEN_FRAME)
        return kinds

    def _as_learned(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these ids are steady, and which are known to be no protocol's."""
        if not self.profile:
            return np.ones(len(numbers), bool), np.zeros(len(numbers), bool)
        messages = self.profile.messages
        is_known = numbers >= 0
        steady, ordinary = (messages[name][numbers] > 0 for name in ("steady", "ordinary"))
        return steady & is_known, ordinary & is_known

    def _is_diagnostic(self, keys: np.ndarray, is_steady: np.ndarray) -> np.ndarray:
        """A maker may send an ordinary message from the same range of ids."""
        by_standard = isotp.has_obd_id(keys) | (isotp.has_diagnostic_id(keys) & ~is_steady)
        return by_standard | np.isin(keys, self._diagnostic) if self._diagnostic else by_standard

    def _observe_diagnostic(self, frame: Frame, is_obd: bool) -> int:
        segments = self._isotp.read(frame, is_obd)
        for segment in segments:
            if segment.content:
                self.diagnostics.observe(frame, segment.content)
        if not segments:
            return ORDINARY
        return PROTOCOL if any(segment.is_deliberate for segment in segments) else LIKE_PROTOCOL

    def _observe_j1939(
        self, frames: Frames, services: np.ndarray, numbers: np.ndarray, kinds: np.ndarray
    ) -> None:
        """On a bus of another kind, its services are observed and excuse nothing."""
        if not (self.profile and self.profile.j1939):
            for frame in frames_at(frames, services[numbers[services] < 0]):
                self.j1939.observe(frame)
            self.j1939.moved.clear()
            return
        pdu_formats = frames.keys[services] >> 16 & 0xFF
        asking = services[(pdu_formats == j1939.REQUEST) | (pdu_formats == j1939.SECOND_REQUEST)]
        asked = {int.from_bytes(data[:3], "little") for data in frames.payloads(asking)}
        asked = (asked | self.j1939.requests.keys()).difference(self.j1939.controls)
        rows = services
        if asked:
            may_answer = np.isin(j1939.groups_of(frames.keys), list(asked))
            rows = np.union1d(rows, np.flatnonzero(may_answer & (frames.keys & EXTENDED > 0)))
        service_rows = set(services.tolist())
        for frame in frames_at(frames, rows):
            observe = self.j1939.observe if frame.row in service_rows else self.j1939.observe_answer
            kind = observe(frame)
            if kind != ORDINARY:
                kinds[frame.row] = kind
        for row, key in self.j1939.moved.items():
            numbers[row] = self.profile.number_of(key)
        self.j1939.moved.clear()
