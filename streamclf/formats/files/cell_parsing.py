"""How ids, objects and formulas are spelled in the text of a table's cell."""

import json
import re

from streamclf.cells import NULL_SPELLINGS
from streamclf.errors import BadInput

# A data frame writes a column of integers this way once it has a gap.
_INTEGER_AS_FLOAT = re.compile(r"-?\d+\.0")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
# A spreadsheet runs a cell that starts with one of these signs, even after white space.
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")


def parse_id(cell: str) -> str | None:
    """
    >>> parse_id("7.0"), parse_id("007"), parse_id("NULL")
    ('7', '007', None)
    """
    if _ROUNDED.fullmatch(cell):
        raise BadInput(f"a spreadsheet has rounded the id to {cell[:30]}; export the column as text")
    return None if cell in NULL_SPELLINGS else without_point(cell)


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> escape_cell("=1+1"), unescape_cell(escape_cell("'=1+1")), escape_cell("'tis")
    ("'=1+1", "'=1+1", "'tis")
    """
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse_object(cell: str) -> object:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise BadInput("expected a JSON object") from None


def without_point(cell: str) -> str:
    return cell[:-2] if _INTEGER_AS_FLOAT.fullmatch(cell) else cell
