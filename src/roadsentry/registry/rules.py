"""Whether a challenger is better than the champion.

It must win on the present data. But that data's labels are the ones it was taught, so if they are
wrong it wins all the same. It must therefore also stay within the limits on the champion's own
data, under the labels that the champion was given.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL
from roadsentry.registry.decisions import PROMOTED, REFUSED, WAITING
from roadsentry.registry.paired import (
    OURS,
    TRUTH,
    Candidate,
    Errors,
    PairedComparison,
    compare_on,
    own_skill,
)
from roadsentry.settings import Gate, Plan

# A difference in recall or in skill that no choice of threshold or seed accounts for.
WIDE = 0.1
MOST = 0.5
# Further standard errors for a class's limit, since one class in several falls by chance.
MANY_CLASSES = 0.5


@dataclass(frozen=True)
class GateResult:
    """`contradicts` says that the challenger has unlearned what the champion's data teaches."""

    outcome: str
    reasons: list[str]
    contradicts: bool = False
    figures: dict[str, dict[str, float]] = field(default_factory=dict)


def judge(challenger: Candidate, champion: Candidate, gate: Gate, plan: Plan) -> GateResult:
    past = None
    if champion.records is not challenger.records:
        try:
            past = compare_on(challenger, champion, champion, plan.options)
        except DataError:
            past = None  # the challenger needs columns that the earlier data lacks
    try:
        present = compare_on(challenger, champion, challenger, plan.options)
    except DataError as error:
        return _judge_alone(challenger, champion, past, gate, plan, str(error))
    if not (pair := present or past):
        reason = f"no selection record is left that neither it nor {champion.title} learned from"
        return GateResult(WAITING, [reason])

    cost = pair.cost(plan.threshold)
    ahead = cost.lead > gate.standard_errors
    restated = _stated(challenger) != _stated(champion)
    summary = (
        f"its errors cost {cost.ours * len(pair):,.0f} against {cost.theirs * len(pair):,.0f} for "
        f"{champion.title} on {len(pair):,} records, a lead of {cost.lead:.1f} standard errors"
    )
    if restated:
        summary += ", and it holds the rules and mutes that are now stated"
    elif not ahead:
        summary += f" where {gate.standard_errors:g} are needed"
    faults = list(_broken_limits(pair, gate, pair.attacks(), _slack(pair, gate, plan)))
    lost = _unlearned(challenger, champion, present, past, gate, plan) if present and past else []
    figures = {"cost": cost, "missed": pair.missed(), "false_alarms": pair.false_alarms()}
    return GateResult(
        PROMOTED if (ahead or restated) and not faults and not lost else REFUSED,
        [summary, *faults, *_on_earlier_data(lost, champion)],
        bool(lost),
        {name: errors._asdict() for name, errors in figures.items()},
    )


def _stated(candidate: Candidate) -> tuple[object, ...]:
    """What a user has decided about alerts. A change of it shows in no record's verdict."""
    detector = candidate.detector
    database = detector.about.get("options", {}).get("dbc")
    return detector.about.get("rules", {}), detector.mutes, database


def _judge_alone(
    challenger: Candidate,
    champion: Candidate,
    past: PairedComparison | None,
    gate: Gate,
    plan: Plan,
    cause: str,
) -> GateResult:
    """A champion that cannot read the present data gives way to any sound challenger."""
    reason = f"{champion.title} cannot score the present data ({cause.partition('. ')[0]})"
    if lost := list(_broken_limits(past, gate, [], _slack(past, gate, plan))) if past else []:
        return GateResult(REFUSED, [reason, *_on_earlier_data(lost, champion)], contradicts=True)
    ours, theirs = own_skill(challenger) or 0, own_skill(champion) or 0
    if not past and ours < max(theirs - WIDE, WIDE):
        doubt = f"its recall less its false alarms is {ours:.2f}, where that one's was {theirs:.2f}"
        return GateResult(WAITING, [reason, doubt])
    return GateResult(PROMOTED, [reason])


