"""The fleet's recent messages, from the join log."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, count

import msgspec
import numpy as np

from streamclf.errors import BadInput
from streamclf.examples import Item
from streamclf.labels.blocks import Kind, read_block
from streamclf.review.texts import cut
from streamclf.training.edits import Edits
from streamclf.training.label_index import text_digest
from streamclf.training.records import Published
from streamclf.transport.protocol import OffsetRange, Record, TopicPartition, Transport
from streamclf.transport.scan import SMALL_BATCH, scan

# The newest messages are kept up to both of the first limits, and each is cut to the last.
MESSAGES, _CHARS, _MESSAGE_CHARS = 30_000, 60_000_000, 8000
_FIRST_STEP_BLOCKS, _LARGEST_STEP_BLOCKS = 256, 8192


class RecentMessage(msgspec.Struct, eq=False, gc=False):
    id: str
    hashed_id: int
    # The digest of its whole text.
    digest: int
    item: Item
    # Whether `item` is all of it. The rest is in the join log's block at `position`.
    whole: bool
    position: tuple[TopicPartition, int]
    published: Published
    time: int
    # Whether its id was seen with another text before.
    reused: bool = False

    def erased_by(self, edits: Edits) -> bool:
        return self.hashed_id in edits.forgotten or self.time < edits.pruned_before


def messages_in(
    record: Record, wanted: Collection[int] | None = None, chars: int | None = _MESSAGE_CHARS
) -> list[RecentMessage]:
    """Return the messages in a record of the join log: all of them, or those whose id's hash is wanted."""
    # The partition's owner reports a record that cannot be read.
    with suppress(BadInput):
        block = read_block(record.value)
        hashes = block.hashes.tolist() if block.kind is Kind.MESSAGES else []
        rows = list(compress(count(), (wanted is None or hashed in wanted for hashed in hashes)))
        if rows:
            body, position, messages = block.messages(), (record.partition, record.offset), []
            for row, published in body.predictions(rows).items():
                id_, item = body.ids[row], body.items[row]
                kept = (item, True) if chars is None else cut(item, chars)
                messages.append(
                    RecentMessage(
                        id_, hashes[row], text_digest(item), *kept, position, published, record.timestamp
                    )
                )
            return messages
    return []


class Traffic:
    """The newest message of each recent id. Any thread may use it."""

    def __init__(self, max_age: float) -> None:
        # How many messages have come or been erased.
        self.changes = 0
        self._max_age_ms = max_age * 1000
        self._edits = Edits()
        self._lock = threading.Lock()
        self._messages: dict[int, RecentMessage] = {}
        self._chars = 0

    def __len__(self) -> int:
        return len(self._messages)

    def add(self, messages: Iterable[RecentMessage]) -> None:
        with self._lock:
            for message in messages:
                old = self._messages.get(message.hashed_id)
                # A message that comes again is scored against its first prediction.
                if self._is_gone(message) or (old and old.digest == message.digest):
                    continue
                message.reused = self._remove(message.hashed_id)
                self._messages[message.hashed_id] = message
                self._chars += _size(message)
                self.changes += 1
            if len(self._messages) > 1.1 * MESSAGES or self._chars > 1.1 * _CHARS:
                for hashed_id in list(self._messages):
                    if len(self._messages) <= MESSAGES and self._chars <= _CHARS:
                        break
                    self._remove(hashed_id)

    def drop_gone(self, edits: Edits) -> None:
        """Lose the messages that have aged out or that these edits erase, and turn them away from now on."""
        with self._lock:
            self._edits = edits
            for message in [one for one in self._messages.values() if self._is_gone(one)]:
                self._remove(message.hashed_id)
                self.changes += 1

    def get(self, hashed_id: int) -> RecentMessage | None:
        return self._messages.get(hashed_id)

    def messages(self) -> list[RecentMessage]:
        """Return the messages, oldest first."""
        with self._lock:
            return list(self._messages.values())

    def may_show(self, message: RecentMessage) -> bool:
        return not self._is_gone(message)

    def _is_gone(self, message: RecentMessage) -> bool:
        return message.erased_by(self._edits) or message.time < time.time() * 1000 - self._max_age_ms

    def _remove(self, hashed_id: int) -> bool:
        if (message := self._messages.pop(hashed_id, None)) is not None:
            self._chars -= _size(message)
        return message is not None


def search(
    transport: Transport, partitions: list[TopicPartition], hashed_ids: Collection[int], seconds: float
) -> dict[int, RecentMessage]:
    """Find these ids' newest messages, reading the join log backwards for about this long at most."""
    deadline, found = time.monotonic() + seconds, dict[int, RecentMessage]()
    wanted: defaultdict[TopicPartition, set[int]] = defaultdict(set)
    for hashed_id in hashed_ids:
        wanted[partitions[hashed_id % len(partitions)]].add(hashed_id)
    unread, step = transport.watermarks(list(wanted)), _FIRST_STEP_BLOCKS
    while time.monotonic() < deadline and (
        ranges := {
            partition: OffsetRange(max(start, end - step), end)
            for partition, (start, end) in unread.items()
            if start < end and not wanted[partition] <= found.keys()
        }
    ):
        newest: dict[int, RecentMessage] = {}
        for message in read_messages(transport, ranges, set(hashed_ids) - found.keys()):
            if message.hashed_id not in newest or newest[message.hashed_id].digest != message.digest:
                newest[message.hashed_id] = message
        found |= newest
        unread |= {key: OffsetRange(unread[key].start, start) for key, (start, _) in ranges.items()}
        step = min(4 * step, _LARGEST_STEP_BLOCKS)
    return found


def read_messages(
    transport: Transport, ranges: dict[TopicPartition, OffsetRange], hashed_ids: Collection[int]
) -> Iterator[RecentMessage]:
    """Yield the messages at these offsets that have one of these ids."""
    wanted, sorted_ids = set(hashed_ids), np.sort(np.fromiter(hashed_ids, np.uint64))
    for record in chain.from_iterable(scan(transport, ranges, SMALL_BATCH) if wanted else ()):
        with suppress(BadInput):
            hashes = read_block(record.value).hashes
            if (sorted_ids.take(sorted_ids.searchsorted(hashes), mode="clip") == hashes).any():
                yield from messages_in(record, wanted)


def _size(message: RecentMessage) -> int:
    return len(message.item if isinstance(message.item, str) else repr(message.item))
