"""What the compiled checks remember about a bus, and how they record a finding."""

from typing import Any

from roadsentry.domains.can.checks.table import CHECKS, TOLERANCES
from roadsentry.domains.can.compiling import compiled
from roadsentry.domains.can.tables import record

# What is known of a frame before the compiled pass.
ORDINARY, PROTOCOL, ALLOWED, DECLARED = range(4)
# And after it, as bits: whether it is the evidence of a strong check or of a weak one, and whether
# it is excused because units are waking or stopping.
FAILED, DOUBTED, EXCUSED = 1, 2, 4

REPORT_SECONDS = 1.0  # between two findings of evidence that goes on
# A check reports this many ids a second, after a burst for this many seconds. A fuzzer hits all.
STEADY_REPORTS, BURST = 5, 3
MOST_FINDINGS = 4096  # between two returns to Python

_PER_CHECK = ("peaks", "f8", len(CHECKS)), ("next_report", "f8", len(CHECKS))

BUS = record(
    *_PER_CHECK,
    ("limits", "f8", len(CHECKS)),
    ("busy_until", "f8", len(CHECKS)),
    integers="timed calibrating"
    " row found"  # the present frame, and the findings so far
    " frames odd_times unsettled_frames unknown_frames usual_stops"  # counts for the summary
    " epoch"  # one more after each long gap or clock step
    " awake powered_down stops"  # all steady ids are there; or how many units stopped in turn
    " irregular frozen",  # how many ids are so
    floats=" ".join(TOLERANCES) + " hole missing_seconds next_sweep"
    " time clock"  # the logger's, and one that skips holes and never steps back
    " unsettled_until stopped_at"
    " new_ids new_ids_since fuzzed_until"
    " conflicts conflicts_at conflicts_since",
)
SENDER = record(
    *_PER_CHECK,
    ("payload", "i8", 9),  # a word more than any frame has, for a signal near the end
    ("anchor", "i8", 8),  # the payload that was last broken off
    integers="heard fitting epoch"
    " overdue paused reported"  # it is missed; that is explained; that was an incident
    " run inserted"  # frames since its excess began, and since the anchor
    " new_word new_bits new_count stirred"  # bytes with new values, and still bits that flipped
    " signs frozen last_length",
    floats="time earlier_time clock"
    " excess excess_since changed_at"
    " anchor_time crowded conflicts own_conflicts conflict_at disputed_until"
    " irregular length counter checksum jumps"  # the levels of those checks
    " new_at signs_since failing_until",
)
UNKNOWN_ID = record(
    *_PER_CHECK, integers="key heard run", floats="clock quick quick_since slow slow_since"
)
# Of a signal. `travel` is its recent way, and `implied` the way that its partner's calls for.
TRACE = record(
    integers="known value origin partner_value inside signs",
    floats="time still stride jump jumped_at implied travel apart_since",
)
# `signs` has a bit for each check that holds. `hold` is how soon more evidence may be expected.
# `before` is a word of the frame that this one contradicts, or a signal's value before its jump.
# The last three are as in a trace.
FINDING = record(
    integers="row check signs strong key number signal word bits before",
    floats="time since hold observed expected gap still travel implied",
)


@compiled
def passes(owner: Any, limits: Any, check: int, level: float) -> bool:
    """Whether a level is over its limit. The highest is kept, for calibration."""
    owner.peaks[check] = max(owner.peaks[check], level)
    return level > limits[check]


@compiled
def report(
    bus: Any, findings: Any, owner: Any, check: int, key: int, number: int, since: float
) -> Any:
    """The record of a finding at the present frame, for the caller to complete.

    One that only repeats a recent finding goes to a spare record. `since` is on the bus's clock.
    """
    finding = findings[bus.found]
    finding.row, finding.check, finding.signs, finding.strong = bus.row, check, 0, 0
    finding.key, finding.number, finding.signal, finding.word, finding.bits = key, number, -1, 0, 0
    finding.time, finding.since = bus.time, bus.time - (bus.clock - since)
    finding.hold = finding.observed = finding.expected = 0.0
    now = bus.clock + bus.missing_seconds  # or a burst on a sleeping bus would repeat the last one
    backlog = max(bus.busy_until[check], now)
    if now >= owner.next_report[check] and backlog < now + BURST * REPORT_SECONDS:
        owner.next_report[check] = now + REPORT_SECONDS
        bus.busy_until[check] = backlog + REPORT_SECONDS / STEADY_REPORTS
        bus.found += 1
    return finding


@compiled
def faded(level: float, seconds: float, memory: float) -> float:
    """Near enough to an exponential decay, and far cheaper."""
    return level * memory / (memory + seconds)


@compiled
def unsettle(bus: Any) -> None:
    bus.unsettled_until = bus.clock + bus.settle
