"""One bus under watch: its frames are observed, and what was observed is checked."""

import numpy as np

from roadsentry.domains.can.frame_arrays import Frames
from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.observing.observations import ALLOWED_ID, DECLARED_ID, ORDINARY
from roadsentry.domains.can.profiles.observing.state import Tables
from roadsentry.domains.can.profiles.observing.walk import Chunk, walk
from roadsentry.domains.can.profiles.protocols.routing import Protocols
from roadsentry.domains.contracts.findings import Finding


class BusWatch:
    """Observes and checks one bus. With `limits`, the checks ignore those of the profile."""

    def __init__(self, context: Context, limits: np.ndarray | None = None) -> None:
        assert context.profile
        self.profile = context.profile
        self.tables = Tables.of(self.profile, context.timed, context.policy.tolerances)
        self.bus, self.senders = self.tables.bus[0], self.tables.senders
        self.protocols = Protocols(self.profile, context.policy)
        self.frame_checks = Checker(context, limits)
        self.protocol_checks = Checker(context, limits)
        # The ids that the DBC file or a rule knows, though training may have lacked them.
        self._listed = {
            DECLARED_ID: [message[0] for message in context.database.messages],
            ALLOWED_ID: context.policy.rules.keys("allow_ids"),
        }

    def update(self, frames: Frames) -> tuple[np.ndarray, list[Finding]]:
        """Return each frame's features, and the findings."""
        numbers = self.profile.numbers(frames.keys)
        kinds = self.protocols.observe(frames, numbers)
        if any(self._listed.values()):
            unknown = np.flatnonzero((numbers < 0) & (kinds == ORDINARY))
            for kind, keys in self._listed.items():
                kinds[unknown[np.isin(frames.keys[unknown], keys)]] = kind
        features = np.zeros((len(numbers), len(NAMES)), np.float32)
        chunk = Chunk(frames, numbers, kinds, features)
        findings: list[Finding] = []
        row = 0
        while row < len(numbers):  # the pass stops when it runs out of room for observations
            row = walk(self.tables, chunk, row)
            observations = self.tables.observations[: self.bus["observed"]]
            self.bus["observed"] = 0
            findings += self.frame_checks.check(observations, frames, features)
        if self.protocols.log.rows:
            observations, details = self.protocols.log.take()
            findings += self.protocol_checks.check(observations, frames, features, details)
        return features, findings
