"""What a table's cells mean, whether they come from a file or from a data frame.

This module says which values are missing, how booleans are spelled, and which column is the text.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np

SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
# Databases, data frames and spreadsheets write an empty cell in these ways, where every cell is text.
NULL_SPELLINGS = SPREADSHEET_ERRORS | {"", "\\N", "NA", "<NA>", "N/A", "n/a", "NaT", "(null)", "[NULL]"}
NULL_SPELLINGS |= {"NULL", "Null", "null", "NAN", "NaN", "nan"}
# A data frame writes its index as a column with such a name.
INDEX_COLUMN = re.compile(r"Unnamed: \d+|__index_level_\d+__")

# A column is judged by this many of its cells, and a cell by this many characters.
_SAMPLE_CELLS, _SAMPLE_CHARS = 500, 200
# From this many rows on, the values of a category repeat.
_ENOUGH_ROWS = 20
_WORD = re.compile(r"[^\W\d_]\S*")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def is_missing(cell: object) -> bool:
    """Return whether a value is None, or one of the gaps of NumPy and pandas: NaN, NaT and NA.

    >>> is_missing(float("nan")), is_missing(None), is_missing("NA"), is_missing(0)
    (True, True, False, False)
    """
    if isinstance(cell, float | np.floating | Decimal | np.datetime64):
        return bool(cell != cell)
    # pandas is optional, so its gaps are known by their types' names.
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def spell_boolean(cell: Any) -> Any:
    """Return a boolean as `true` or `false`, and any other value as it is."""
    return str(cell).lower() if isinstance(cell, bool | np.bool_) else cell


def as_integer(cell: object) -> object:
    """Turn 7.0 into 7, as databases and data frames mean it. Past 2**53, a float has lost digits."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if isinstance(cell, Decimal) and cell.is_finite() and cell.adjusted() < 100 and cell == int(cell):
        return int(cell)
    return cell


def as_text(cell: Any) -> Any:
    """Restore a text that a data frame turned into a number, or into a gap if it was empty.

    >>> as_text(12), as_text(float("nan")), as_text("hello")
    ('12', '', 'hello')
    """
    if is_missing(cell):
        return ""
    return str(spell_boolean(cell)) if isinstance(cell, int | float | np.number | np.bool_) else cell


def count_words(text: str) -> int:
    """Estimate the words at the start of a text. Numbers are not words.

    >>> count_words("my card is late"), count_words("2024-03-01 10:00"), count_words("信用卡丢了")
    (4, 0, 3)
    """
    start = text[:_SAMPLE_CHARS]
    return len(_WORD.findall(start)) + len(_UNSPACED.findall(start)) // 2


def is_prose(cells: Sequence[Any]) -> bool:
    """Return whether a column holds free text, and not categories, ids, numbers or dates.

    >>> is_prose(["my card is late", "refund"]), is_prose(["light rain", "sunny"]), is_prose(["SUP-1"])
    (True, False, False)
    """
    filled = (cell for cell in cells if isinstance(cell, str) and cell not in NULL_SPELLINGS)
    texts = list(islice(filled, _SAMPLE_CELLS))
    distinct = set(texts)
    if not texts or all(text.startswith(("{", "[")) and text.endswith(("}", "]")) for text in distinct):
        return False
    words = sum(map(count_words, distinct)) / len(distinct)
    repeats = 2 * len(distinct) <= len(texts)
    if repeats:
        return words > 3
    return words >= (1.5 if len(texts) >= _ENOUGH_ROWS else 2.5)


def text_column(columns: Mapping[Any, Sequence[Any]]) -> Any | None:
    """Return the name of the column that is the text: the one named so, or else the only one of prose.

    Leave the ids and the labels out of `columns`. The result is None if no column or several could be it.

    >>> text_column({"Summary": ["my card is late"], "Issue key": ["SUP-1"]})
    'Summary'
    """
    found = [name for name in columns if str(name).strip().casefold() == "text"]
    found = found or [name for name, cells in columns.items() if is_prose(cells)]
    return found[0] if len(found) == 1 else None