def _unlearned(
    challenger: Candidate,
    champion: Candidate,
    present: PairedComparison,
    past: PairedComparison,
    gate: Gate,
    plan: Plan,
) -> list[str]:
    """The limits that it breaks on the champion's data, but for what better data explains."""
    assert challenger.records is not None
    fits_new, (fits_old, champion_fits_old) = present.skill()[0], past.skill()
    if champion_fits_old < min(fits_new - WIDE, fits_old + WIDE):
        # The earlier labels are the noisy ones: not even their own model fits them. All that they
        # can still show is a class that the champion found and the challenger lets pass.
        return list(_lost_classes(past, gate, []))

    ours, theirs = ({c.lower() for c in side.detector.classes} for side in (challenger, champion))
    named = sorted(theirs) if theirs <= ours else []
    consistent = fits_new > champion_fits_old - WIDE
    if consistent:
        # An attack that nobody had a name for may have been labelled normal.
        past = past.excusing(TRUTH.eq(NORMAL) & OURS.is_in(ours - theirs))
    alarms = present.false_alarms()
    if alarms.lead > gate.standard_errors and alarms.theirs > alarms.ours + _ceiling(plan):
        # Normal traffic has changed, so what was taken out of the data set is normal no longer.
        withdrawn = ~pl.col("unit").is_in(challenger.records["unit"].unique().implode())
        past, named = past.excusing(TRUTH.eq(NORMAL) & withdrawn), []
        if plan.data.clean:
            # And the attacks were injected into that traffic, so some no longer stand out.
            wider = {key: getattr(gate, key) + WIDE for key in ("more_missed", "less_class_recall")}
            gate = gate.model_copy(update=wider)
    return list(_broken_limits(past, gate, named, _slack(present, gate, plan) * consistent))


def _broken_limits(
    pair: PairedComparison, gate: Gate, named: list[str], slack: float = 0
) -> Iterator[str]:
    """The classes in `named` must be called by their names, and the others only be flagged."""
    missed, alarms, sure = pair.missed(), pair.false_alarms(), gate.standard_errors
    # Where there are too few attacks to be sure, losing most of them is enough.
    most_lost = missed.ours > missed.theirs + max(gate.more_missed, MOST)
    if most_lost or _worse(missed, gate.more_missed + _luck(pair), sure):
        yield f"it misses {missed.ours:.1%} of attacks against {missed.theirs:.1%}"
    if _worse(alarms, gate.more_false_alarms + slack, sure):
        yield f"it flags {alarms.ours:.2%} of normal records against {alarms.theirs:.2%}"
    yield from _lost_classes(pair, gate, named)


def _lost_classes(pair: PairedComparison, gate: Gate, named: list[str]) -> Iterator[str]:
    limit, sure = gate.less_class_recall + _luck(pair), gate.standard_errors
    for attack in pair.attacks():
        errors = pair.misnamed(attack) if attack in named else pair.missed(attack)
        if _worse(errors, limit, sure + MANY_CLASSES) or _worse(errors, max(limit, MOST), sure):
            yield f"its recall of {attack} is {1 - errors.ours:.0%} against {1 - errors.theirs:.0%}"


def _slack(present: PairedComparison, gate: Gate, plan: Plan) -> float:
    """A champion that is quiet because it is half blind sets no standard for false alarms.

    A challenger whose errors cost at most `far_better` of its own may go up to the ceiling.
    """
    cost = present.cost(plan.threshold)
    far_better = cost.ours < gate.far_better * cost.theirs
    return max(_ceiling(plan) - present.false_alarms().theirs, 0) if far_better else 0


def _luck(pair: PairedComparison) -> float:
    """The share of attacks that the champion catches only by flagging more of everything."""
    alarms = pair.false_alarms()
    return max(alarms.theirs - alarms.ours, 0)


def _worse(errors: Errors, limit: float, standard_errors: float) -> bool:
    return errors.ours > errors.theirs + limit and -errors.lead > standard_errors


def _ceiling(plan: Plan) -> float:
    """The share of normal records that the settings let a detector flag."""
    budget = plan.threshold.false_alarms
    usual = plan.threshold.ceiling or plan.domain.false_alarm_ceiling
    return budget if isinstance(budget, float) else usual


def _on_earlier_data(faults: list[str], champion: Candidate) -> list[str]:
    where = f"on the data of {champion.title}"
    advice = "the new data lacks those cases or labels them otherwise"
    return [f"{where}, {', '.join(faults)}, so {advice}"] if faults else []
