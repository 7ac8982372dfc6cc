"""The output of `serve FILE`: one line for each example that has a label. docs/storage.md has the format.

A new example is appended. Any other change writes the file anew, whole or not at all.
"""

import fcntl
import glob
import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streamclf.atomic import replacing
from streamclf.errors import BadInput, RetriableError, StreamclfError
from streamclf.examples import Item, Label, names_of, row_of
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.training.records import Rank, Stamp, TextKey
from streamclf.training.writer import content_id

FORMAT = 2
_OWN_FIELDS = ("id", "text", "features", "label", "labels", "streamclf")
_NOT_JSON_LINES = (".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods", ".gz")


class AuditGuess(msgspec.Struct):
    guess: Label | None
    # How many examples had a person's label by then.
    labelled: int


class Notes(msgspec.Struct, omit_defaults=True):
    """A row's `streamclf` field. It starts as an export's does, so `teach` and `evaluate` know a guess."""

    format: int = 0
    stamp: Stamp = Stamp(Rank.TAUGHT, 0, 0, 0)
    key: TextKey = 0
    confirmed: bool = False
    audit: AuditGuess | None = None


class LabelRow(NamedTuple):
    id: str
    item: Item
    label: Label
    notes: Notes


class LabelFile:
    """Holds the file, and a lock against another server. One thread at a time uses it."""

    def __init__(self, path: Path) -> None:
        if (
            path.suffix.lower() in _NOT_JSON_LINES
            or str(path) == "-"
            or (path.exists() and not path.is_file())
        ):
            raise BadInput(
                f"the labels are written as JSON Lines, so name a file such as labels.jsonl, not {path}"
            )
        self.path = path
        self._real = path.resolve()
        self._forgotten_path = self._real.with_name(f"{self._real.name}.forgotten")
        # Fields that another program gave a row stay with it.
        self._other_fields: dict[str, dict[str, Any]] = {}
        with self._writing():
            self._handle = _locked(self._real, path)
            self.is_new = not os.fstat(self._handle).st_size
            # A crash may have left a draft, whose texts no erasure would reach.
            for name in (self._real.name, self._forgotten_path.name):
                for draft in self._real.parent.glob(f".partial-*/{glob.escape(name)}"):
                    shutil.rmtree(draft.parent, ignore_errors=True)
            self._sync_folder()

    def close(self) -> None:
        os.close(self._handle)

    @property
    def is_in_place(self) -> bool:
        """Whether the name still leads to the file that is open, where rows are appended."""
        return self._real.exists() and os.path.samestat(self._real.stat(), os.fstat(self._handle))

    def forgotten(self) -> list[int]:
        """Return the hashes of the ids that were forgotten. The file of messages still has their text."""
        try:
            if not self._forgotten_path.exists():
                return []
            return [int(line, 16) for line in self._forgotten_path.read_text(encoding="ascii").split()]
        except (OSError, ValueError):
            raise BadInput(f"cannot read the forgotten ids in {self._forgotten_path}") from None

    def read(self) -> list[LabelRow]:
        """Return the rows. A last line that a crash has cut short was never acknowledged, and is dropped."""
        lines = self._whole_lines()
        if not any(map(bytes.strip, lines)):
            return []
        documents = {
            number: self._document(line, number) for number, line in enumerate(lines, 1) if line.strip()
        }
        rows, repeats = [], Counter[str]()
        for batch in read_rows(self.path, ReadOptions(literal_labels=True), labelled=True):
            for id_, item, label, number in zip(
                batch.ids, batch.items, batch.labels, batch.numbers, strict=True
            ):
                id_, document = id_ or content_id(item, repeats), documents[number]
                rows.append(LabelRow(id_, item, label, self._notes(document, number)))
                if others := {name: cell for name, cell in document.items() if name not in _OWN_FIELDS}:
                    self._other_fields[id_] = others
        if len(rows) < len(documents):
            raise BadInput(f"{self.path} has rows with no label, so it is no file of labels; name another")
        return rows

    def append(self, rows: Iterable[LabelRow], multi_label: bool) -> None:
        with self._writing(), os.fdopen(self._handle, "ab", closefd=False) as file:
            file.write(self._encoded(rows, multi_label))
            file.flush()
            os.fsync(file)

    def rewrite(self, rows: Iterable[LabelRow], multi_label: bool) -> None:
        with self._writing():
            with replacing(self._real) as draft:
                draft.write_bytes(self._encoded(rows, multi_label))
                draft.chmod(stat.S_IMODE(os.fstat(self._handle).st_mode))
                # The lock goes with the file, so the new one is locked before it takes the name.
                handle = _locked(draft, self.path)
            os.close(self._handle)
            self._handle = handle
            self._sync_folder()

    def write_forgotten(self, hashed_ids: Collection[int]) -> None:
        with self._writing():
            with replacing(self._forgotten_path) as draft:
                draft.write_text(
                    "".join(f"{hashed:016x}\n" for hashed in sorted(hashed_ids)), encoding="ascii"
                )
            self._sync_folder()

    def _whole_lines(self) -> list[bytes]:
        with self._writing():
            *lines, last = self._real.read_bytes().split(b"\n")
            if last.startswith(b'{"id":') and not _is_json(last):
                os.ftruncate(self._handle, sum(len(line) + 1 for line in lines))
                return lines
        return [*lines, last]

    def _document(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise BadInput(
                f"{self.path}, line {number}: expected a JSON object; mend it, or name another file"
            ) from None

    def _notes(self, document: dict[str, Any], number: int) -> Notes:
        try:
            notes = msgspec.convert(document.get("streamclf", {}), Notes)
        except msgspec.ValidationError as fault:
            raise BadInput(f"{self.path}, line {number}: its streamclf field is damaged ({fault})") from None
        if notes.format > FORMAT:
            raise BadInput(f"{self.path} is in format {notes.format}, and this release reads up to {FORMAT}")
        return notes

    def _encoded(self, rows: Iterable[LabelRow], multi_label: bool) -> bytes:
        return b"".join(
            msgspec.json.encode(
                {"id": row.id, **row_of(row.item), **_label_field(row.label, multi_label)}
                | self._other_fields.get(row.id, {})
                | {"streamclf": row.notes}
            )
            + b"\n"
            for row in rows
        )

    def _sync_folder(self) -> None:
        folder = os.open(self._real.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CannotWrite(f"cannot write {self.path}: {error.strerror}") from None


class CannotWrite(RetriableError):
    """The disk is full, or the file has been taken away."""


def _locked(file: Path, name: Path) -> int:
    handle = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        raise StreamclfError(
            f"another `streamclf serve` is writing {name}; use its console, or stop it"
        ) from None
    return handle


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True


def _label_field(label: Label, multi_label: bool) -> dict[str, Label]:
    names = list(names_of(label))
    return {"labels": names} if multi_label or len(names) != 1 else {"label": names[0]}
