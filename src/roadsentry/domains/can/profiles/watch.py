"""One bus under watch: its frames are observed, and what was observed is checked."""

import numpy as np

from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.observing.observations import ALLOWED_ID, DECLARED_ID
from roadsentry.domains.can.profiles.observing.state import Tables
from roadsentry.domains.can.profiles.observing.walk import walk
from roadsentry.domains.can.profiles.protocols.routing import Protocols
from roadsentry.domains.can.traffic import Frames
from roadsentry.domains.contracts.findings import Finding

LEAST_FRAMES = 500  # before a bus is called unlike the one that was learned
RECURRING = 10  # frames that make an id a message of the vehicle's, and not a fuzzer's shot
QUICK_SECONDS = 0.25  # an id that comes this often is missed within those frames


class BusWatch:
    """With `limits`, the checks go by those and not by the profile's."""

    def __init__(self, context: Context, limits: np.ndarray | None = None) -> None:
        assert context.profile
        self.profile, policy = context.profile, context.policy
        self.tables = Tables.of(self.profile, context.timed, policy.tolerances)
        self.bus, self.senders = self.tables.bus[0], self.tables.senders
        self.protocols = Protocols(self.profile, policy)
        self.frame_checks, self.protocol_checks = Checker(context, limits), Checker(context, limits)
        self._listed = {
            DECLARED_ID: [message[0] for message in context.database.messages],
            ALLOWED_ID: policy.rules.keys("allow_ids"),
        }

    def update(self, frames: Frames) -> tuple[np.ndarray, list[Finding]]:
        """Each frame's features, and the findings."""
        numbers = self.profile.numbers(frames.keys)
        kinds = self.protocols.observe(frames, numbers)
        if any(self._listed.values()):
            unknown = np.flatnonzero((numbers < 0) & (kinds == 0))
            for kind, keys in self._listed.items():
                kinds[unknown[np.isin(frames.keys[unknown], keys)]] = kind
        features = np.zeros((len(numbers), len(NAMES)), np.float32)
        findings, row = list[Finding](), 0
        while row < len(numbers):
            row = walk(frames, numbers, kinds, row, self.tables, features)
            observed, self.bus["observed"] = self.tables.observations[: self.bus["observed"]], 0
            findings += self.frame_checks.check(observed, frames, features)
        if self.protocols.notes.rows:
            observed, details = self.protocols.notes.take()
            findings += self.protocol_checks.check(observed, frames, features, details)
        return features, findings

    def mismatch(self) -> str | None:
        """Another vehicle lacks our ids and has its own. An attack adds ids, but ours go on."""
        heard, fitting, frames = self.senders["heard"], self.senders["fitting"], self.bus["frames"]
        is_steady = self.profile.messages["steady"] > 0
        quick = is_steady & (self.tables.timings["interval"] < QUICK_SECONDS)
        at_home = (fitting * 4 > heard) & (fitting >= min(frames // LEAST_FRAMES, RECURRING))
        present = np.count_nonzero(quick & at_home)
        if present * 2 >= quick.sum() or frames < LEAST_FRAMES:
            return None
        if not present and self.protocols.frames * 2 > frames:
            return "it holds little but diagnostics, as an OBD port behind a gateway does"
        foreign = np.count_nonzero(self.tables.unknown["heard"] >= RECURRING)
        foreign += np.count_nonzero((heard >= RECURRING) & ~at_home)
        if foreign < 3:
            return None
        return (
            f"only {present} of the {quick.sum()} periodic ids of training are sent as they were "
            f"then, and {foreign} other ids recur: this looks like another vehicle or another bus"
        )
