"""The one way from text to numbers: Polars reads them, once they are spelt as it expects."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from roadsentry.reading.columns import constant

# Spellings of "no value", in lower case.
ABSENT = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
# A number with two readings, which differ by a factor of 1,000.
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., \xa0\u202f'])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
# One changed cell moves the vote on the decimal sign by two at most. With these leads, it cannot
# move the vote from one reading of a number to the other.
DECIMAL_LEAD, THOUSANDS_LEAD = 2, 4


class Notation(NamedTuple):
    """The signs that mean decimals in 1.234 and 1,234, and those that mean thousands."""

    decimal: str = "."
    thousands: str = ""


PLAIN = Notation()


def find_notation(cells: Iterable[str], separator: str) -> Notation:
    """The numbers that have one reading vote on it. Semicolons suggest decimal commas."""
    votes = Counter(_decimal_sign(cell) for cell in cells if "." in cell or "," in cell)
    lead = votes[","] - votes["."]
    if abs(lead) >= THOUSANDS_LEAD and min(votes[","], votes["."]) <= 1:
        return Notation(",", ".") if lead > 0 else Notation(".", ",")
    if lead >= DECIMAL_LEAD:
        return Notation(",")
    return Notation(".,") if separator == ";" and lead > -DECIMAL_LEAD else PLAIN


def _decimal_sign(cell: str) -> str | None:
    if decimal := _DECIMAL.fullmatch(cell):
        return None if AMBIGUOUS.fullmatch(cell) else decimal[1]
    grouped = _GROUPED.fullmatch(cell)
    return grouped[2] if grouped else None


def read_numbers(
    cells: pl.Series,
    dtype: pl.DataType | type[pl.DataType] = pl.Float32,
    notation: Notation = PLAIN,
) -> tuple[pl.Series, pl.Series]:
    """A column's numbers, and its words: the cells that are neither numbers nor absent."""
    numbers = cells.cast(dtype, strict=False)
    words = constant(None, pl.String, len(cells))
    if cells.dtype != pl.String:
        return numbers, words
    odd = numbers.is_null() & cells.is_not_null()
    if "." not in notation.decimal:
        odd |= cells.str.contains(f"^{AMBIGUOUS.pattern}$").fill_null(False)
    if odd.any():
        texts = cells.zip_with(odd, words)
        spellings = {text: _respell(text.strip(), notation) for text in texts.drop_nulls().unique()}
        texts = texts.replace_strict(spellings, return_dtype=pl.String)
        numbers = texts.cast(dtype, strict=False).zip_with(odd, numbers)
        words = texts.zip_with(numbers.is_null(), words)
    return numbers.fill_nan(None), words


def _respell(text: str, notation: Notation) -> str | None:
    if text.lower() in ABSENT:
        return None
    if ambiguous := AMBIGUOUS.fullmatch(text):
        sign = ambiguous[1]
        if sign in notation.thousands:
            return text.replace(sign, "")
        # The remark keeps it from being read later, in another notation.
        return text.replace(",", ".") if sign in notation.decimal else f"{text} (two readings)"
    if grouped := _GROUPED.fullmatch(text):
        return text.replace(grouped[1], "").replace(",", ".")
    if shortened := re.fullmatch(r"(\d+\.\d) ([MGT])", text):  # as nfdump writes large counts
        return f"{shortened[1]}e{6 + 3 * 'MGT'.index(shortened[2])}"
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        return str(int(text, 16))
    return text.replace(",", ".") if _DECIMAL.fullmatch(text) else text
