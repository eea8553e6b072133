"""One bus being watched: the state of the compiled pass, and what can be read from it."""

import numpy as np

from roadsentry.domains.can.context import habits as records
from roadsentry.domains.can.context.features import NAMES
from roadsentry.domains.can.context.habits import COUNTED, SECONDS, Habits
from roadsentry.domains.can.context.reasons import duration
from roadsentry.domains.can.context.silence import ABSENCES
from roadsentry.domains.can.context.walk import SCRATCH, walk
from roadsentry.domains.can.dbc import Glossary
from roadsentry.domains.can.traffic import name_of
from roadsentry.domains.contract import Absence

LEAST_FRAMES = 500  # before a bus is called unlike the one that was learned
RECURRING = 10  # frames that make an id a message of the vehicle's, and not a fuzzer's shot


class BusWatch:
    def __init__(self, habits: Habits, timed: bool) -> None:
        clock, count = SECONDS if timed else COUNTED, len(habits.messages)
        self.habits = habits
        self.rhythms = habits.rhythms[clock]
        self.hole = float(habits.hole[clock])
        self.bus = np.zeros(1, records.BUS)
        self.senders = np.zeros(count, records.SENDER)
        self.beliefs = np.zeros((count, SCRATCH + 1), records.BELIEF)
        self.strangers = np.zeros(records.STRANGERS, records.STRANGER)
        self.silences = np.zeros(ABSENCES, records.ABSENCE)

    def update(self, frames: tuple, blame: np.ndarray) -> np.ndarray:
        """`frames` holds times, keys, lengths, payloads and lines."""
        habits = self.habits
        rows = np.zeros((len(frames[0]), len(NAMES)), np.float32)
        walk(
            *map(_frozen, frames),
            *(habits.index, habits.messages, self.rhythms, habits.signals, habits.order, self.hole),
            *(self.bus, self.senders, self.beliefs, self.strangers, self.silences),
            rows,
            blame,
        )
        return rows

    def knows(self, keys: np.ndarray) -> np.ndarray:
        return records.known(self.habits.index, _frozen(keys))

    def absences(self, glossary: Glossary) -> list[Absence]:
        if not self.bus["absences"][0]:
            return []
        news = self.silences[self.silences["news"] > 0]
        self.silences["news"] = 0
        found = []
        for number, _, start, end in np.sort(news, order="start").tolist():
            key = int(self.habits.messages["key"][number])
            reason = (
                f"{glossary.message(key)} fell silent while the bus lived; "
                f"normally it arrives every {duration(self.rhythms['period'][number])}"
            )
            found.append(Absence(name_of(key), "suspension", start, end, reason))
        return found

    def mismatch(self) -> str | None:
        """Another vehicle lacks our ids and has its own. An attack adds ids, but ours go on."""
        heard, fitting = self.senders["heard"], self.senders["fitting"]
        steady = np.isfinite(self.rhythms["patience"]) & (self.rhythms["period"] < 0.25)
        frames = int(self.bus["frames"][0])
        at_home = (fitting * 4 > heard) & (fitting >= min(frames // LEAST_FRAMES, RECURRING))
        present = np.count_nonzero(steady & at_home)
        if present * 2 >= steady.sum() or frames < LEAST_FRAMES:
            return None
        if not present and self.bus["diagnostics"][0] * 2 > frames:
            return "it holds little but diagnostics, as an OBD port behind a gateway does"
        foreign = np.count_nonzero(self.strangers["heard"] >= RECURRING)
        foreign += np.count_nonzero((heard >= RECURRING) & ~at_home)
        if foreign < 3:
            return None
        return (
            f"only {present} of the {steady.sum()} periodic ids of training are sent as they were "
            f"then, and {foreign} other ids recur: this looks like another vehicle or another bus"
        )

    def notes(self) -> list[str]:
        counts = {
            "Frames of ids that training did not hold": self.bus["strangers"][0],
            "Diagnostic frames, taken as harmless": self.bus["diagnostics"][0],
            "Gaps and clock steps": self.bus["epoch"][0] - 1,
        }
        where = f" ({self.habits.name})" if self.habits.name else ""
        return [f"{what}{where}: {count:,}" for what, count in counts.items() if count > 0]


def _frozen(column: np.ndarray) -> np.ndarray:
    """Polars lends some arrays read-only, and Numba would compile once for each mixture."""
    view = column.view()
    view.flags.writeable = False
    return view
