"""Whether a challenger takes the place of the champion. There are three rules.

1. The floor: it keeps to the false-alarm budget, catches attacks, is fast enough, and agrees
   with every mark.
2. It is no worse on the champion's data. A model that learned wrong labels wins on those labels,
   and only the earlier ones give it away.
3. It is better. Or it is level, and has more clean data, or settings or marks that the user
   changed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from roadsentry.evaluation.scores import Scores
from roadsentry.pipeline.thresholds import flags_too_many
from roadsentry.registry.paired import Errors, PairedComparison
from roadsentry.settings import Gate, Plan

# Further standard errors for a class's limit, since one class in several falls by chance.
MANY_CLASSES = 0.5
# Where there are too few attacks to be sure, losing this share of them is enough.
MOST = 0.5


@dataclass(frozen=True)
class GateResult:
    """It passes unless there are `faults`. `contradicts` says that it broke the second rule."""

    faults: list[str]
    merits: list[str] = field(default_factory=list)
    contradicts: bool = False
    figures: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Contest:
    """A challenger beside the version called `title`.

    The two were compared on the `present` data, and on what remains of the holder's `past` data.
    Where only checks raise alerts, the challenger's and the holder's `false_incidents` count before
    their verdicts. `change` is what would let a level challenger pass, if anything.
    """

    title: str
    present: PairedComparison
    past: PairedComparison | None = None
    false_incidents: tuple[int, int] | None = None
    change: str | None = None


def below_floor(selection: Scores, gate: Gate) -> Iterator[str]:
    if over := selection.get("over_budget"):
        yield over
    recall, alarms = selection["recall"], selection["false_alarm_rate"]
    if alarms is None or (recall is None and not selection.get("ordinary")):
        yield "the selection part lacks attacks or normal records, so it is untested"
    elif recall is not None and recall - alarms < gate.least_recall:
        yield (
            f"it flags {recall:.1%} of attacks and {alarms:.1%} of normal records, and "
            f"gate.least_recall asks for a difference of {gate.least_recall:.0%}"
        )
    if (took := selection["microseconds_per_record"]) > gate.most_microseconds:
        yield f"it takes {took:.3g} µs a record, and the limit is {gate.most_microseconds:g}"


def judge(contest: Contest, gate: Gate, plan: Plan) -> GateResult:
    """The second and third rules."""
    present, needed = contest.present, gate.standard_errors
    cost = present.cost(plan.threshold)
    summary = (
        f"its errors cost {cost.ours * len(present):,.0f} against {cost.theirs * len(present):,.0f}"
        f" for {contest.title} on {len(present):,} records, a lead of {cost.lead:.1f} standard "
        "errors"
    )
    lead = cost.lead
    if contest.false_incidents:
        ours, theirs = contest.false_incidents
        lead = max(lead, 0) if ours == theirs else (theirs - ours) * math.inf
        summary = f"it raises {ours} false incidents against {theirs}, and {summary}"
    merits, faults = [], []
    if lead > needed:
        merits.append(summary)
    elif lead >= -needed and contest.change:
        merits.append(f"{summary}, which is level, and {contest.change}")
    else:
        faults.append(f"{summary} where {needed:g} are needed")
    losses = list(_broken_limits(contest.past, gate, plan)) if contest.past else []
    if losses:
        faults.append(f"on the data of {contest.title}, {', '.join(losses)}")
    figures = {
        "cost": cost._asdict(),
        "missed": present.missed()._asdict(),
        "false_alarms": present.false_alarms()._asdict(),
    }
    return GateResult(faults, merits, contradicts=bool(losses), figures=figures)


def _broken_limits(pair: PairedComparison, gate: Gate, plan: Plan) -> Iterator[str]:
    missed, alarms = pair.missed(), pair.false_alarms()
    sure = gate.standard_errors
    if _worse(missed, gate.more_missed, sure) or _worse(missed, max(gate.more_missed, MOST), 0):
        yield f"it misses {missed.ours:.1%} of attacks against {missed.theirs:.1%}"
    # A champion that is quiet because it is half blind sets no standard for false alarms.
    cost = pair.cost(plan.threshold)
    if _worse(alarms, gate.more_false_alarms, sure) and cost.ours >= gate.far_better * cost.theirs:
        yield f"it flags {alarms.ours:.2%} of normal records against {alarms.theirs:.2%}"
    if pair.own_alarms:
        flagged, normal = pair.own_alarms
        if flags_too_many(plan, flagged, normal):
            yield f"it flags {flagged.sum() / normal.sum():.2%} of normal records, over the limit"
    for attack in pair.attacks():
        errors, limit = pair.lost(attack), gate.less_class_recall
        if _worse(errors, limit, sure + MANY_CLASSES) or _worse(errors, max(limit, MOST), sure):
            yield f"its recall of {attack} is {1 - errors.ours:.0%} against {1 - errors.theirs:.0%}"


def _worse(errors: Errors, limit: float, standard_errors: float) -> bool:
    return errors.ours > errors.theirs + limit and -errors.lead > standard_errors
