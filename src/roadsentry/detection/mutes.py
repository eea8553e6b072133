"""Subjects, or one check on one subject, whose alerts are counted and not raised."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv6Address
from typing import Self

from roadsentry.domains.contracts.findings import MODEL, Finding
from roadsentry.domains.contracts.profile import Profile
from roadsentry.errors import SettingsError

Mute = str | int  # a subject, or `SUBJECT:CHECK`
EVERY = "*"  # in place of the subject of a check


def spell(mute: Mute, profile: Profile) -> str:
    """As `SUBJECT` or `SUBJECT:CHECK`, with the subject as the profile spells it."""
    if isinstance(mute, int) or ":" not in mute:
        return profile.subject(mute)
    subject, _, check = mute.rpartition(":")
    if check in (*profile.checks, MODEL):
        return f"{subject if subject == EVERY else _plain(profile.subject(subject))}:{check}"
    if profile.checks and not _ipv6(mute):
        choices = ", ".join((*profile.checks, MODEL))
        raise SettingsError(f"The mute {mute} names no check. Choose from: {choices}.")
    return _plain(profile.subject(mute))


@lru_cache(maxsize=4096)
def _plain(subject: str) -> str:
    """An IPv6 address has many spellings."""
    return _ipv6(subject) or subject


def _ipv6(text: str) -> str | None:
    with suppress(ValueError):
        return IPv6Address(text.strip("[] ")).compressed
    return None


@dataclass
class Mutes:
    """`used` collects those that have muted something."""

    spelt: set[str]
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, mutes: Iterable[Mute], profile: Profile) -> Self:
        return cls({spell(mute, profile).casefold() for mute in mutes})

    def hides(self, subject: str, check: str | None = None) -> bool:
        name = (f"{_plain(subject)}:{check}" if check else _plain(subject)).casefold()
        if is_muted := name in self.spelt:
            self.used.add(name)
        return is_muted

    def hides_finding(self, finding: Finding) -> bool:
        """One that rests on two checks falls with either."""
        if not self.spelt:
            return False
        subjects = finding.subject, EVERY
        muted = [self.hides(subject, check) for subject in subjects for check in finding.checks]
        return self.hides(finding.subject) or any(muted)
