"""A labelled copy of a clean recording, with attacks added."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.atomic import DRAFT, check_replaceable
from roadsentry.detection.detector import Detector
from roadsentry.detection.files import check_domain
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import INJECTED, NORMAL, Recording, injection_note
from roadsentry.settings import choose, keeping_hex, naming_faults, read_document

WRITTEN_AT_ONCE = 10_000  # records; Polars spells several such groups at a time


class Injected(NamedTuple):
    """How many records of each class the copy has, and what else there is to say of it."""

    counts: dict[str, int]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Attacker:
    """With `aims`, it makes those attacks. Otherwise the `kinds` take turns on random victims.

    It knows the signals of a `dbc` file, and what a `detector` has learned.
    """

    kinds: Sequence[str] = ()
    aims: Sequence[Mapping[str, Any]] = ()
    seed: int = 0
    dbc: Path | None = None
    detector: Detector | None = None


def inject_file(path: Path, out: Path, attacker: Attacker, options: ReadOptions) -> Injected:
    recording = _open(path, out, options)
    if (attacker.aims and attacker.kinds) or (attacker.dbc and not attacker.aims):
        raise SettingsError(
            "A scenario states its own kinds of attack, and --dbc is for one alone."
        )
    profile = None
    if attacker.detector:
        check_domain(attacker.detector, recording)
        profile = attacker.detector.profile
    injector = get_domain(recording.domain).require_injector()
    known = {kind.casefold(): kind for kind in injector.kinds}
    kinds = [choose(known, kind.casefold(), "--attack") for kind in attacker.kinds]
    pieces = _pieces(recording, injector.piece_records)
    if attacker.aims:
        with naming_faults("attacks", "Correct it in the scenario or on the command line."):
            scenario = injector.scenario(keeping_hex(list(attacker.aims)), attacker.dbc, profile)
        with _spooled(map(scenario.apply, pieces), out.parent) as (records, counts):
            notes = scenario.finish()
            injector.write(records, out, injection_note(recording.simulated, scenario.named))
        return Injected(counts, notes + recording.warnings)
    rng = np.random.default_rng(attacker.seed)
    attacked = (injector.inject(piece, kinds or injector.kinds, rng, profile) for piece in pieces)
    with _spooled(attacked, out.parent) as (records, counts):
        injector.write(records, out, injection_note(recording.simulated, []))
    return Injected(counts, recording.warnings)


def read_scenario(path: Path) -> list[Any]:
    """A YAML file with a list of `attacks`."""
    if not path.is_file():
        raise SettingsError(f"There is no file {path}. Give --scenario a YAML file.")
    document = read_document(path)
    attacks = (
        document.get("attacks") if isinstance(document, Mapping) and len(document) == 1 else None
    )
    if not (attacks and isinstance(attacks, list)):
        raise SettingsError(f"{path} must have one key, `attacks`, with a list of them under it.")
    return attacks


def _open(path: Path, out: Path, options: ReadOptions) -> Recording:
    recording, *others = open_recordings([path], options)
    if others:
        raise DataError(f"{path} holds {len(others) + 1} recordings. Give one at a time.")
    if out.exists() and out.samefile(path):
        raise DataError(f"{out} is the recording itself. Name a new file.")
    check_replaceable(out, INJECTED.encode())
    return recording


@contextmanager
def _spooled(
    pieces: Iterable[pl.DataFrame], folder: Path
) -> Iterator[tuple[pl.LazyFrame, dict[str, int]]]:
    """All of the pieces, from temporary files in `folder`, and the size of each class."""
    folder.mkdir(parents=True, exist_ok=True)
    counts, files = Counter[str](), list[Path]()
    with TemporaryDirectory(prefix=DRAFT, dir=folder) as scratch:
        for number, piece in enumerate(pieces):
            counts.update(dict(piece["label"].value_counts().iter_rows()))
            files.append(Path(scratch, f"{number}.parquet"))
            piece.write_parquet(files[-1], compression="lz4", row_group_size=WRITTEN_AT_ONCE)
        yield pl.scan_parquet(files, glob=False), dict(counts.most_common())


def _pieces(recording: Recording, size: int | None) -> Iterator[pl.DataFrame]:
    """The sound records. A short rest stays with the piece before it."""
    held, unreadable = pl.DataFrame(), 0
    for chunk in recording.chunks():
        sound = chunk.filter(pl.col("problem").is_null())
        if (sound["label"] != NORMAL).any():
            raise DataError(f"{recording.name} has labelled attacks. Give a clean recording.")
        held = pl.concat([held, sound.with_columns(label=pl.lit(NORMAL))], how="diagonal_relaxed")
        unreadable += len(chunk) - len(sound)
        while size and len(held) >= 1.5 * size:
            yield held[:size].rechunk()
            held = held[size:]
    if held.is_empty():
        raise DataError(f"{recording.name} is empty. Give a clean recording.")
    if unreadable:
        recording.warn(f"{unreadable:,} unreadable records are left out of the copy.")
    yield held.rechunk()
