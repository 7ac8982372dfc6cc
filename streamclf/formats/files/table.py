"""What CSV and spreadsheets share: a header, perhaps under a title, and rows of text below it."""

import re
from collections.abc import Sequence

from streamclf.cells import count_words
from streamclf.errors import BadInput
from streamclf.formats.files.cell_parsing import unescape_cell
from streamclf.formats.files.rows import ROW_COLUMN, SOURCE_COLUMN, RawRows, ReadOptions, column_key
from streamclf.formats.paths import Column

# The header is looked for in this many rows.
HEAD_ROWS = 50
_MOST_WORDS_IN_A_NAME = 3

Row = list[str]


def named_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Return the index of the row that names the columns, if there is one beyond doubt."""
    # A column's position is no name, and many a row holds that number.
    wanted = {column_key(name) for name in options.wanted_names if not name.isdigit()}
    texts = wanted & set(map(column_key, options.text[:1] or options.wanted_texts))
    widest = 1
    for index, row in enumerate(rows):
        names = {column_key(cell[:200]) for cell in row}
        # One known name may be a mere value, such as "text" in a column of types, unless titles are above it.
        if len(names & wanted) >= 2 or (names & texts and (widest == 1 or count_filled(row) > widest)):
            return index
        widest = max(widest, count_filled(row))
    return None


def likely_header(rows: Sequence[Row]) -> int:
    """Return the index of the first row of the usual width, since titles are narrower."""
    # A header may leave a cell blank, as a data frame does above its index.
    widths = [used_width(row) if count_filled(row) > 1 else count_filled(row) for row in rows]
    usual = max(
        (width for width in widths if width), key=lambda width: (widths.count(width), width), default=0
    )
    return next(index for index, width in enumerate(widths) if width >= usual)


def looks_like_data(names: Row, rows: Sequence[Row]) -> bool:
    """Return whether a supposed header has a sentence, or a value that the rows below it repeat."""
    return any(count_words(name) > _MOST_WORDS_IN_A_NAME for name in names) or any(
        name == cell.strip() and name and not name.isdigit()
        for row in rows
        if row != names
        for name, cell in zip(names, row, strict=False)
    )


def numbered_header(rows: Sequence[Row], options: ReadOptions) -> Row | None:
    """Return the names 1, 2 and so on, if the user says that the rows have no header.

    Columns that are given by position say so too, provided that the first row does look like data.
    """
    first = rows[likely_header(rows)]
    given = [
        *options.text,
        *(options.label_names if options.label else ()),
        *options.metadata,
        *filter(None, [options.id]),
    ]
    by_position = given and all(map(str.isdigit, given)) and not set(given) <= set(map(str.strip, first))
    if options.no_header or (by_position and looks_like_data(first, rows)):
        # A separator at the end of every row starts no column.
        width = min(len(first), max(map(used_width, rows)))
        return [str(position) for position in range(1, width + 1)]
    if by_position:
        raise BadInput(
            "columns go by position only in a file with no header; pass --no-header, or their names"
        )
    return None


def count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def used_width(row: Row) -> int:
    """Return the row's width without the blank cells at its end."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


class TableHeader:
    """Finds a table's columns by their names."""

    def __init__(self, header: Row, *, keep_blank: bool = False, numbered: bool = False) -> None:
        """With `keep_blank`, only a row with no cell is empty. A `numbered` header is not in the file."""
        if not count_filled(header):
            raise BadInput(f"there is no header in the first {HEAD_ROWS} rows")
        self._header = header
        self._keep_blank = keep_blank
        self._numbered = numbered
        self._is_verbatim = header[0] in (SOURCE_COLUMN, ROW_COLUMN)
        self._names = [name.strip() for name in header]
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            self._positions.setdefault(column_key(name), []).append(position)

    def raw_rows(self, numbers: Sequence[int], rows: list[Row]) -> RawRows:
        """Return the rows, without empty ones and without the header where joined files repeat it."""
        last = self._header[-1]
        kept = [
            index
            for index, row in enumerate(rows)
            if row
            and (row[0].strip() or self._keep_blank or count_filled(row))
            and not (row[-1] == last and not self._numbered and self._is_header(row))
        ]
        if len(kept) < len(rows):
            numbers, rows = [numbers[index] for index in kept], [rows[index] for index in kept]

        clean = unescape_cell if self._is_verbatim else str.strip

        def cells_at(position: int) -> Column:
            return [clean(row[position]) if position < len(row) else None for row in rows]

        def repeated(name: str) -> list[Column]:
            # pandas tells repeated names apart as Labels.1 and Labels.2.
            keys = [key for key in self._positions if re.sub(r"\.\d+$", "", key) == column_key(name)]
            return [cells_at(position) for key in keys for position in self._positions[key]]

        def column(name: str) -> Column | None:
            positions = self._positions.get(column_key(name), [])
            if len(positions) > 1:
                exact = [position for position in positions if self._names[position] == name]
                if len(exact) != 1:
                    raise BadInput(f"{len(positions)} columns are named {name!r}; rename all but one")
                positions = exact
            return cells_at(positions[0]) if positions else None

        names = [name for name in self._names if name]
        return RawRows(numbers, names, column, True, repeated, self._is_verbatim)

    def _is_header(self, row: Row) -> bool:
        return len(row) == len(self._header) > 1 and all(
            cell.strip('\ufeff"') == name for cell, name in zip(row, self._header, strict=True)
        )
