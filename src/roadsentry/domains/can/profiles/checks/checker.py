"""From one stream of observations to findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from roadsentry.domains.can.frame_arrays import Frames, name_of
from roadsentry.domains.can.profiles.checks import wording
from roadsentry.domains.can.profiles.checks.buckets import FIRING, CheckState, apply_checks
from roadsentry.domains.can.profiles.checks.causes import Cause
from roadsentry.domains.can.profiles.checks.check import (
    DIAGNOSTIC,
    FLOODING,
    SEPARATE_CLASSES,
    Check,
)
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.observations import SCATTERED
from roadsentry.domains.can.profiles.tables import BusProfile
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
    """Applies the table of checks to one stream. With `limits`, it ignores the profile's."""

    def __init__(self, context: Context, limits: np.ndarray | None = None) -> None:
        self.context = context
        self._limits = context.policy.limits(context.profile) if limits is None else limits
        self._state: CheckState | None = None  # most streams of protocols and errors stay empty

    @property
    def peaks(self) -> np.ndarray:
        """The highest level of each check so far, in the rows of its limits."""
        if not self._state:
            return np.zeros_like(self._limits)
        peaks, of_unknown_ids = np.split(self._state.buckets["peak"], [len(self._limits)])
        peaks = peaks.copy()
        peaks[0] = np.maximum(peaks[0], of_unknown_ids.max(axis=0))
        return peaks

    def check(
        self,
        observations: np.ndarray,
        frames: Frames | None,
        features: np.ndarray,
        details: Sequence[str] = (),
    ) -> list[Finding]:
        """Return the findings, and flag the frames that are their evidence in `features`.

        `details` are the texts that observations refer to. Error frames come without `frames`.
        """
        if not len(observations):
            return []
        firings = self._apply(observations, features)
        if not len(firings):
            return []
        latest, backing = observations[firings["observation"]], observations[firings["backing"]]
        payloads = frames.payloads(latest["row"]) if frames else [b""] * len(latest)
        are_fuzzed = features[latest["row"], F.SCATTERED] > 0 if frames else [False] * len(latest)
        findings = []
        for firing, observation, backer_observation, payload, is_fuzzed in zip(
            firings, latest, backing, payloads, are_fuzzed, strict=True
        ):
            cause = Cause(
                seen=observation,
                firing=firing,
                payload=payload,
                detail=details[observation["detail"]] if observation["detail"] >= 0 else "",
                profile=self.context.profile,
                database=self.context.glossary,
                timed=self.context.timed,
            )
            causes = {int(firing["check"]): cause}
            if firing["backing"] >= 0:
                causes[int(firing["backer"])] = cause._replace(seen=backer_observation)
            findings.append(self._finding(cause, causes, is_fuzzed))
        return findings

    def _apply(self, observations: np.ndarray, features: np.ndarray) -> np.ndarray:
        if not self._state:
            self._state = self.context.policy.new_state(self._limits)
        room = np.empty(len(observations) * self._state.by_kind.shape[1], FIRING)
        count = apply_checks(self._state, observations, features, room)
        return room[:count].copy()

    def _finding(self, cause: Cause, causes: dict[int, Cause], is_fuzzed: bool) -> Finding:
        """`causes` has this cause and its backer's, by the columns of their checks."""
        observation, firing = cause.seen, cause.firing
        checks = self.context.policy.checks
        check = checks[firing["check"]]
        subject = name_of(cause.key) if cause.key >= 0 else ""
        # Whatever a fuzzer's frame looks like by chance, it belongs to the fuzzing.
        is_scattered = observation["conditions"] & SCATTERED or (is_fuzzed and check.blames_frame)
        is_separate = check.classes[0] in SEPARATE_CLASSES and not is_scattered
        # What one id has gathered by chance, over any time, neither dates nor prolongs it.
        is_chance = is_scattered and not check.per_bus
        since, hold = (observation["time"], 0) if is_chance else (firing["since"], firing["hold"])
        columns = sorted({int(firing["check"]), int(firing["backer"])} - {-1})
        measured = [(checks[column], causes[column]) for column in sorted(causes)]
        is_flood = self._is_flood(check, cause)
        victim = check.classes[0] if check.per_bus else subject
        method = f"{check.name} {cause.detail}" if check.classes == DIAGNOSTIC else ""
        return Finding(
            row=int(observation["row"]),
            subject=subject,
            checks=tuple(checks[column].name for column in columns),
            strong=bool(firing["strong"]),
            classes=(FLOODING,) if is_flood else check.classes,
            time=float(observation["time"]) if self.context.timed else np.nan,
            since=float(since) if self.context.timed else np.nan,
            hold=float(hold if firing["strong"] else min(hold, check.hold)),
            explain=partial(wording.explain, measured),
            scope=self.context.bus,
            kind=check.classes[0] if is_separate else "",
            victim="" if is_scattered else victim,
            method=f"{FLOODING} {subject}" if is_flood and not is_scattered else method,
            cause=cause,
        )

    def _is_flood(self, check: Check, cause: Cause) -> bool:
        """Spoofed frames are a flood if they come far faster than any id, and than their own."""
        tolerances, gap = self.context.policy.tolerances, cause.firing["gap"]
        if check.classes[0] != "spoofing" or gap >= tolerances["flood_gap"]:
            return check.classes[0] == FLOODING
        return gap * tolerances["flood_factor"] < (cause.usual_gap or np.inf)
