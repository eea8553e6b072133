"""What a domain provides, so that the rest of the code never asks which one it has.

Records are Polars frames, as `reading.recordings` describes them. Those that reach a domain are
sound: unreadable ones are taken out first. A *data set* is the records of several recordings, each
one's rows together and in input order, with these columns added:

    recording   its name, which starts with `MARK` if it is the records of a marked incident
    injected    true throughout a copy of a recording that `Domain.augment` made
    unit        what would be new in service (`Domain.units`)
    part        train, validation, selection or test: the side of the unit
    spare       true for a record that gives context but is neither learned from nor scored
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.evidence import Case, Description, Exhibit, Explanation
from roadsentry.errors import DataError, SettingsError
from roadsentry.parts import Part
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.writing import as_text

FOLDS = 4  # the stretches of clean time that a profile holds out in turn
CONTEXT_RECORDS = 10_000  # before those that are wanted; some seconds of a busy bus
CHUNK_RECORDS = 100_000
MODEL = "model"  # the name of the check that a model is
MARK = "mark:"
IS_MARKED = pl.col("recording").cast(pl.String).str.starts_with(MARK)


class Options(BaseModel):
    """Settings that refuse unknown keys. A domain's are under `datasets.NAME.data.options`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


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
    line: int = 0
    group: str = ""


class Tracker(ABC):
    """Turns one recording into features, causally: any chunking gives the same rows."""

    # A watch sets this to a quick estimate of what `Case.explain` gives.
    contributions: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @abstractmethod
    def update(self, records: pl.DataFrame) -> np.ndarray:
        """Return one C-ordered float32 row for each record. NaN means missing."""

    @abstractmethod
    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        """What is wrong with the first flagged records of an incident.

        `weights` say how much each feature adds to their distance from ordinary traffic.
        """

    def show(self, case: Case) -> list[Exhibit]:
        """An incident's evidence, for the analyst's page."""
        return []

    def check_verdicts(
        self, records: pl.DataFrame, rows: np.ndarray, features: np.ndarray, sure: np.ndarray
    ) -> list[Finding] | None:
        """Findings on the flagged `rows`, for checks that weigh verdicts. `features` are theirs.

        The model is `sure` of some. A row that gets a finding no longer counts for the model's own
        check, and one with a weak finding is part of no incident.
        """
        return None

    def scattered(self, features: np.ndarray) -> np.ndarray:
        """Which records hit one of many targets, none of which is a victim of its own."""
        return np.zeros(len(features), bool)

    def name_with(self, path: Path) -> None:
        """Take the names in reasons from a DBC file."""
        raise SettingsError(
            f"This model's reasons name no messages or signals, so {path} is of no use to it. "
            "Leave out --dbc."
        )

    def findings(self) -> list[Finding]:
        """Those of the checks, in the records of the last update."""
        return []

    def faults(self, records: pl.DataFrame) -> list[Finding]:
        """Findings in records that are unsound, such as a storm of error frames."""
        return []

    def clocks(self) -> dict[str, float]:
        """The present in each scope that does not go by the time of the latest record."""
        return {}

    def unwatched(self) -> dict[str, float]:
        """What could not be watched so far, and why, with its share."""
        return {}

    def newcomers(self, features: np.ndarray) -> np.ndarray | None:
        """As `Domain.newcomers`, from rows of features."""
        return None

    def without_context(self) -> str | None:
        """Why most records so far were judged with nothing to compare them to, if they were."""
        return None

    def mismatch(self) -> str | None:
        """Why the input so far is not the kind of traffic that was learned, if it is not."""
        return None

    def notes(self) -> list[str]:
        """Counts for the closing summary: missing values, unseen ids or categories."""
        return []


