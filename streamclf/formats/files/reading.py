"""Picks the reader for a file's format, and names the file in every error."""

import gzip
import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from streamclf.errors import BadInput
from streamclf.formats.extras import needs_extra
from streamclf.formats.files.delimited import read_delimited
from streamclf.formats.files.documents import read_json
from streamclf.formats.files.rows import RawRows, ReadOptions, Rows
from streamclf.formats.files.selection import ColumnSelector
from streamclf.formats.files.source import InputFile

logger = logging.getLogger(__name__)

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old Excel file or one with a password; save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zX": "compressed with xz; unpack it, or use gzip",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
    b"%PDF": "a PDF; export the data as CSV or JSON Lines",
}


def read_rows(
    path: Path | str,
    options: ReadOptions,
    *,
    labelled: bool,
    on_progress: Callable[[int, float | None], None] | None = None,
    on_remark: Callable[[str], None] = logger.warning,
) -> Iterator[Rows]:
    """Stream a file, or standard input for `-`. Raises BadInput, naming the file, the row and the column.

    A batch may have no rows but for its count of unlabelled ones. `on_progress` gets the number of rows read
    and, where it is known, the share of the file. `on_remark` hears when a table is taken for features.
    """
    name = "standard input" if str(path) == "-" else str(path)
    selector = ColumnSelector(options, labelled, lambda remark: on_remark(f"{name}: {remark}"))
    read = 0
    try:
        with ExitStack() as closing:
            for raw, share in _raw_batches(InputFile(path, closing), options):
                yield selector.rows_of(raw)
                read += len(raw.numbers)
                if on_progress:
                    on_progress(read, share)
        selector.finish()
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise BadInput(f"{name}: the gzip data is damaged or cut short") from None
    except UnicodeError:
        raise BadInput(f"{name}: it is not {options.encoding}; name its encoding with --encoding") from None
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror or error}") from None


def _raw_batches(source: InputFile, options: ReadOptions) -> Iterator[tuple[RawRows, float | None]]:
    """Yield each batch of raw rows, with the share of the file that has been read by then."""
    signature = source.head[:4]
    if signature in _UNSUPPORTED:
        raise BadInput(f"it is {_UNSUPPORTED[signature]}")
    if signature == b"PAR1":
        with needs_extra("files", "Parquet"):
            from streamclf.formats.files.parquet import read_parquet
        return read_parquet(source.seekable())
    if signature == b"PK\x03\x04":
        with needs_extra("files", "xlsx"):
            from streamclf.formats.files.workbook import read_workbook
        return read_workbook(source.seekable(), options)
    return ((raw, source.share_read()) for raw in _text_batches(source, options))


def _text_batches(source: InputFile, options: ReadOptions) -> Iterator[RawRows]:
    try:
        "".encode(options.encoding)
    except LookupError:
        raise BadInput(f"there is no encoding {options.encoding}; try utf-8, utf-16 or cp1252") from None
    chunks = source.text(options.encoding)
    start = next(chunks)
    while not start.strip() and len(start) < 65_536 and (chunk := next(chunks, None)) is not None:
        start += chunk
    if "\0" in start[:4]:
        raise BadInput(f"it is not {options.encoding} text; if it is UTF-16, pass --encoding utf-16")
    chunks = chain([start], chunks)
    looks_like_json = start.lstrip().startswith(("{", "[")) and source.suffix not in (".csv", ".tsv")
    if looks_like_json or source.suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(start, chunks)
    return read_delimited(chunks, options)
