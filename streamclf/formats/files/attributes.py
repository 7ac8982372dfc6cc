"""A table's columns as structured features."""

import re
import unicodedata
from collections.abc import Mapping

from streamclf.cells import NULL_SPELLINGS, is_missing
from streamclf.errors import BadInput
from streamclf.formats.columns import RowErrors, clean_each
from streamclf.formats.paths import Column

_NUMBER = re.compile(r"[+-]?(\d++(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(([,' ]\d{3})+([.,]\d+)?|(\.\d{3})+,\d+|(\.\d{3}){2,})")
_WORD = re.compile(r"[!-~]{1,24}")
# From this many rows on, the values of an attribute repeat.
_ENOUGH_ROWS = 20


def are_attributes(columns: Mapping[str, Column]) -> bool:
    """Return whether the columns are plainly features. A numeric name suggests a missing header."""
    return len(columns) > 1 and not any(map(is_number, columns)) and all(map(_is_attribute, columns.values()))


def _is_attribute(cells: Column) -> bool:
    """Return whether a column holds numbers or a few short categories, and so is not prose.

    >>> _is_attribute(["sunny", "light rain"] * 2), _is_attribute(["my card is late", "refund"])
    (True, False)
    """
    if any(isinstance(cell, dict | list | bytes) for cell in cells):
        return False
    words = [
        cell for cell in cells if isinstance(cell, str) and cell not in NULL_SPELLINGS and not is_number(cell)
    ]
    distinct = set(words)
    if len(cells) < _ENOUGH_ROWS and all(map(_WORD.fullmatch, distinct)):
        return True
    short = all(len(word) <= 32 and len(word.split()) <= 3 for word in distinct)
    return short and (2 * len(distinct) <= len(words) or _is_measurement(cells, len(words)))


def features_of(columns: Mapping[str, Column], parse: bool, errors: RowErrors) -> Column:
    """Return each row's features. With `parse`, a cell that spells a number is that number."""
    if parse:
        columns = {name: _parsed(cells, f"column {name!r}", errors) for name, cells in columns.items()}
    columns = dict(sorted(columns.items()))
    return [
        {name: cell for name, cell in zip(columns, row, strict=True) if cell != "" and not is_missing(cell)}
        for row in zip(*columns.values(), strict=True)
    ]


def _parsed(cells: Column, location: str, errors: RowErrors) -> Column:
    values = clean_each(_value, cells, location, errors)
    non_numeric = [index for index, value in enumerate(values) if type(value) is str and value != "?"]
    if non_numeric and _is_measurement(values, len(non_numeric)):
        example = cells[non_numeric[0]][:40]
        errors.setdefault(
            non_numeric[0], f"{location}: {example!r} is among numbers; write a number or leave it empty"
        )
    return values


def _is_measurement(cells: Column, words: int) -> bool:
    """Return whether a column has many numbers and few words, unlike the categories 2, 3 and 4+."""
    return 5 * words <= len(cells) and len(set(cells)) - words >= min(max(len(cells) / 2, 6), 50)


def is_number(cell: str) -> bool:
    plain = unicodedata.normalize("NFKC", cell)
    return any(form.fullmatch(plain) for form in (_NUMBER, _DECIMAL_COMMA, _THOUSANDS))


def _value(cell: str) -> float | str | None:
    plain = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    if _NUMBER.fullmatch(plain):
        return float(plain)
    if _THOUSANDS.fullmatch(plain):
        raise BadInput(f"write {cell[:40]} with no thousands separator, and a point for decimals")
    if _DECIMAL_COMMA.fullmatch(plain):
        return float(plain.replace(",", "."))
    if plain.lower() in ("true", "false"):
        # Spreadsheets write TRUE and FALSE in capitals.
        return plain.lower()
    return None if cell in NULL_SPELLINGS else cell
