"""CSV and TSV, and the same with semicolons or bars."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain

from streamclf.cells import text_column
from streamclf.errors import BadInput
from streamclf.formats.files.remarks import SKIP_ADVICE, Remarks
from streamclf.formats.files.rows import RawRows, ReadOptions, column_key
from streamclf.formats.files.source import lines_of
from streamclf.formats.files.table import (
    HEAD_ROWS,
    Row,
    TableHeader,
    likely_header,
    named_header,
    numbered_header,
    used_width,
)
from streamclf.limits import MAX_ROW_CHARS

_SEPARATORS = ",\t;|"
# This separator is for a file of one column, where a comma is only a comma.
_NO_SEPARATOR = "\x1f"


def read_delimited(chunks: Iterator[str], options: ReadOptions, remarks: Remarks) -> Iterator[RawRows]:
    csv.field_size_limit(MAX_ROW_CHARS)
    groups = lines_of(chunks)
    head: list[str] = []
    found = None
    for lines in groups:
        head += lines
        found = None if options.no_header else _find_named_header(head[:HEAD_ROWS], options)
        if found or len(head) >= HEAD_ROWS:
            break
    if not any(map(str.strip, head)) and len(head) < HEAD_ROWS:
        return
    start, separator = found or _guess_header(head[:HEAD_ROWS])
    first_rows = _split(head[:HEAD_ROWS], separator)
    numbered = None if found else numbered_header(first_rows, options)
    if numbered:
        start = 0
    parser = _Parser(chain([head[start:]], groups), separator, start, numbered, remarks)
    parser.rejoins_text = _ends_with_text(parser.header, first_rows[start + 1 :], options)
    # In a file of one column, "" is how writers tell an empty text from an empty line.
    table = TableHeader(parser.header, keep_blank=len(parser.header) == 1, numbered=bool(numbered))
    # With no known name and no row under it, the header may well be the only message.
    is_table = bool(found or numbered)
    while rows := parser.next_rows():
        raw = table.raw_rows(range(parser.read - len(rows) + 1, parser.read + 1), rows)
        is_table = is_table or bool(raw.numbers)
        yield raw
    if not is_table:
        raise BadInput(
            f"row {start + 1} is read as the header, and no rows follow it; if it is a text, pass --no-header"
        )


def _ends_with_text(header: Row, rows: list[Row], options: ReadOptions) -> bool:
    """Return whether the text is the last named column, and only unnamed columns follow it."""
    width = used_width(header)
    if not 0 < width < len(header):
        return False
    keys = list(map(column_key, header[:width]))
    if texts := set(keys) & set(map(column_key, options.wanted_texts)):
        return keys[-1] in texts
    columns = {position: [row[position] for row in rows if position < len(row)] for position in range(width)}
    return text_column(columns) == width - 1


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

    def __init__(
        self, groups: Iterator[list[str]], separator: str, read: int, header: Row | None, remarks: Remarks
    ) -> None:
        """Without a `header`, the first row is the header."""
        self.read = read
        # If this is set, cells under the header's unnamed last columns are the rest of the text before them.
        self.rejoins_text = False
        self._remarks = remarks
        self._groups = groups
        self._groups_read = 0
        self._separator = separator
        self._waiting: deque[str] = deque()
        # These are the lines of the row that is being parsed.
        self._taken: list[str] = []
        self._reader = self._new_reader()
        self._width = self._usual_width = 0
        self.header = header or self._next_row() or [""]
        self._width = len(self.header)
        self._named_width = used_width(self.header)

    def next_rows(self) -> list[Row]:
        """Wait for one row, and return it with those already read. The list is empty at the end."""
        rows: list[Row] = []
        group = 0
        while (row := self._next_row()) is not None:
            if len(row) > self._named_width or not self._usual_width:
                row = self._fitted(row)
            rows.append(row)
            if len(rows) == 1:
                group = self._groups_read
            # A row of many lines may run on into the next group, and then the lines never run out.
            if not self._waiting or self._groups_read != group:
                break
        return rows

    def _fitted(self, row: Row) -> Row:
        """Return a row that fits the header. One that is skipped comes back empty."""
        # Some exports end every row with a separator. On one row alone, an empty last cell was pushed along.
        self._usual_width = self._usual_width or len(row)
        used = used_width(row)
        if self.rejoins_text and self._named_width < used <= self._width:
            return self._rejoined(row, used)
        if used > self._named_width or (used and len(row) > max(self._usual_width, self._width)):
            if used > self._named_width and self._usual_width == len(row):
                self._usual_width = self._width
            self._remarks.bad_row(
                f"row {self.read} has {len(row)} cells, but the header names {self._named_width}; "
                f"put quotes around a cell that holds {self._separator!r}, {SKIP_ADVICE}"
            )
            return []
        return row

    def _rejoined(self, row: Row, used: int) -> Row:
        self._remarks.count(
            "the text runs on into unnamed columns, and is joined again, in {rows}", [self.read]
        )
        # The spaces after the separators belong to the text.
        spaced = next(csv.reader(self._taken, delimiter=self._separator))
        last = self._named_width - 1
        return [*row[:last], self._separator.join((spaced if len(spaced) == len(row) else row)[last:used])]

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
        if "expected after" not in str(error):
            raise BadInput(f"row {self.read}: a quote is never closed, or the file is cut short")
        fault = f'row {self.read}: text follows a closing quote; within quotes, write " as ""'
        # Where the quote spans lines, nothing shows where the next row starts.
        if len(self._taken) > 1 or not self._width:
            raise BadInput(fault)
        self._remarks.bad_row(f"{fault}, {SKIP_ADVICE}")
        return []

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
