"""Which attack each flagged record and each finding belongs to.

Each attack gets a group of its own, and each group an incident, so that none hides another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile

import numpy as np

from roadsentry.detection.bursts import Bursts
from roadsentry.detection.flagged import Coded, Flagged, thread_name
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.grouping import IncidentRule

MOST_ATTACKS = 1000  # above this many, those that have ended are forgotten


@dataclass
class Attack:
    """Strong findings of one kind, on victims that were hit together. No victim means many ids."""

    group: str
    first: Finding
    latest: Finding
    until: float = -np.inf
    victims: set[str] = field(default_factory=set)
    subjects: set[str] = field(default_factory=set)  # of the first finding on each victim

    def goes_on(
        self, times: np.ndarray | float, numbers: np.ndarray | int, rule: IncidentRule
    ) -> np.ndarray:
        waited = rule.is_gap(times - self.latest.time, numbers - self.latest.row)
        return np.logical_not(waited) | ((self.latest.time <= times) & (times <= self.until))

    def began_with(self, finding: Finding, rule: IncidentRule) -> bool:
        """Within half of the quiet that ends an incident."""
        first = self.first
        return not rule.is_gap(2 * (finding.since - first.since), 2 * (finding.row - first.row))

    def covers(self, finding: Finding) -> bool:
        is_wide = "" in self.victims and finding.kind == self.first.kind
        is_named = finding.victim in self.victims or finding.subject in self.subjects
        return finding.scope == self.first.scope and (is_wide or is_named)


class Attribution:
    """Flagged records go by their thread and their burst, until a finding names their victim."""

    def __init__(self, rule: IncidentRule) -> None:
        self.rule, self._bursts = rule, Bursts(rule)
        self._attacks: dict[str, Attack] = {}
        self._live: list[Attack] = []
        self._owners: dict[str, Attack] = {}  # by thread
        self._numbers = count()

    def assign(
        self, flagged: Flagged | None, findings: Sequence[Finding]
    ) -> tuple[Coded, list[Finding]]:
        """The group of each record, and the findings with theirs. Both are in order."""
        numbers = flagged.numbers if flagged else np.zeros(0, int)
        if flagged and flagged.targets:
            flagged = flagged._replace(threads=flagged.threads.with_victims(flagged.targets))
        groups: dict[str, int] = {}
        codes, done, assigned = np.empty(len(numbers), int), 0, []
        for finding in findings:
            if finding.kind is None:  # it is of a flagged record, whose group is not known yet
                assigned.append(finding)
                continue
            attack = self._attack_on(finding)
            if finding.strong and not attack:
                stop = int(numbers.searchsorted(finding.row))
                self._assign_records(flagged, slice(done, stop), codes, groups)
                attack, done = self._add_victim(finding), stop
            if attack and finding.strong:
                attack.latest = finding
                attack.until = max(attack.until, finding.time + finding.hold)
            group = (
                attack.group if attack else f"notices of {finding.classes[0]} on {finding.scope}"
            )
            assigned.append(finding._replace(group=group))
        self._assign_records(flagged, slice(done, len(numbers)), codes, groups)
        coded = Coded(codes, list(groups))
        return coded, [
            own if own.group else _with_its_record(own, numbers, coded) for own in assigned
        ]

    def has_claimed(self, finding: Finding, time: float, record: int) -> bool:
        """Whether a weak finding was the start of an attack that had shown by then."""
        latest_first = reversed(self._attacks.values())
        later = takewhile(lambda attack: attack.first.row >= finding.row, latest_first)
        return finding.kind is not None and any(
            attack.covers(finding)
            and (attack.first.row <= record or not self._is_gap(attack.first, time, record))
            for attack in later
        )

    def _is_gap(self, finding: Finding, time: float, record: int) -> bool:
        return bool(self.rule.is_gap(finding.time - time, finding.row - record))

    def _attack_on(self, finding: Finding) -> Attack | None:
        """The one under way that has its victim. A strong finding must be of its kind too."""
        rule = self.rule
        self._live = [
            attack
            for attack in self._live
            if attack.first.scope != finding.scope
            or attack.goes_on(finding.time, finding.row, rule)
        ]
        for attack in filter(lambda own: own.covers(finding), self._live):
            is_same = finding.kind == attack.first.kind and finding.victim in attack.victims
            if is_same or not finding.strong:
                return attack
        return None

    def _add_victim(self, finding: Finding) -> Attack:
        """To the attack that it began with, or to a new one."""
        alike = (
            attack
            for attack in self._live
            if (attack.first.scope, attack.first.kind) == (finding.scope, finding.kind)
        )
        attack = next((own for own in alike if own.began_with(finding, self.rule)), None)
        attack = attack or self._begin(finding)
        attack.victims.add(finding.victim)
        if finding.subject:
            attack.subjects.add(finding.subject)
        self._owners[thread_name(finding.scope, finding.subject if finding.victim else "")] = attack
        return attack

    def _begin(self, finding: Finding) -> Attack:
        """It takes over the records that were flagged before it showed, unless another has them."""
        thread = thread_name(finding.scope, finding.subject if finding.victim else "")
        group = self._bursts.going_on(thread, finding.time, finding.row)
        if not (group or finding.victim):
            group = self._bursts.latest(finding.scope, finding.time, finding.row)
        earlier = self._attacks.get(group or "")
        is_resumed = (
            earlier and earlier.first.kind == finding.kind and finding.victim in earlier.victims
        )
        if not group or (earlier and not is_resumed):
            group = f"attack {next(self._numbers)}"
        if len(self._attacks) > MOST_ATTACKS:
            self._attacks = {attack.group: attack for attack in self._live}
            self._owners = {k: own for k, own in self._owners.items() if own.group in self._attacks}
        self._attacks.pop(group, None)  # they are kept in the order in which they began
        attack = self._attacks[group] = Attack(group, finding, finding)
        self._live.append(attack)
        return attack

    def _assign_records(
        self, flagged: Flagged | None, rows: slice, codes: np.ndarray, groups: dict[str, int]
    ) -> None:
        if not flagged or rows.start == rows.stop:
            return
        threads, times, numbers = flagged.threads[rows], flagged.times[rows], flagged.numbers[rows]
        newcomers = None if flagged.newcomers is None else flagged.newcomers[rows]
        scopes = flagged.scopes[rows]
        joined = self._bursts.join(threads, scopes, times, numbers, newcomers)
        recoded = np.array([groups.setdefault(name, len(groups)) for name in joined.names])
        own = recoded[joined.codes]
        # An attack on many ids takes all the records of its scope that no other attack has.
        wide = [thread_name(scope, "") for scope in scopes.names]
        for names, owned in (wide, scopes.codes), (threads.names, threads.codes):
            for code in np.flatnonzero(np.bincount(owned)).tolist() if self._owners else ():
                if attack := self._owners.get(names[code]):
                    goes_on = attack.goes_on(times, numbers, self.rule)
                    during = ((numbers <= attack.latest.row) | goes_on) & (owned == code)
                    own[during] = groups.setdefault(attack.group, len(groups))
        codes[rows] = own


def _with_its_record(finding: Finding, numbers: np.ndarray, groups: Coded) -> Finding:
    if not finding.strong:
        return finding._replace(group=f"notices on {finding.subject}")
    return finding._replace(group=groups.names[groups.codes[numbers.searchsorted(finding.row)]])
