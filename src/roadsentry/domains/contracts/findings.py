"""What a check hands on, whatever its domain."""

from collections.abc import Callable
from typing import Any, NamedTuple

from roadsentry.domains.evidence import Explanation

MODEL = "model"  # the name of the check that a model is


class Finding(NamedTuple):
    """What a check made of the records up to `row`. A strong one opens an incident.

    Its evidence began at `since`, and more may follow for `hold` seconds. Times are NaN where the
    records have none. `classes` are those that its attack may have, with the likeliest first.

    One with a `kind` stands by itself. Those of one `scope`, kind and `victim` are one attack, and
    an empty victim means one of many. A new `method` within an attack, such as another service
    that is asked for, alerts again. One without a kind is about its own flagged record, and the
    first records of its incident `explain` it. `cause` is whatever its tracker needs to show it.
    """

    row: int
    subject: str
    checks: tuple[str, ...]
    strong: bool
    classes: tuple[str, ...]
    time: float
    since: float
    hold: float = 0
    explain: Callable[[], Explanation] | None = None  # called only if it is shown
    scope: str = ""
    kind: str | None = None
    victim: str = ""
    method: str = ""
    cause: Any = None
    line: int = 0  # the watch fills this in, and turns `row` into the record's number
    group: str = ""  # the attack that detection has assigned it to
