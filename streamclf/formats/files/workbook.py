"""One sheet of an xlsx workbook."""

import datetime
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from streamclf.cells import spell_boolean
from streamclf.errors import BadInput
from streamclf.formats.files.rows import RawRows, ReadOptions, batch_rows, column_key
from streamclf.formats.files.table import (
    HEAD_ROWS,
    Row,
    TableHeader,
    likely_header,
    named_header,
    numbered_header,
)
from streamclf.limits import MAX_WORKBOOK_BYTES


def read_workbook(stream: IO[bytes], options: ReadOptions) -> Iterator[tuple[RawRows, float]]:
    try:
        _check_size(stream)
        sheet = _choose(CalamineWorkbook.from_filelike(stream), options)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        cause = str(error).partition("\n")[0][:100]
        raise BadInput(f"it cannot be read as a workbook ({cause}); unpack a zip, or save as CSV") from None
    if sheet is None or not sheet.height:
        return
    rows = _rows(sheet)
    head = list(islice(rows, HEAD_ROWS))
    start = None if options.no_header else named_header(head, options)
    if start is None and (names := numbered_header(head, options)):
        table, read = TableHeader(names, numbered=True), 0
    else:
        start = likely_header(head) if start is None else start
        table, read = TableHeader(head[start]), start + 1
    rows = chain(head[read:], rows)
    while batch := list(islice(rows, batch_rows(32 * sheet.width))):
        numbers = range(read + 1, read + 1 + len(batch))
        read += len(batch)
        yield table.raw_rows(numbers, batch), read / (sheet.total_height + 1)


def _check_size(stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise BadInput(f"it unpacks to {size} bytes, and the limit is {MAX_WORKBOOK_BYTES}; save it as CSV")
    stream.seek(0)


def _choose(workbook: CalamineWorkbook, options: ReadOptions) -> CalamineSheet | None:
    """Load the sheet asked for, or else the only one with the columns, or the only one in use."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet:
        names = [sheet.name for sheet in sheets if column_key(sheet.name) == column_key(options.sheet)]
        if not names:
            raise BadInput(f"there is no sheet {options.sheet!r}, only {[sheet.name for sheet in sheets]}")
    else:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    load = partial(workbook.get_sheet_by_name, load_merged_cells=True)
    if len(names) > 1:
        # Only each sheet's first rows are kept, so that memory holds one sheet at a time.
        heads = {name: head for name in names if (head := _head(load(name)))}
        names = [name for name in heads if named_header(heads[name], options) is not None] or list(heads)
    if len(names) > 1:
        raise BadInput(f"choose one of the sheets {names} with --sheet")
    return load(names[0]) if names else None


def _head(sheet: CalamineSheet) -> list[Row]:
    return list(islice(_rows(sheet), HEAD_ROWS)) if sheet.height else []


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """Yield the rows as text. A cell that is merged down over several rows counts for each of them."""
    # Rows start at the top of the sheet, but columns at the first one that is used.
    left = sheet.start[1] if sheet.start else 0
    starting: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if bottom > top and 0 <= column - left < sheet.width:
            starting.setdefault(top, []).append((column - left, bottom))
    merged: list[tuple[int, int]] = []
    above: Row = []
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows):
        row = [cell if type(cell) is str else _as_text(cell) for cell in cells]
        for position, _ in merged:
            row[position] = row[position] or above[position]
        if merged or number in starting:
            merged = [span for span in (*merged, *starting.get(number, ())) if span[1] > number]
        yield (above := row)


def _as_text(cell: object) -> str:
    """Return the cell as it would be in CSV. A spreadsheet keeps each number as a 15-digit float."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return cell.isoformat() if isinstance(cell, datetime.date) else str(spell_boolean(cell))
