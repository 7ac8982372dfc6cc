"""Exporting the training log to a file, and importing such a file."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, cast

from streamclf.batching import batched_by_size
from streamclf.errors import BadInput, StreamclfError
from streamclf.fleet.context import Context, Plan
from streamclf.fleet.teaching import Sent, Upload
from streamclf.limits import MAX_ROW_CHARS
from streamclf.training.export import read_export, write_export
from streamclf.training.records import Example, Forget
from streamclf.training.writer import Refused

File = str | PathLike[str] | IO[bytes]

_GZIP_FIRST_BYTE = b"\x1f"


@dataclass(frozen=True)
class ImportPlan(Plan):
    _upload: Upload = field(repr=False)
    _forgotten: list[int] = field(repr=False)
    # How many examples will be sent.
    examples: int
    # How many of the fleet's ids will be erased, since the export has forgotten them.
    erases: int

    def apply(self) -> Sent:
        self._require_no_edit()
        self._context.log.append(Forget.of(self._forgotten))
        if self._forgotten:
            self._context.erase()
        return self._upload.send()


def export(context: Context, file: File) -> int:
    with _writing(Path(file)) if isinstance(file, str | PathLike) else nullcontext(file) as output:
        return write_export(context.log, context.settings, output)


def plan_import(context: Context, lines: Iterable[bytes]) -> ImportPlan:
    upload = Upload(context, "import")
    forgotten: set[int] = set()
    for batch in batched_by_size(read_export(lines), lambda row: len(context.log.encode(row[1]))):
        forgotten.update(*(row.id_hashes for _, row in batch if isinstance(row, Forget)))
        examples = {number: row for number, row in batch if isinstance(row, Example)}
        try:
            upload.writer.add_exported(list(examples.values()))
        except Refused as refused:
            raise BadInput(f"row {list(examples)[refused.index]}: {refused}") from None
    state = upload.replica.state
    forgotten -= state.edits.forgotten
    erases = sum(state.labels.newest(hashed_id) is not None for hashed_id in forgotten)
    return ImportPlan(context, state.position, upload, sorted(forgotten), upload.writer.accepted, erases)


@contextmanager
def reading(file: File) -> Iterator[Iterable[bytes]]:
    """Give the lines of an export, gzipped or not. A file that was handed in open is left open."""
    name = file if isinstance(file, str | PathLike) else "the export"
    try:
        with Path(file).open("rb") if isinstance(file, str | PathLike) else nullcontext(file) as source:
            buffered = io.BufferedReader(cast(io.RawIOBase, source))
            try:
                gzipped = buffered.peek(1).startswith(_GZIP_FIRST_BYTE)
                stream = gzip.GzipFile(fileobj=buffered) if gzipped else buffered
                # No export has a longer line, so the piece of one that is read is refused as damaged.
                yield iter(partial(stream.readline, MAX_ROW_CHARS), b"")
            finally:
                buffered.detach()
    except (OSError, EOFError, zlib.error) as error:
        raise StreamclfError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    except BadInput as fault:
        raise BadInput(f"{fault}; nothing was sent") from None


@contextmanager
def _writing(path: Path) -> Iterator[IO[bytes]]:
    # A named pipe or a device has to stay what it is.
    in_place = path.exists() and not path.is_file()
    try:
        with nullcontext(path) if in_place else _replacing(path) as target, _create(target) as file:
            yield file
    except OSError as error:
        raise StreamclfError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Give a path that replaces this one once it is written whole. A link stays a link."""
    real = path.resolve()
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".export-") as folder:
        draft = Path(folder) / path.name
        draft.touch(mode=0o600)
        yield draft
        draft.replace(real)


def _create(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path, "wb", 6) if path.suffix.lower() == ".gz" else path.open("wb"))
