"""The records of the join log. docs/storage.md describes the format.

A block is a header, its ids' hashes, then a compressed body. The owner of a partition indexes the hashes
and opens a body only when a label asks for it.
"""

import struct
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple, TypeVar

import lz4.block
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.errors import BadInput
from streamclf.examples import Item, Label
from streamclf.formats.dead_letters import OutgoingLetter
from streamclf.ids import Hashes
from streamclf.kernels.strings import taken
from streamclf.labels.block_rows import picked
from streamclf.training.label_index import metadata_digest, text_digest
from streamclf.training.records import Published, Stamp
from streamclf.transport.protocol import Record, TopicPartition

FORMAT = 2
HEADER = struct.Struct("<2sBBI")
MAGIC = b"SJ"

T = TypeVar("T")


class NewerFormat(BadInput):
    """A later release wrote the block."""


class Kind(IntEnum):
    MESSAGES = 1
    LABELS = 2
    # Labels that were routed before its time have had every chance to meet their message.
    FENCE = 3
    # It is parked here, since the dead letters topic did not take it.
    DEAD_LETTER = 4


class JoinedMessage(NamedTuple):
    """One message of the join log, with the position and the time of its block."""

    item: Item | None
    digest: int
    published: Published
    position: tuple[TopicPartition, int]
    time: int
    # The digest of its metadata, or 0.
    metadata: int = 0


class ClassifiedMessages(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Classified messages, as columns. `audited` lists the ids that were flagged."""

    ids: Sequence[str]
    items: Sequence[Item]
    published: Sequence[Label | None]
    model_offset: int
    audited: Sequence[str]
    # Each message's rule, or None. It is left out if no rule answered any.
    rules: Sequence[str | None] = []

    def predictions(self, rows: Collection[int]) -> dict[int, Published]:
        audited, found = set(self.audited if rows else ()), {}
        for row in rows:
            rule = self.rules[row] if self.rules else None
            found[row] = Published(self.published[row], self.model_offset, self.ids[row] in audited, rule)
        return found

    def keep(self, kept: Sequence[bool] | NDArray[np.bool_]) -> None:
        """Drop the messages that are not marked."""
        rows = np.flatnonzero(kept)
        self.ids, self.items = taken(self.ids, rows), taken(self.items, rows)
        self.published, self.rules = taken(self.published, rows), self.rules and taken(self.rules, rows)

    def message(self, row: int, position: tuple[TopicPartition, int], time: int) -> JoinedMessage:
        item, published = self.items[row], self.predictions([row])[row]
        return JoinedMessage(item, text_digest(item), published, position, time, metadata_digest(item))


class LabelEvent(msgspec.Struct, array_like=True, gc=False):
    """A label, or with none a retraction, on its way to the training log."""

    id: str
    label: Label | None
    item: Item | None
    stamp: Stamp
    routed_at: int
    # The record is kept for its dead letter.
    source: Record
    # An inline label has the prediction for its own message.
    published: Published | None = None
    # Feedback has this if it may be a copy of a prediction.
    model_version: str | None = None


class Block(NamedTuple):
    kind: Kind
    hashes: Hashes
    body: memoryview

    def messages(self) -> ClassifiedMessages:
        return self._open(_decode_messages)

    def messages_of(self, hashes: Hashes) -> ClassifiedMessages:
        """Return only the messages whose ids have these hashes."""
        if not (rows := (self.hashes == hashes[:, None]).any(axis=0).nonzero()[0].tolist()):
            return ClassifiedMessages([], [], [], 0, [])
        return self._open(partial(_decode_rows, rows))

    def labels(self) -> list[LabelEvent]:
        return self._open(_decode_labels)

    def fence_time(self) -> int:
        return self._open(_decode_time)

    def dead_letter(self) -> OutgoingLetter:
        return self._open(_decode_dead_letter)

    def _open(self, decode: Callable[[bytes], T]) -> T:
        try:
            return decode(lz4.block.decompress(self.body))
        except (lz4.block.LZ4BlockError, ValueError, IndexError) as error:
            raise BadInput(f"a block of the join log is damaged ({type(error).__name__})") from None


_decode_messages = msgspec.msgpack.Decoder(ClassifiedMessages).decode
_decode_labels = msgspec.msgpack.Decoder(list[LabelEvent]).decode
_decode_time = msgspec.msgpack.Decoder(int).decode
_decode_dead_letter = msgspec.msgpack.Decoder(OutgoingLetter).decode
_decode_parts = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


def _decode_rows(rows: list[int], body: bytes) -> ClassifiedMessages:
    ids, items, published, model_offset, audited, *rules = _decode_parts(body)
    columns = [picked(column, rows) for column in (ids, items, published, *rules[:1])]
    return _decode_messages(msgspec.msgpack.encode([*columns[:3], model_offset, audited, *columns[3:]]))


def read_block(value: bytes | None) -> Block:
    """Raise BadInput for a record that this release cannot read."""
    if value is None or len(value) < HEADER.size or not value.startswith(MAGIC):
        raise BadInput("a record of the join log is not a block")
    _, format_, kind, count = HEADER.unpack_from(value)
    if format_ > FORMAT:
        raise NewerFormat(
            f"a block of the join log is in format {format_}, and this release reads 1 to {FORMAT}"
        )
    try:
        hashes = np.frombuffer(value, "<u8", count, HEADER.size)
        return Block(Kind(kind), hashes, memoryview(value)[HEADER.size + hashes.nbytes :])
    except ValueError:
        raise BadInput("a block of the join log has a damaged header") from None
