"""CSV and TSV, and the same with semicolons or bars."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain

from streamclf.errors import BadInput
from streamclf.formats.files.rows import RawRows, ReadOptions
from streamclf.formats.files.source import lines_of
from streamclf.formats.files.table import HEAD_ROWS, Row, TableHeader, likely_header, named_header, used_width
from streamclf.limits import MAX_ROW_CHARS

_SEPARATORS = ",\t;|"
# This separator is for a file of one column, where a comma is only a comma.
_NO_SEPARATOR = "\x1f"


def read_delimited(chunks: Iterator[str], options: ReadOptions) -> Iterator[RawRows]:
    csv.field_size_limit(MAX_ROW_CHARS)
    groups = lines_of(chunks)
    head: list[str] = []
    found = None
    for lines in groups:
        head += lines
        if (found := _find_named_header(head[:HEAD_ROWS], options)) or len(head) >= HEAD_ROWS:
            break
    if not any(map(str.strip, head)) and len(head) < HEAD_ROWS:
        return
    start, separator = found or _guess_header(head[:HEAD_ROWS])
    parser = _Parser(chain([head[start:]], groups), separator, start)
    # In a file of one column, "" is how writers tell an empty text from an empty line.
    table = TableHeader(parser.header, keep_blank=len(parser.header) == 1)
    # With no known name and no row under it, the header may well be the only message.
    is_table = found is not None
    while rows := parser.next_rows():
        raw = table.raw_rows(range(parser.read - len(rows) + 1, parser.read + 1), rows)
        is_table = is_table or bool(raw.numbers)
        yield raw
    if not is_table:
        raise BadInput(
            f"row {start + 1} is read as the header, and no rows follow it; "
            f"put a line that names the columns, such as {options.text_names[0]!r}, above the text"
        )


def _split(lines: list[str], separator: str) -> list[Row]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]


def _find_named_header(lines: list[str], options: ReadOptions) -> tuple[int, str] | None:
    """Return the header's line number and the separator, if the expected names show them."""
    found = []
    for separator in _SEPARATORS:
        rows = _split(lines, separator)
        if (index := named_header(rows, options)) is not None:
            found.append((len(rows[index]), -index, separator))
    if not found:
        return None
    width, above, separator = max(found)
    return -above, separator if width > 1 else _NO_SEPARATOR


def _guess_header(lines: list[str]) -> tuple[int, str]:
    """Return the header's line number and the separator that gives most rows the header's width."""

    def fit(separator: str) -> tuple[int, int]:
        rows = _split(lines, separator)
        width = len(rows[likely_header(rows)])
        return sum(len(row) == width > 1 for row in rows), width

    separator = max(_SEPARATORS, key=fit)
    return likely_header(_split(lines, separator)), separator if fit(separator)[0] else _NO_SEPARATOR


class _Parser:
    """Parses rows strictly, since a slip in quotes or widths moves text into the wrong column or row."""

    def __init__(self, groups: Iterator[list[str]], separator: str, read: int) -> None:
        self.read = read
        self._groups = groups
        self._groups_read = 0
        self._separator = separator
        self._waiting: deque[str] = deque()
        # These are the lines of the row that is being parsed.
        self._taken: list[str] = []
        self._reader = self._new_reader()
        self._width = self._usual_width = 0
        self.header = self._next_row() or [""]
        self._width = len(self.header)
        self._named_width = used_width(self.header)

    def next_rows(self) -> list[Row]:
        """Wait for one row, and return it with those already read. The list is empty at the end."""
        rows: list[Row] = []
        group = 0
        while (row := self._next_row()) is not None:
            if len(row) > self._named_width or not self._usual_width:
                self._check_width(row)
            rows.append(row)
            if len(rows) == 1:
                group = self._groups_read
            # A row of many lines may run on into the next group, and then the lines never run out.
            if not self._waiting or self._groups_read != group:
                break
        return rows

    def _check_width(self, row: Row) -> None:
        # Some exports end every row with a separator. On one row alone, an empty last cell was pushed along.
        self._usual_width = self._usual_width or len(row)
        used = used_width(row)
        if used > self._named_width or (used and len(row) > max(self._usual_width, self._width)):
            raise BadInput(
                f"row {self.read} has {len(row)} cells, but the header names {self._named_width}; "
                f"put quotes around a cell that holds {self._separator!r}"
            )

    def _next_row(self) -> Row | None:
        self._taken.clear()
        self.read += 1
        try:
            row = next(self._reader, None)
        except csv.Error as error:
            return self._unquoted(error)
        if row is None:
            self.read -= 1
        elif len(self._taken) > 1 and all(self._is_plain_tsv(line) for line in self._taken if line.strip()):
            return self._first_line_as_it_is()
        return row

    def _unquoted(self, error: csv.Error) -> Row:
        if self._is_plain_tsv(self._taken[0]):
            return self._first_line_as_it_is()
        if "expected after" in str(error):
            cause = 'text follows a closing quote; within quotes, write " as ""'
        else:
            cause = "a quote is never closed, or the file is cut short"
        raise BadInput(f"row {self.read}: {cause}")

    def _is_plain_tsv(self, line: str) -> bool:
        """Return whether a line is a whole row of unquoted TSV, where a leading quote is only text."""
        return self._separator == "\t" and line.count("\t") == self._width - 1

    def _first_line_as_it_is(self) -> Row:
        first, *others = self._taken
        self._waiting.extendleft(reversed(others))
        self._reader = self._new_reader()
        return first.rstrip("\r\n").split("\t")

    def _new_reader(self) -> Iterator[Row]:
        return csv.reader(self._lines(), delimiter=self._separator, skipinitialspace=True, strict=True)

    def _lines(self) -> Iterator[str]:
        while True:
            if not self._waiting:
                self._waiting.extend(next(self._groups, ()))
                self._groups_read += 1
                if not self._waiting:
                    return
            line = self._waiting.popleft()
            self._taken.append(line)
            yield line
