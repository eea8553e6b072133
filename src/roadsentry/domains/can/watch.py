"""One bus under watch: its frames go through the checks, and then become features."""

from collections.abc import Mapping

import numpy as np

from roadsentry.domains.can.checks import diagnostics, j1939, state
from roadsentry.domains.can.checks import walk as checks
from roadsentry.domains.can.checks.findings import Findings, Found
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.features import walk as features
from roadsentry.domains.can.features.names import NAMES
from roadsentry.domains.can.rules import Rules
from roadsentry.domains.can.tables import COUNTED, SECONDS, UNKNOWN_IDS, BusProfile
from roadsentry.domains.can.traffic import EXTENDED, Frames

LEAST_FRAMES = 500  # before a bus is called unlike the one that was learned
RECURRING = 10  # frames that make an id a message of the vehicle's, and not a fuzzer's shot
QUICK_SECONDS = 0.25  # an id that comes this often is missed within those frames


class Protocols:
    """The checks that need no profile, and so serve a bus that training lacked too."""

    def __init__(
        self, profile: BusProfile, rules: Rules, tolerances: Mapping[str, float], learned: bool
    ) -> None:
        self.findings = Findings(profile.limits)
        usual = {(key, service) for key, service in profile.services}
        steady = profile.messages["key"][profile.messages["steady"] > 0]
        units = set((steady[steady & EXTENDED > 0] & 0xFF).tolist()) if profile.j1939 else set()
        names = {int(address): name for address, name in profile.names.items()}
        allowed, forbidden = rules.keys("allow_services"), rules.keys("forbid_services")
        self.diagnostics = diagnostics.Diagnostics(
            self.findings, tolerances, usual, allowed, forbidden
        )
        self.j1939 = j1939.J1939(self.findings, tolerances, units, names, usual)
        self.frames = 0
        self._is_j1939, self._learned = profile.j1939, learned
        self._forbidden, self._diagnostic = rules.keys("forbid_ids"), rules.keys("diagnostic_ids")
        self._lowest = min([diagnostics.LOWEST_ID, *self._diagnostic])
        self._steady, self._ordinary = (
            np.append(profile.messages[name] > 0, False) for name in ("steady", "ordinary")
        )

    def update(self, frames: Frames, numbers: np.ndarray) -> np.ndarray:
        """What each frame is evidence of; 0 where these checks have nothing to say."""
        keys, evidence = frames.keys, np.zeros(len(frames.keys), np.uint8)
        if keys.max() >= self._lowest:
            # A maker may send an ordinary message from the same range of ids.
            high = np.flatnonzero(keys >= self._lowest)
            own, is_free = keys[high], ~self._steady[numbers[high]] & self._learned
            ours = diagnostics.has_obd_id(own) | (diagnostics.has_diagnostic_id(own) & is_free)
            ours |= np.isin(own, self._diagnostic) if self._diagnostic else False
            services = j1939.has_service_id(own) & (self._is_j1939 | is_free)
            for rows, protocol in (ours, self.diagnostics), (services, self.j1939):
                for row in high[rows & ~self._ordinary[numbers[high]]].tolist():
                    time, data = float(frames.times[row]), frames.payload(row)
                    evidence[row] = protocol.judge(row, int(keys[row]), time, data)
            self.frames += int(np.count_nonzero(evidence == state.EXCUSED))
        if self._forbidden:
            for row in np.flatnonzero(np.isin(keys, self._forbidden)).tolist():
                self.findings.report(row, C.FORBIDDEN_ID, int(keys[row]), float(frames.times[row]))
                evidence[row] = state.FAILED
        return evidence


class BusWatch:
    def __init__(
        self,
        profile: BusProfile,
        timed: bool,
        rules: Rules,
        tolerances: Mapping[str, float],
        database: Database,
    ) -> None:
        which, count = SECONDS if timed else COUNTED, len(profile.messages)
        self.profile = profile
        self.protocols = Protocols(profile, rules, tolerances, learned=True)
        bus = np.zeros(1, state.BUS)
        for name, value in tolerances.items():
            bus[name] = value
        bus["limits"], bus["hole"], bus["timed"] = profile.limits, profile.hole[which], timed
        bus["drift"] = tolerances["drift" if timed else "counted_drift"]
        self.checks = checks.Tables(
            *(profile.messages, profile.timing[which], profile.words, profile.signals),
            *(profile.outlived, bus, np.zeros(count, state.SENDER)),
            np.zeros(len(profile.signals), state.TRACE),
            np.zeros(UNKNOWN_IDS, state.UNKNOWN_ID),
            payload=np.zeros(9, np.int64),
            findings=np.zeros(state.MOST_FINDINGS, state.FINDING),
        )
        self.bus, self.senders = bus[0], self.checks.senders
        self._features = features.Tables.of(profile, which)
        self._allowed = rules.keys("allow_ids")
        self._declared = [message[0] for message in database.messages]

    def update(self, frames: Frames) -> tuple[np.ndarray, list[Found]]:
        numbers = self.profile.numbers(frames.keys)
        evidence, found = self.check(frames, numbers)
        rows = np.zeros((len(numbers), len(NAMES)), np.float32)
        features.walk(frames, numbers, evidence, self._features, rows)
        return rows, found

    def check(self, frames: Frames, numbers: np.ndarray) -> tuple[np.ndarray, list[Found]]:
        evidence = self.protocols.update(frames, numbers)
        kinds = np.minimum(evidence, state.PROTOCOL)
        if self._declared or self._allowed:
            unknown = np.flatnonzero((numbers < 0) & (evidence == 0))
            for kind, keys in (state.DECLARED, self._declared), (state.ALLOWED, self._allowed):
                kinds[unknown[np.isin(frames.keys[unknown], keys)]] = kind
        found, row = self.protocols.findings.take(), 0
        while row < len(numbers):
            row = checks.walk(frames, numbers, kinds, row, self.checks, evidence)
            records = self.checks.findings[: self.bus["found"]].tolist()
            found += (Found._make((*one, frames.payload(one[0]), "")) for one in records)
            self.bus["found"] = 0
        return evidence, found

    def mismatch(self) -> str | None:
        """Another vehicle lacks our ids and has its own. An attack adds ids, but ours go on."""
        heard, fitting, frames = self.senders["heard"], self.senders["fitting"], self.bus["frames"]
        quick = (self.profile.messages["steady"] > 0) & (
            self.checks.timings["interval"] < QUICK_SECONDS
        )
        at_home = (fitting * 4 > heard) & (fitting >= min(frames // LEAST_FRAMES, RECURRING))
        present = np.count_nonzero(quick & at_home)
        if present * 2 >= quick.sum() or frames < LEAST_FRAMES:
            return None
        if not present and self.protocols.frames * 2 > frames:
            return "it holds little but diagnostics, as an OBD port behind a gateway does"
        foreign = np.count_nonzero(self.checks.unknown["heard"] >= RECURRING)
        foreign += np.count_nonzero((heard >= RECURRING) & ~at_home)
        if foreign < 3:
            return None
        return (
            f"only {present} of the {quick.sum()} periodic ids of training are sent as they were "
            f"then, and {foreign} other ids recur: this looks like another vehicle or another bus"
        )
