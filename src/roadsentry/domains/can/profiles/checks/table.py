"""The table of checks. A row says what it observes, its limit, its excuses and its wording.

The rows are in `rows`, by subject. A bundle holds its own copy of each row's `check.NUMBERS`, by
name. So a change to a row retunes no detector that is already trained, and a new row gives each of
them one more check.
"""

from roadsentry.domains.can.profiles.checks.rows.identity import IDENTITY
from roadsentry.domains.can.profiles.checks.rows.integrity import INTEGRITY
from roadsentry.domains.can.profiles.checks.rows.presence import PRESENCE
from roadsentry.domains.can.profiles.checks.rows.protocols import PROTOCOLS
from roadsentry.domains.can.profiles.checks.rows.signals import SIGNALS
from roadsentry.domains.can.profiles.checks.rows.timing import TIMING

# The order counts, since a check can only yield to one that comes before it.
CHECKS = (*IDENTITY, *TIMING, *PRESENCE, *INTEGRITY, *SIGNALS, *PROTOCOLS)
BY_NAME = {check.name: check for check in CHECKS}
