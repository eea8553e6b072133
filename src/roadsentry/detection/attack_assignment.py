"""Which attack each flagged record and each finding belongs to.

Each attack gets a group to itself, and each group an incident, so that none hides another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile

import numpy as np

from roadsentry.detection.bursts import Bursts
from roadsentry.detection.flagged import Coded, Flagged, victim_key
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
        """Whether both began within half of the quiet that ends an incident."""
        first = self.first
        return not rule.is_gap(2 * (finding.since - first.since), 2 * (finding.row - first.row))

    def covers(self, finding: Finding) -> bool:
        is_wide = "" in self.victims and finding.kind == self.first.kind
        is_named = finding.victim in self.victims or finding.subject in self.subjects
        return finding.scope == self.first.scope and (is_wide or is_named)


class AttackAssigner:
    """Flagged records go by their group key and burst, until a finding names their victim."""

    def __init__(self, rule: IncidentRule) -> None:
        self.rule = rule
        self._bursts = Bursts(rule)
        self._attacks: dict[str, Attack] = {}
        self._live: list[Attack] = []
        self._owners: dict[str, Attack] = {}  # by group key
        self._numbers = count()

    def assign(
        self, flagged: Flagged | None, findings: Sequence[Finding]
    ) -> tuple[Coded, list[Finding]]:
        """The group of each record, and the findings with theirs. Both are in order."""
        numbers = flagged.numbers if flagged else np.zeros(0, int)
        if flagged and flagged.targets:
            flagged = flagged._replace(group_keys=flagged.group_keys.with_victims(flagged.targets))
        groups: dict[str, int] = {}
        codes = np.empty(len(numbers), int)
        done = 0  # how many records have their group
        assigned = []
        for finding in findings:
            if finding.kind is None:  # it is about a flagged record, whose group is not known yet
                assigned.append(finding)
                continue
            attack = self._attack_on(finding)
            if finding.strong and not attack:
                # The records before the finding go by the attacks that were known until then.
                stop = int(numbers.searchsorted(finding.row))
                self._assign_records(flagged, slice(done, stop), codes, groups)
                done = stop
                attack = self._add_victim(finding)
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
            finding if finding.group else _with_its_record(finding, numbers, coded)
            for finding in assigned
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
        """The attack under way on its victim. A strong finding must also be of the same kind."""
        rule = self.rule
        self._live = [
            attack
            for attack in self._live
            if attack.first.scope != finding.scope
            or attack.goes_on(finding.time, finding.row, rule)
        ]
        for attack in self._live:
            is_same = finding.kind == attack.first.kind and finding.victim in attack.victims
            if attack.covers(finding) and (is_same or not finding.strong):
                return attack
        return None

    def _add_victim(self, finding: Finding) -> Attack:
        """Add its victim to the attack that it began with, or to a new one."""
        for attack in self._live:
            is_alike = (attack.first.scope, attack.first.kind) == (finding.scope, finding.kind)
            if is_alike and attack.began_with(finding, self.rule):
                break
        else:
            attack = self._begin(finding)
        attack.victims.add(finding.victim)
        if finding.subject:
            attack.subjects.add(finding.subject)
        self._owners[_group_key(finding)] = attack
        return attack

    def _begin(self, finding: Finding) -> Attack:
        """It takes over the records that were flagged before it showed, unless another has them."""
        group = self._bursts.going_on(_group_key(finding), finding.time, finding.row)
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
            self._owners = {
                key: owner for key, owner in self._owners.items() if owner.group in self._attacks
            }
        self._attacks.pop(group, None)  # they are kept in the order in which they began
        attack = self._attacks[group] = Attack(group, finding, finding)
        self._live.append(attack)
        return attack

    def _assign_records(
        self, flagged: Flagged | None, rows: slice, codes: np.ndarray, groups: dict[str, int]
    ) -> None:
        """Fill in `codes[rows]`, and add any new group to `groups`, which has each one's code."""
        if not flagged or rows.start == rows.stop:
            return
        group_keys, scopes = flagged.group_keys[rows], flagged.scopes[rows]
        times, numbers = flagged.times[rows], flagged.numbers[rows]
        newcomers = None if flagged.newcomers is None else flagged.newcomers[rows]
        joined = self._bursts.join(group_keys, scopes, times, numbers, newcomers)
        recoded = np.array([groups.setdefault(name, len(groups)) for name in joined.names])
        codes[rows] = recoded[joined.codes]
        if not self._owners:
            return
        # An attack on many ids takes all the records of its scope that no other attack has.
        whole_scopes = Coded(scopes.codes, [victim_key(scope, "") for scope in scopes.names])
        for keys in whole_scopes, group_keys:
            for code in np.flatnonzero(np.bincount(keys.codes)).tolist():
                if attack := self._owners.get(keys.names[code]):
                    goes_on = attack.goes_on(times, numbers, self.rule)
                    during = ((numbers <= attack.latest.row) | goes_on) & (keys.codes == code)
                    codes[rows][during] = groups.setdefault(attack.group, len(groups))


def _group_key(finding: Finding) -> str:
    """The key of the flagged records that belong with a finding."""
    return victim_key(finding.scope, finding.subject if finding.victim else "")


def _with_its_record(finding: Finding, numbers: np.ndarray, groups: Coded) -> Finding:
    if not finding.strong:
        return finding._replace(group=f"notices on {finding.subject}")
    return finding._replace(group=groups.text(int(numbers.searchsorted(finding.row))))
