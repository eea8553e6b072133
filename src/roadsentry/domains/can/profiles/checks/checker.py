"""From one stream of observations to findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from roadsentry.domains.can.profiles.checks import wording
from roadsentry.domains.can.profiles.checks.applying import FIRING, Buckets, apply
from roadsentry.domains.can.profiles.checks.causes import Cause
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.checks.table import (
    DIAGNOSTIC,
    FLOODING,
    SEPARATE_CLASSES,
    Check,
)
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.observations import SCATTERED
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.traffic import Frames, name_of
from roadsentry.domains.contracts.findings import Finding


@dataclass(frozen=True)
class Context:
    """What the checks of one bus go by. A bus that training lacked has no `profile`.

    `database` is that of training, and `glossary` the one that gives the names in reasons.
    """

    bus: str
    profile: BusProfile | None
    policy: Policy
    database: Database
    glossary: Database
    timed: bool


class Checker:
    def __init__(self, context: Context, limits: np.ndarray | None = None) -> None:
        self.context = context
        self._limits = context.policy.limits(context.profile) if limits is None else limits
        self._buckets: Buckets | None = None  # most streams of protocols and errors stay empty

    @property
    def peaks(self) -> np.ndarray:
        """The highest level of each check so far, in the rows of its limits."""
        if not self._buckets:
            return np.zeros_like(self._limits)
        peaks = self._buckets.buckets["peak"]
        own = peaks[: len(self._limits)].copy()
        own[0] = np.maximum(own[0], peaks[len(self._limits) :].max(axis=0))
        return own

    def check(
        self,
        observations: np.ndarray,
        frames: Frames | None,
        features: np.ndarray,
        details: Sequence[str] = (),
    ) -> list[Finding]:
        """The frames that are the evidence of a check are marked so in `features`."""
        if not len(observations):
            return []
        buckets = self._buckets = self._buckets or self.context.policy.buckets(self._limits)
        room = np.empty(len(observations) * buckets.by_kind.shape[1], FIRING)
        firings = room[: apply(buckets, observations, features, room)].copy()
        if not len(firings):
            return []
        findings = []
        last, backing = observations[firings["seen"]], observations[firings["backing"]]
        payloads = frames.payloads(last["row"]) if frames else [b""] * len(last)
        are_fuzzed = features[last["row"], F.SCATTERED] > 0 if frames else [False] * len(last)
        for fired, seen, other, payload, is_fuzzed in zip(
            firings, last, backing, payloads, are_fuzzed, strict=True
        ):
            cause = self._cause(seen, fired, payload, details)
            causes = {int(fired["check"]): cause}
            if fired["backing"] >= 0:
                causes[int(fired["backer"])] = cause._replace(seen=other)
            findings.append(self._finding(cause, causes, is_fuzzed))
        return findings

    def _cause(
        self, seen: np.void, fired: np.void, payload: bytes, details: Sequence[str]
    ) -> Cause:
        return Cause(
            seen=seen,
            fired=fired,
            payload=payload,
            detail=details[seen["detail"]] if seen["detail"] >= 0 else "",
            profile=self.context.profile,
            database=self.context.glossary,
            timed=self.context.timed,
        )

    def _finding(self, cause: Cause, causes: dict[int, Cause], is_fuzzed: bool) -> Finding:
        """Whatever a fuzzer's frame looks like by chance, it belongs to the fuzzing."""
        seen, fired, checks = cause.seen, cause.fired, self.context.policy.checks
        check, subject = checks[fired["check"]], name_of(cause.key) if cause.key >= 0 else ""
        is_scattered = seen["conditions"] & SCATTERED or (is_fuzzed and check.blames_frame)
        is_separate = check.classes[0] in SEPARATE_CLASSES and not is_scattered
        # What one id has gathered by chance, over any time, neither dates nor prolongs it.
        is_chance = is_scattered and not check.per_bus
        since, hold = (seen["time"], 0) if is_chance else (fired["since"], fired["hold"])
        numbers = sorted({int(fired["check"]), int(fired["backer"])} - {-1})
        measured = [(checks[number], causes[number]) for number in sorted(causes)]
        is_flood = self._is_flood(check, cause)
        method = f"{check.name} {cause.detail}" if check.classes == DIAGNOSTIC else ""
        return Finding(
            row=int(seen["row"]),
            subject=subject,
            checks=tuple(checks[number].name for number in numbers),
            strong=bool(fired["strong"]),
            classes=(FLOODING,) if is_flood else check.classes,
            time=float(seen["time"]) if self.context.timed else np.nan,
            since=float(since) if self.context.timed else np.nan,
            hold=float(hold if fired["strong"] else min(hold, check.hold)),
            explain=partial(wording.explain, measured),
            scope=self.context.bus,
            kind=check.classes[0] if is_separate else "",
            victim="" if is_scattered else check.classes[0] if check.per_bus else subject,
            method=f"{FLOODING} {subject}" if is_flood and not is_scattered else method,
            cause=cause,
        )

    def _is_flood(self, check: Check, cause: Cause) -> bool:
        """Extra frames are one when they come far faster than any message does, and their own."""
        tolerances, gap = self.context.policy.tolerances, cause.fired["gap"]
        if check.classes[0] != "spoofing" or gap >= tolerances["flood_gap"]:
            return check.classes[0] == FLOODING
        return gap * tolerances["flood_factor"] < (cause.usual_gap or np.inf)
