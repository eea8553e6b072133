"""Labels as files spell them, for every domain."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from roadsentry.reading.columns import plain_name
from roadsentry.reading.numbers import ABSENT
from roadsentry.reading.recordings import NORMAL

_NORMAL_WORDS = {
    "normal", "benign", "benigntraffic", "benign_traffic", "normal_traffic", "legitimate",
    "legit", "clean", "attack_free", "no_attack", "non_attack", "0", "false", "no",
}  # fmt: skip
# CICFlowMeter writes the last two where nobody has labelled its output.
_UNLABELLED = {*ABSENT, "unlabelled", "unlabeled", "no label", "needmanuallabel"}
# Columns that name the kind of attack, beside one that says whether there is any. Finest first.
_KIND_COLUMNS = (
    r"attack(er)?_?(subtype|name)|detailed_?label|label_?detail(ed|s)?",
    r"attack(er)?_?(type|cat|category|class|family|group)",
    r"attack",
)


@lru_cache(maxsize=1024)
def class_name(text: str) -> str | None:
    """NORMAL, None for no label, or the attack's name without the accidents of its spelling."""
    name = re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", text)).strip().strip("'")
    if name.casefold() in _UNLABELLED:
        return None
    name = re.sub(r"(?<=\d)[.,]0+$|\.$", "", name)
    if plain_name(name) in _NORMAL_WORDS:
        return NORMAL
    # CICIDS2017's dash has been through every wrong encoding.
    return re.sub(r"(?i)^(web attack)[^a-z]+(?=[a-z])", r"\1 - ", name) or None


def is_kind_column(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _KIND_COLUMNS)


def kind_and_flag(names: Sequence[str]) -> tuple[str, str | None] | None:
    """Of label columns, the one with the classes and the one that says which rows are attacks.

    None if their names do not tell.
    """
    if len(names) < 2:
        return (names[0], None) if names else None
    kinds = [name for pattern in _KIND_COLUMNS for name in names if re.fullmatch(pattern, name)]
    flags = [name for name in names if name not in kinds] or kinds[-1:]
    return (kinds[0], flags[0]) if kinds and len(flags) == 1 else None


def join_labels(kinds: pl.Series, flags: pl.Series) -> pl.Series:
    """The flag decides what is normal, and the kind names an attack. If they clash, neither."""
    kind, flag = pl.col("kind"), pl.col("flag")
    clash = (kind == NORMAL) & (flag != NORMAL)
    label = (
        pl.when(flag == NORMAL).then(flag).when(clash).then(None).otherwise(kind.fill_null(flag))
    )
    return pl.DataFrame({"kind": kinds, "flag": flags}).select(label=label).to_series()