class Profile(Part, ABC):
    """One way to make features, with what it learned from the training part.

    One that has `checks` raises incidents by them. A record with its feature number `failed_check`
    at 1 is an attack, whatever a model says. At -1, the checks know it to be harmless.
    """

    checks: ClassVar[tuple[str, ...]] = ()
    failed_check: ClassVar[int | None] = None
    learns_from_stretches: ClassVar[bool] = False  # its checks need unbroken ones, not records

    @classmethod
    @abstractmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Self:
        """Learn from the training part of a data set, attacks and injected copies included."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The features' names."""

    @property
    def categories(self) -> dict[str, list[str]]:
        """For each feature that is an index into a vocabulary, the vocabulary. Unseen is -1."""
        return {}

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        """The columns of a table of raw records, as `Domain.from_table` takes them."""

    @property
    def least_records(self) -> int | None:
        """The flagged records that make an incident, where a rule states that."""
        return None

    @property
    def options(self) -> dict[str, Any]:
        """Those of the data set that its input must be read with."""
        return {}

    @abstractmethod
    def tracker(self) -> Tracker: ...

    def for_model(self, features: np.ndarray) -> np.ndarray:
        """The columns that the detector's model was fitted on."""
        return features

    def held_out(self) -> "HeldOut":
        """For one just learned: clean records, each with a profile that learned from the others."""
        return []

    def with_limit_factor(self, factor: float, of_held_out: Sequence[float] = ()) -> Self:
        """With its checks' calibrated limits so many times as high, and so its held-out ones'."""
        return self

    def describe(self) -> Description:
        said = f"It judges each record by itself, from: {', '.join(self.names)}."
        return Description({"features": self.names}, [said], [])

    def changes_since(self, old: Self) -> Iterator[str]:
        """What differs from an earlier profile of the same kind, in plain words."""
        return added_and_removed("features", old.names, self.names)

    def subject(self, text: str | int) -> str:
        """A user's name for an id, an address or a pseudonym, as alerts spell it."""
        return str(text).strip().casefold()

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Self, np.ndarray]:
        """Learn from the `learn` rows of a data set, and return the features of the `keep` rows.

        A profile that fits its own training records too well overrides this to cross-fit them.
        """
        profile = cls.learn(records.filter(learn), options)
        return profile, profile.extract(records, keep)

    def extract(self, records: pl.DataFrame, keep: np.ndarray) -> np.ndarray:
        """The features of a data set's `keep` rows, with all of its rows as context."""
        features = np.empty((keep.sum(), len(self.names)), np.float32)
        filled = 0
        for start, recording in recordings_of(records):
            tracker = self.tracker()
            for chunk in recording.iter_slices(CHUNK_RECORDS):
                rows = tracker.update(chunk)[keep[start : start + len(chunk)]]
                features[filled : filled + len(rows)] = rows
                start, filled = start + len(chunk), filled + len(rows)
        return features


HeldOut = Sequence[tuple[Profile, pl.DataFrame]]


def extract_held_out(
    profile: Profile, held_out: HeldOut, records: pl.DataFrame, keep: np.ndarray
) -> np.ndarray:
    """As `extract`, but a unit that was held out gets its features from the profile without it."""
    features, left = np.empty((keep.sum(), len(profile.names)), np.float32), keep.copy()
    places = np.cumsum(keep) - 1
    for own, clean in [*held_out, (profile, records)]:
        rows = left & records["unit"].is_in(clean["unit"].unique().implode()).to_numpy()
        for start, recording in recordings_of(records):
            if len(wanted := start + np.flatnonzero(rows[start : start + len(recording)])):
                span = slice(max(wanted[0] - CONTEXT_RECORDS, start), wanted[-1] + 1)
                features[places[wanted]] = own.extract(records[span], rows[span])
        left &= ~rows
    return features


