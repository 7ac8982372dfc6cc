"""The forms in which labelling tools, trackers and databases write one row's labels."""

import ast
import csv
import json
import re
import warnings
from typing import Any

from streamclf.cells import as_integer, is_missing, spell_boolean
from streamclf.errors import BadInput
from streamclf.examples import clean_name
from streamclf.limits import MAX_LABEL_CHARS, MAX_LABELS_PER_EXAMPLE

# A row's labels before the whole file is known: text that may hold a list, a list, or nothing.
RawLabel = str | tuple[str, ...] | None

_MAX_CELL_CHARS = 10 * MAX_LABELS_PER_EXAMPLE * MAX_LABEL_CHARS
_MAX_DEPTH = 8
_ELEMENT = r"""'[^'\\]*'|"[^"\\]*"|\d++(?:\.\d*+)?"""
_ELEMENTS = rf"\s*+(?:(?:{_ELEMENT})\s*+,?\s*+)*+"
# This matches a list, a tuple or a set as JSON, Python, NumPy and R print it.
_QUOTED_LIST = re.compile(rf"""\[{_ELEMENTS}\]|c?\((?=["']){_ELEMENTS}\)|\{{(?='){_ELEMENTS}\}}""")
_EMPTY_LISTS = frozenset({"{}", "()", "set()", "character(0)"})
_SERIALIZED = re.compile(r"""\[\s*["'{\[]|\{\s*("[^"]*"|'[^']*')\s*:""")
_POSTGRES_ARRAY = re.compile(r"\{[^{}]*\}", re.DOTALL)
_BARE_LIST = re.compile(r"\[[^\[\]]*\]", re.DOTALL)
# An object keeps its labels under the first of these keys that it has.
_LABEL_KEYS = ("choices", "result", "labels", "label", "name", "value")
_SPANS = "these labels mark spans within a text, and streamclf labels whole texts; export those"


def raw_label(cell: Any, depth: int = 0) -> RawLabel:
    """Return the labels in a decoded value. Text is returned as it is.

    >>> raw_label({"choices": ["a", "b"]}), raw_label({"a": 1, "b": 0}), raw_label([{"name": "a"}])
    (('a', 'b'), ('a',), ('a',))
    """
    if isinstance(cell, str):
        return cell.strip() or None
    if depth > _MAX_DEPTH:
        raise BadInput("the labels are nested too deeply; write a list of names")
    if isinstance(cell, dict):
        return _from_object(cell, depth + 1)
    if isinstance(cell, list | tuple):
        return _from_list(cell, depth + 1)
    return None if is_missing(cell) else _name(cell)


def parse_list(text: str) -> RawLabel:
    """Return the labels of a list or an object that is written as text, or else the text itself.

    >>> parse_list("['a', 'b']"), parse_list('{a,"b, c"}'), parse_list('{"choices": ["a"]}'), parse_list("C#")
    (('a', 'b'), ('a', 'b, c'), ('a',), 'C#')
    """
    if len(text) > _MAX_CELL_CHARS:
        return text
    if text in _EMPTY_LISTS:
        return ()
    if _QUOTED_LIST.fullmatch(text):
        return _from_list(
            [one[1:-1] if one[0] in "'\"" else _number(one) for one in re.findall(_ELEMENT, text)], 0
        )
    if _SERIALIZED.match(text):
        return raw_label(_deserialized(text))
    if _POSTGRES_ARRAY.fullmatch(text):
        inner = text[1:-1].replace("\r", " ").replace("\n", " ")
        (names,) = csv.reader([inner], escapechar="\\", skipinitialspace=True)
        return tuple(name for name in names if name != "NULL")
    return text


def parse_bare_list(text: str) -> tuple[str, ...] | None:
    """Return the names in brackets that quote nothing, as Java and Spark print a list.

    >>> parse_bare_list("[a, b]"), parse_bare_list("[a] b")
    (('a', 'b'), None)
    """
    if not _BARE_LIST.fullmatch(text):
        return None
    return tuple(name.strip() for name in text[1:-1].split(",") if name.strip())


def _number(digits: str) -> str | float:
    return float(digits) if "." in digits else digits


def _deserialized(text: str) -> object:
    try:
        if "'" not in text.partition('"')[0]:
            return json.loads(text)
        # A data frame prints lists and objects as Python does. This reads literals, and runs nothing.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise BadInput('write a list of labels as JSON, such as ["a", "b"]') from None


def _name(cell: object) -> str:
    return cell if isinstance(cell, str) else clean_name(as_integer(spell_boolean(cell)))


def _from_object(cell: dict[Any, Any], depth: int) -> RawLabel:
    if "start" in cell and "end" in cell:
        raise BadInput(_SPANS)
    # In Parquet, an object has a null for each key that only other rows have.
    given = {name: value for name, value in cell.items() if value is not None}
    if not given:
        return None
    is_scores = all(isinstance(value, int | float) for value in given.values())
    if is_scores and all(value in (0, 1) for value in given.values()) and given.keys() - {"id", *_LABEL_KEYS}:
        return tuple(str(name) for name, value in given.items() if value)
    if key := next((key for key in _LABEL_KEYS if key in given), None):
        return raw_label(given[key], depth)
    if is_scores:
        raise BadInput("it holds a score for each class; write 1 for the row's classes and 0 for the others")
    raise BadInput("it holds an object; name the field with the label by its path, as in --label-column a.b")


def _from_list(cells: list[Any] | tuple[Any, ...], depth: int) -> RawLabel:
    if any(isinstance(cell, list | tuple) for cell in cells):
        is_spans = all(
            isinstance(cell, list | tuple) and len(cell) == 3 and cell[0] != str(cell[0]) for cell in cells
        )
        raise BadInput(_SPANS if is_spans else "it holds lists within a list; write one list of names")
    if cells and all(isinstance(cell, dict) and "result" in cell for cell in cells):
        return _from_annotations(cells, depth)
    if any(isinstance(cell, float) and not cell.is_integer() for cell in cells):
        raise BadInput("it holds a list of scores; write the names of the row's classes")
    names: list[str] = []
    for cell in cells:
        label = raw_label(cell, depth) if isinstance(cell, dict) else _name(cell)
        names += [label] if isinstance(label, str) else label or ()
    return tuple(names)


def _from_annotations(annotations: list[Any] | tuple[Any, ...], depth: int) -> RawLabel:
    """Return the choices in a Label Studio task, on which all of its annotations must agree."""
    answers = []
    for annotation in annotations:
        results = annotation["result"]
        if results and isinstance(results, list) and not annotation.get("was_cancelled"):
            # Beside the choices, a task may have a comment or a rating.
            choices = [one for one in results if isinstance(one, dict) and one.get("type") == "choices"]
            answers.append(_from_list(choices or results, depth + 1) or ())
    if len({frozenset(answer) for answer in answers}) > 1:
        raise BadInput("its annotations disagree; keep one of them, or pass --skip-bad-rows")
    return answers[0] if answers else None
