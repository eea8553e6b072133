"""Numbers and text as a reader sees them. Rounding never turns a few errors into none."""

import math
import re
from collections.abc import Callable
from functools import wraps

UNDEFINED = "\N{EN DASH}"
# Control characters, and what UTF-8 cannot hold, such as the stray bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _or_undefined(spell: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(spell)
    def spell_any(value: float | None) -> str:
        return UNDEFINED if value is None or not math.isfinite(value) else spell(value)

    return spell_any


@_or_undefined
def count(value: float) -> str:
    return f"{value:,.0f}"


@_or_undefined
def number(value: float) -> str:
    """Three significant digits, or all of the whole ones."""
    if not value:
        return "0"
    text = f"{value:,.{_decimals(value, 3)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


@_or_undefined
def percent(share: float) -> str:
    """With two significant digits of the way to 0% or 100%, whichever is nearer."""
    gap = round(min(abs(share), abs(1 - share)), 12)
    return f"{share:.{max(1, _decimals(100 * gap, 2))}%}" if gap else f"{share:.0%}"


@_or_undefined
def score(value: float) -> str:
    return f"{0.9999 if 0.9999 < value < 1 else value:.4f}"


@_or_undefined
def duration(seconds: float) -> str:
    for unit, length, least in (("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if seconds >= length * least:
            return f"{number(seconds / length)} {unit}"
    return f"{number(seconds * 1000)} ms"


@_or_undefined
def size(count: float) -> str:
    return f"{number(count / 1e6)} MB" if count >= 1e6 else f"{number(count / 1e3)} kB"


def rounded_up(bound: float) -> float:
    """To two significant digits, so that an upper bound stays one when it is printed."""
    scale = 10 ** (1 - math.floor(math.log10(bound)))
    return math.ceil(round(bound * scale, 9)) / scale


def counted(amount: int, noun: str) -> str:
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))