def recordings_of(records: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each recording of a data set, with the index of its first row."""
    start = 0
    for length in records["recording"].rle().struct["len"]:
        yield start, records.slice(start, length)
        start += length


class Scenario(ABC):
    """Attacks that a tester has aimed. It is given a clean recording, piece by piece."""

    @abstractmethod
    def apply(self, records: pl.DataFrame) -> pl.DataFrame:
        """The next piece, labelled and attacked."""

    @abstractmethod
    def finish(self) -> list[str]:
        """What was done for each attack. It raises if one has changed nothing."""

    @property
    @abstractmethod
    def named(self) -> list[tuple[str, float, float]]:
        """The name, start and end of those that have a name, on the recording's clock."""


@dataclass(frozen=True)
class IncidentRule(Part, kind="incident_rule"):
    """How flagged records and findings gather into incidents.

    Those of one attack belong together until `quiet_seconds` pass without another (or
    `quiet_records`, where there is no time). The model's check fires at `least_records` flagged
    ones, and never with None.

    Threads that each begin within `burst_seconds` of the last share an incident, after
    `burst_after` of them. Unless the burst keeps them, it takes only the first record of each.

    An open incident must not hide what comes later. It gives way to a new one after
    `longest_seconds`, or when one minute brings `surge_factor` times the records of its first or of
    the one before, and at least `surge_records`.
    """

    quiet_seconds: float
    quiet_records: int
    least_records: int | None
    burst_seconds: float
    burst_after: int = 0
    burst_keeps: bool = True
    longest_seconds: float = 3600
    surge_factor: float = 10
    surge_records: int = 100

    @property
    def record_seconds(self) -> float:
        """What a record stands for, where there are no times."""
        return self.quiet_seconds / self.quiet_records

    def clock(self, times: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The times, or where there are none, the records' numbers as seconds."""
        return np.where(np.isnan(times), numbers * self.record_seconds, times)

    def is_gap(self, seconds: Any, records: Any) -> Any:
        """Whether so long a wait parts two runs. Records count where the time is NaN."""
        timeless = seconds != seconds
        return (abs(seconds) > self.quiet_seconds) | (timeless & (records > self.quiet_records))


class Domain(ABC):
    name: ClassVar[str]
    noun: ClassVar[str]  # what a record is called: frame, flow, beacon
    formats: ClassVar[Sequence[Format]]  # tried in order
    own_fields: ClassVar[frozenset[str]] = frozenset()  # that no other domain's records have
    profiles: ClassVar[dict[str, type[Profile]]]  # by a recipe's `features`; one is "default"
    options: ClassVar[type[Options]] = Options
    recipes: ClassVar[Sequence[str]] = ("boosted", "cascade", "dfsenet", "forest", "fscb")
    classes: ClassVar[Literal["binary", "family", "raw"]] = "raw"
    false_alarm_ceiling: ClassVar[float]  # the most that the default threshold may flag of normal
    incident_rule: ClassVar[IncidentRule]
    injections: ClassVar[Sequence[str]] = ()
    injection_records: ClassVar[int | None] = None  # a longer recording is attacked in pieces
    # Attacks that only take records away. Their label is on the genuine records of that time.
    silences: ClassVar[Sequence[str]] = ()
    leaked_identifiers: ClassVar[Sequence[str]] = ()  # columns that papers take as features

    # Of a budget of false alarms, what goes to records that are unlike all normal ones.
    novelty_share: ClassVar[float] = 0

    def without_attacks(self) -> "Domain":
        """The domain as a clean data set is split and trained."""
        return self

    @property
    def table_format(self) -> Format:
        """The format that reads any table, once the user has named its columns."""
        return self.formats[-1]

    def compile_readers(self) -> None:  # noqa: B027
        """Call each compiled loop of its formats once."""

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """What was understood of a recording's first sound records, for a user to check."""
        return {}

    def tally(self, records: pl.DataFrame) -> dict[str, pl.Series]:
        """What `inspect` lists over a whole recording, as the distinct values in these records."""
        return {}

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        """Records as a user would spell them."""
        return records.drop("problem")

    def family(self, label: str) -> str:
        """The family of an attack's raw label."""
        return label

    def relabel(self, labels: pl.Series, options: Any) -> pl.Series:
        """A file's labels under the data set's options, as `combine` would leave them."""
        return labels

    def combine(
        self, recordings: list[pl.DataFrame], options: Any
    ) -> tuple[pl.DataFrame, list[str]]:
        """Join recordings into a data set, and return it with notes for the user."""
        return pl.concat(recordings), []

    def screen(self, records: pl.DataFrame, learn: np.ndarray) -> tuple[pl.DataFrame, list[str]]:
        """Set aside the columns that the `learn` rows show to be no features, with notes."""
        return records, []

    def attachments(self, options: Any) -> list[Path]:
        """Files beside the recordings that training depends on."""
        return []

    @abstractmethod
    def units(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """A uint64 for each record of a data set, which stays the same when data is added."""

    def spare(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """Which records of a split data set only give context: guard gaps, repeats."""
        return np.zeros(len(records), bool)

    @abstractmethod
    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Records from a caller's table in memory, with a `problem` on rows that are unsound."""

    @abstractmethod
    def subjects(self, records: pl.DataFrame) -> pl.Series:
        """The id, address or pseudonym that an alert names for each record; null if none."""

    @abstractmethod
    def threads(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """For flagged records and their verdicts, a text that is equal within one attack."""

    def scopes(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """The same, for the threads that one burst may join. Each has its own clock."""
        return labels

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series | None:
        """The name of what each record attacks. A new one has an incident of its own."""
        return None

    def newcomers(self, records: pl.DataFrame) -> pl.Series:
        """Which records of a recording may join a burst."""
        return pl.repeat(True, len(records), eager=True)

    def cell_as_text(self, column: str, value: Any) -> str:
        """For a caller's column that mixes numbers and text."""
        return str(value)

    def victims(self, records: pl.DataFrame) -> np.ndarray | None:
        """A number for what each record attacks, where classes may differ by nothing else."""
        return None

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        """Further keys for an incident, from its class, its scope and its first records."""
        return {}

    def as_clip(self, records: pl.DataFrame) -> tuple[str, bytes, bytes]:
        """A file's suffix, its header and its lines, in a format that the domain reads back."""
        table = self.preview(records).with_columns(as_text(pl.col(pl.String)))
        table = table.drop("label") if not table["label"].count() else table
        return (
            ".csv",
            table.clear().write_csv().encode(),
            table.write_csv(include_header=False).encode(),
        )

    def identifiers(self, records: pl.DataFrame) -> dict[str, str]:
        """The columns that are kept only for alerts, each with the name that its file gave it."""
        return {}

    @abstractmethod
    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        """The public data set whose published figures suit a file, and whether it may be of it."""

    @abstractmethod
    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        """What the papers give their models, with the `extra` columns, for `reproduce` alone.

        It has a row for each record, whose `label` is null where the papers make no row of it.
        """

    @abstractmethod
    def simulate(self, folder: Path, seed: int, scale: float) -> None:
        """Write the simulated sample in a real format. `scale` multiplies its length."""

    def inject(
        self,
        records: pl.DataFrame,
        kinds: Sequence[str],
        rng: np.random.Generator,
        profile: Profile | None = None,
    ) -> pl.DataFrame:
        """A labelled copy of one clean recording, with attacks of `kinds` added.

        The attacker knows what a detector's `profile` does.
        """
        raise self._cannot_inject()

    def scenario(
        self, attacks: list[Any], dbc: Path | None, profile: Profile | None = None
    ) -> Scenario:
        """It raises pydantic's error for an attack that is badly stated."""
        raise SettingsError(f"Attacks can be aimed at CAN frames, and not at {self.noun}s.")

    def write(self, records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
        """Write labelled records in a format that the domain reads back, with a note at the top."""
        raise self._cannot_inject()

    def augment(
        self, records: pl.DataFrame, rng: np.random.Generator, options: Any
    ) -> tuple[pl.DataFrame, list[str]]:
        """Attacked copies of a clean, split data set, and notes for the user.

        The copies are recordings with names of their own and `injected` set. Each record has the
        unit and part of the one that it was made from, and draws on no record of another part.
        """
        raise self._cannot_inject()

    def _cannot_inject(self) -> DataError:
        return DataError(
            f"Attacks cannot be injected into {self.noun}s. Train on a file with labelled attacks."
        )
