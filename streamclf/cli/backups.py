"""Opening the file of an export or an import, and restoring what it holds."""

import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, cast

from streamclf.cli.files import PIPE, name_of
from streamclf.cli.fleet import Fleet, send_course
from streamclf.cli.terminal import confirm
from streamclf.errors import BadInput, StreamclfError
from streamclf.training.backup import read_backup
from streamclf.training.records import Example, Forget
from streamclf.training.writer import ExampleWriter, Refused

_ROWS_AT_ONCE = 2000
_GZIP_FIRST_BYTE = b"\x1f"


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    if path == PIPE:
        yield sys.stdout.buffer
        return
    # A named pipe or a device has to stay what it is.
    in_place = path.exists() and not path.is_file()
    try:
        with nullcontext(path) if in_place else _replacing(path) as target, _create(target) as file:
            yield file
    except OSError as error:
        raise StreamclfError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def reading(path: Path) -> Iterator[Iterable[bytes]]:
    try:
        with (
            io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
            if path == PIPE
            else path.open("rb") as file
        ):
            yield gzip.GzipFile(fileobj=file) if file.peek(1).startswith(_GZIP_FIRST_BYTE) else file
    except (OSError, EOFError, zlib.error) as error:
        raise StreamclfError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except BadInput as fault:
        raise BadInput(f"{name_of(path)}: {fault}; nothing was sent") from None


def restore(fleet: Fleet, lines: Iterable[bytes], *, yes: bool, as_json: bool) -> None:
    replica, rows = fleet.replica(), read_backup(lines)
    forgotten: set[int] = set()
    with ExampleWriter(fleet.log, replica, "import") as course:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            forgotten.update(*(row.id_hashes for _, row in batch if isinstance(row, Forget)))
            examples = {number: row for number, row in batch if isinstance(row, Example)}
            try:
                course.add(list(examples.values()))
            except Refused as refused:
                raise BadInput(f"row {list(examples)[refused.index]}: {refused}") from None
        forgotten -= replica.edits.forgotten
        if erased := sum(replica.ledger.get(hashed_id) is not None for hashed_id in forgotten):
            confirm(
                f"The export has forgotten {erased:,} ids that this fleet knows. They will be erased.", yes
            )
        fleet.log.append(Forget.of(sorted(forgotten)))
        if erased:
            fleet.erase()
        send_course(course, fleet.settings, as_json)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Where to write, so that an earlier backup stays whole until the new one is. A link stays a link."""
    real = path.resolve()
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".export-") as folder:
        partial = Path(folder) / path.name
        partial.touch(mode=0o600)
        yield partial
        partial.replace(real)


def _create(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path, "wb", 6) if path.suffix.lower() == ".gz" else path.open("wb"))
