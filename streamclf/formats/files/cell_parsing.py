"""How ids, labels and objects are spelled in the text of a table's cell."""

import json
import re
from functools import lru_cache

from streamclf.errors import BadInput

# Databases, data frames and spreadsheets write an empty cell in these ways.
_NULL_VALUES = frozenset({"", "NULL", "\\N", "#N/A", "NaN", "nan"})
# A data frame writes a column of integers this way once it has a gap.
_INTEGER_AS_FLOAT = re.compile(r"-?\d+\.0")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_ELEMENT = r"""'[^'\\]*'|"[^"\\]*"|\d++"""
# This matches a list as JSON, Python and NumPy print it.
_LIST = re.compile(rf"\[\s*+(?:(?:{_ELEMENT})\s*+,?\s*+)*+\]")


def parse_id(cell: str) -> str | None:
    """
    >>> parse_id("7.0"), parse_id("007"), parse_id("NULL")
    ('7', '007', None)
    """
    if _ROUNDED.fullmatch(cell):
        raise BadInput(f"a spreadsheet has rounded the id to {cell[:30]}; export the column as text")
    return None if cell in _NULL_VALUES else _without_point(cell)


@lru_cache(maxsize=4096)
def parse_label(cell: str, separator: str) -> str | tuple[str, ...] | None:
    """Return a cell's label or labels. `separator` is a regular expression, or empty for none.

    >>> parse_label("['a', 'b']", ""), parse_label("a; b", ";"), parse_label("a; b", "")
    (('a', 'b'), ('a', ' b'), 'a; b')
    """
    if cell in _NULL_VALUES:
        return None
    if _LIST.fullmatch(cell):
        return tuple(name if name.isdigit() else name[1:-1] for name in re.findall(_ELEMENT, cell))
    if cell.startswith(('["', "['")):
        try:
            return tuple(json.loads(cell))
        except (ValueError, RecursionError):
            raise BadInput('write a list of labels as JSON, such as ["a", "b"]') from None
    if separator:
        return tuple(_without_point(name) for name in re.split(separator, cell) if name.strip())
    return _without_point(cell)


def parse_object(cell: str) -> object:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise BadInput("expected a JSON object") from None


def _without_point(cell: str) -> str:
    return cell[:-2] if _INTEGER_AS_FLOAT.fullmatch(cell) else cell
