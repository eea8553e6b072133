"""The one way from text to numbers: Polars reads them, once they are spelt as it expects."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

# Spellings of "no value", in lower case.
ABSENT = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# A number with two readings, which differ by a factor of 1,000.
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}([.,])\d{3}"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., \xa0\u202f'])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
# One changed cell moves the vote on the decimal mark by two at most. With these leads, it cannot
# move the vote from one reading of a number to the other.
DECIMAL_LEAD, THOUSANDS_LEAD = 2, 4


class Marks(NamedTuple):
    """The marks that mean decimals in 1.234 and 1,234, and those that mean thousands."""

    decimal: str = "."
    thousands: str = ""


PLAIN = Marks()


def find_marks(cells: Iterable[str], separator: str) -> Marks:
    """Told by the numbers that have one reading. Semicolons suggest decimal commas."""
    votes = Counter(_decimal_mark(cell) for cell in cells if "." in cell or "," in cell)
    lead = votes[","] - votes["."]
    if abs(lead) >= THOUSANDS_LEAD and min(votes[","], votes["."]) <= 1:
        return Marks(",", ".") if lead > 0 else Marks(".", ",")
    if lead >= DECIMAL_LEAD:
        return Marks(",")
    return Marks(".,") if separator == ";" and lead > -DECIMAL_LEAD else PLAIN


def _decimal_mark(cell: str) -> str | None:
    if re.fullmatch(AMBIGUOUS, cell):
        return None
    if grouped := _GROUPED.fullmatch(cell):
        return grouped[2]
    return found[1] if (found := _DECIMAL.fullmatch(cell)) else None


def read_numbers(
    cells: pl.Series, dtype: pl.DataType | type[pl.DataType] = pl.Float32, marks: Marks = PLAIN
) -> tuple[pl.Series, pl.Series]:
    """A column's numbers, and its words: the cells that are neither numbers nor absent."""
    numbers, words = cells.cast(dtype, strict=False), pl.Series(dtype=pl.String).clear(len(cells))
    if cells.dtype != pl.String:
        return numbers, words
    odd = numbers.is_null() & cells.is_not_null()
    if "." not in marks.decimal:
        odd |= cells.str.contains(f"^{AMBIGUOUS}$").fill_null(False)
    if odd.any():
        texts = cells.zip_with(odd, words)
        spellings = {text: _respell(text.strip(), marks) for text in texts.drop_nulls().unique()}
        texts = texts.replace_strict(spellings, return_dtype=pl.String)
        numbers = texts.cast(dtype, strict=False).zip_with(odd, numbers)
        words = texts.zip_with(numbers.is_null(), words)
    return numbers.fill_nan(None), words


def _respell(text: str, marks: Marks) -> str | None:
    if text.lower() in ABSENT:
        return None
    if found := re.fullmatch(AMBIGUOUS, text):
        if found[1] in marks.thousands:
            return text.replace(found[1], "")
        # The remark keeps it from being read later, under other marks.
        return text.replace(",", ".") if found[1] in marks.decimal else f"{text} (two readings)"
    if found := _GROUPED.fullmatch(text):
        return text.replace(found[1], "").replace(",", ".")
    if found := re.fullmatch(r"(\d+\.\d) ([MGT])", text):  # as nfdump shortens large counts
        return f"{found[1]}e{6 + 3 * 'MGT'.index(found[2])}"
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text):
        return str(int(text, 16))
    return text.replace(",", ".") if _DECIMAL.fullmatch(text) else text
