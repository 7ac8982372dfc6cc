"""fastText's format: each line is a text, with a word such as `__label__billing` for each of its labels."""

import re
from collections.abc import Iterator

from streamclf.formats.files.rows import RawRows
from streamclf.formats.files.source import lines_of
from streamclf.formats.paths import Column

# fastText's own data sets put a comma after the label.
_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?\s*")


def is_fasttext(start: str) -> bool:
    """Return whether the first line has a label, which the header of a table would not."""
    return bool(_LABEL.search(start.lstrip().partition("\n")[0].partition("\r")[0]))


def read_fasttext(chunks: Iterator[str]) -> Iterator[RawRows]:
    read = 0
    for lines in lines_of(chunks):
        filled = {number: line for number, line in enumerate(lines, read + 1) if not line.isspace()}
        read += len(lines)
        columns: dict[str, Column] = {
            "text": [_LABEL.sub("", line).strip() for line in filled.values()],
            "label": [_LABEL.findall(line) or None for line in filled.values()],
        }
        if filled:
            yield RawRows(list(filled), list(columns), columns.get, is_table=False)
