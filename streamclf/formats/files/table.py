"""What CSV and spreadsheets share: a header, perhaps under a title, and rows of text below it."""

from collections.abc import Sequence

from streamclf.errors import BadInput
from streamclf.formats.files.rows import RawRows, ReadOptions, column_key
from streamclf.formats.paths import Column

# The header is looked for in this many rows.
HEAD_ROWS = 50

Row = list[str]


def named_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Return the index of the row that names the columns, if there is one beyond doubt."""
    wanted = {column_key(name) for name in (options.id_name, *options.text_names, *options.label_names)}
    widest = 1
    for index, row in enumerate(rows):
        names = {column_key(cell[:200]) for cell in row}
        # One known name may be a mere value, such as "text" in a column of types, unless titles are above it.
        if len(names & wanted) >= 2 or (
            column_key(options.text_names[0]) in names and (widest == 1 or count_filled(row) > widest)
        ):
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


def count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def used_width(row: Row) -> int:
    """Return the row's width without the blank cells at its end."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


class TableHeader:
    """Finds a table's columns by their names."""

    def __init__(self, header: Row, *, keep_blank: bool = False) -> None:
        """With `keep_blank`, only a row with no cell at all counts as empty."""
        if not count_filled(header):
            raise BadInput(f"there is no header in the first {HEAD_ROWS} rows")
        self._header = header
        self._keep_blank = keep_blank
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
            and not (row[-1] == last and self._is_header(row))
        ]
        if len(kept) < len(rows):
            numbers, rows = [numbers[index] for index in kept], [rows[index] for index in kept]

        def column(name: str) -> Column | None:
            positions = self._positions.get(column_key(name), [])
            if len(positions) > 1:
                exact = [position for position in positions if self._names[position] == name]
                if len(exact) != 1:
                    raise BadInput(f"{len(positions)} columns are named {name!r}; rename all but one")
                positions = exact
            if not positions:
                return None
            (position,) = positions
            return [row[position].strip() if position < len(row) else None for row in rows]

        return RawRows(numbers, [name for name in self._names if name], column, is_table=True)

    def _is_header(self, row: Row) -> bool:
        return len(row) == len(self._header) > 1 and all(
            cell.strip('\ufeff"') == name for cell, name in zip(row, self._header, strict=True)
        )
