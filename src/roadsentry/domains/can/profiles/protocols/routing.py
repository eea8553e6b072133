"""Which frames of a bus belong to a protocol, and which to a rule on ids."""

import numpy as np

from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.observing.observations import (
    LIKE_PROTOCOL,
    ORDINARY,
    PROTOCOL,
    Observed,
)
from roadsentry.domains.can.profiles.protocols import isotp, j1939
from roadsentry.domains.can.profiles.protocols.diagnostics import Diagnostics
from roadsentry.domains.can.profiles.protocols.notes import Frame, Notes
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile
from roadsentry.domains.can.traffic import EXTENDED, Frames


class Protocols:
    """They need no profile, and so serve a bus that training lacked too. `frames` counts theirs."""

    def __init__(self, profile: BusProfile | None, policy: Policy) -> None:
        rules, tolerances = policy.rules, policy.tolerances
        self.profile, self.notes, self.frames = profile, Notes(), 0
        usual = {(key, service) for key, service in profile.services} if profile else set()
        allowed, forbidden = rules.keys("allow_services"), rules.keys("forbid_services")
        self.diagnostics = Diagnostics(self.notes, tolerances, usual, allowed, forbidden)
        self.j1939 = j1939.J1939(self.notes, tolerances, set(), {}, set(), usual)
        if profile and profile.j1939:
            keys = profile.messages["key"]
            steady = (profile.messages["steady"] > 0) & (keys & EXTENDED > 0)
            is_quick = profile.timing[SECONDS]["interval"] < tolerances["slowest_control"]
            self.j1939.units = set((keys[steady] & 0xFF).tolist())
            self.j1939.controls = set(j1939.groups_of(keys[steady & is_quick]).tolist())
            self.j1939.names = {int(address): name for address, name in profile.names.items()}
        self._isotp = isotp.IsoTp(self.notes, tolerances)
        self._forbidden, self._diagnostic = rules.keys("forbid_ids"), rules.keys("diagnostic_ids")
        self._lowest = min([isotp.LOWEST_ID, *self._diagnostic])

    def observe(self, frames: Frames, numbers: np.ndarray) -> np.ndarray:
        """Return what kind of frame each is. One that carries a message gets its `numbers`."""
        keys, kinds = frames.keys, np.zeros(len(frames.keys), np.uint8)
        if keys.max() >= self._lowest:
            high = np.flatnonzero(keys >= self._lowest)
            is_steady, is_unsupervised = self._as_learned(numbers[high])
            is_diagnostic = self._is_diagnostic(keys[high], is_steady) & ~is_unsupervised
            rows = high[is_diagnostic & isotp.may_be_segment(frames.data[high])]
            are_obd = isotp.has_obd_id(keys[rows]).tolist()
            kinds[rows] = list(map(self._observe_diagnostic, self.each(frames, rows), are_obd))
            is_service = j1939.has_service_id(keys[high]) & ~is_unsupervised
            self._observe_j1939(frames, high[is_service], numbers, kinds)
            self.frames += int(np.count_nonzero(kinds))
        if self._forbidden:
            for frame in self.each(frames, np.flatnonzero(np.isin(keys, self._forbidden))):
                self.notes.add(frame, Observed.FORBIDDEN_FRAME)
        return kinds

    @staticmethod
    def each(frames: Frames, rows: np.ndarray) -> list[Frame]:
        if not len(rows):
            return []
        times = np.nan_to_num(frames.times[rows], nan=0, posinf=0, neginf=0).tolist()
        return list(
            map(Frame, rows.tolist(), frames.keys[rows].tolist(), times, frames.payloads(rows))
        )

    def _as_learned(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these ids are steady, and which are known to be no protocol's."""
        if not self.profile:
            return np.ones(len(numbers), bool), np.zeros(len(numbers), bool)
        messages, is_known = self.profile.messages, numbers >= 0
        steady, ordinary = (messages[name][numbers] > 0 for name in ("steady", "ordinary"))
        return steady & is_known, ordinary & is_known

    def _is_diagnostic(self, keys: np.ndarray, is_steady: np.ndarray) -> np.ndarray:
        """A maker may send an ordinary message from the same range of ids."""
        found = isotp.has_obd_id(keys) | (isotp.has_diagnostic_id(keys) & ~is_steady)
        return found | np.isin(keys, self._diagnostic) if self._diagnostic else found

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
            for frame in self.each(frames, services[numbers[services] < 0]):
                self.j1939.observe(frame)
            self.j1939.moved.clear()
            return
        forms = frames.keys[services] >> 16 & 0xFF
        asking = services[(forms == j1939.REQUEST) | (forms == j1939.SECOND_REQUEST)]
        asked = {int.from_bytes(data[:3], "little") for data in frames.payloads(asking)}
        rows, is_service = services, set(services.tolist())
        if asked := (asked | self.j1939.requests.keys()).difference(self.j1939.controls):
            may_answer = np.isin(j1939.groups_of(frames.keys), list(asked))
            rows = np.union1d(rows, np.flatnonzero(may_answer & (frames.keys & EXTENDED > 0)))
        for frame in self.each(frames, rows):
            observe = self.j1939.observe if frame.row in is_service else self.j1939.observe_answer
            kinds[frame.row] = observe(frame) or kinds[frame.row]
        for row, key in self.j1939.moved.items():
            numbers[row] = self.profile.number_of(key)
        self.j1939.moved.clear()
