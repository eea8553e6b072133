"""Subjects, or one check on one subject, whose alerts are counted and not raised."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from roadsentry.domains.contract import Finding, Profile
from roadsentry.errors import SettingsError

Mute = str | int  # a subject, or `SUBJECT:CHECK`
EVERY = "*"  # in place of the subject of a check


def spell(mute: Mute, profile: Profile) -> str:
    """As `SUBJECT` or `SUBJECT:CHECK`, with the subject as the profile spells it."""
    if not profile.checks or isinstance(mute, int) or ":" not in mute:
        return profile.subject(mute)
    subject, _, check = mute.partition(":")
    if check not in profile.checks:
        raise SettingsError(
            f"The mute {mute} names no check. Choose from: {', '.join(profile.checks)}."
        )
    return f"{subject if subject == EVERY else profile.subject(subject)}:{check}"


@dataclass
class Mutes:
    """`used` collects those that have muted something."""

    spelt: set[str]
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, mutes: Iterable[Mute], profile: Profile) -> Self:
        return cls({spell(mute, profile).casefold() for mute in mutes})

    def hides(self, name: str) -> bool:
        if is_muted := name.casefold() in self.spelt:
            self.used.add(name.casefold())
        return is_muted

    def hides_finding(self, finding: Finding) -> bool:
        """One that rests on two checks falls with either."""
        subjects = finding.subject, EVERY
        left = [c for c in finding.checks if not any(self.hides(f"{s}:{c}") for s in subjects)]
        return self.hides(finding.subject) or len(left) < min(len(finding.checks), 2)
