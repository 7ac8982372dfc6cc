"""Turning pending labels into examples: finding the text of each, and the prediction that was published."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, count

import numpy as np

from streamclf.errors import BadInput
from streamclf.labels.blocks import ClassifiedMessages, JoinedMessage, read_block
from streamclf.labels.fetching import BackgroundFetcher
from streamclf.labels.matcher import Found, Joined, LabelMatcher
from streamclf.labels.pending import NEW, PendingLabel, Position
from streamclf.labels.reader import JoinLogReader
from streamclf.stage import StageContext
from streamclf.training.records import Example
from streamclf.transport.protocol import Fetched, Record, TopicPartition

# Inline labels and prompt feedback find their block in this cache, and fetch nothing.
_CACHE_BYTES = 16 << 20
_CACHE_OVERHEAD_BYTES = 400


class Joiner:
    """Looks labels up in the join index, and fetches what they need. The loop's thread uses it."""

    def __init__(self, context: StageContext, reader: JoinLogReader, fetcher: BackgroundFetcher) -> None:
        """A joiner serves one assignment, so that it keeps no block of a topic that has been made again."""
        self._reader = reader
        self._fetcher = fetcher
        fetcher.forget()
        self._log = context.log
        self._matcher = LabelMatcher(context, reader.pending)
        self._wanted = self._matcher.wanted
        self._cache: OrderedDict[Position, Record] = OrderedDict()
        self._cached_bytes = 0

    def remember(self, blocks: list[Record]) -> None:
        for record in blocks:
            if (position := (record.partition, record.offset)) not in self._cache:
                self._cache[position] = record
                self._cached_bytes += _cached_size(record)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= _cached_size(self._cache.popitem(last=False)[1])

    def join(self, now_ms: int) -> Iterator[list[Joined]]:
        """Yield the labels that are complete, a block's worth at a time. The caller may stop at any yield.

        Each label that is yielded is FETCHING, and the caller moves it on.
        """
        by_partition: defaultdict[TopicPartition, list[PendingLabel]] = defaultdict(list)
        for label in self._reader.pending.in_state(NEW):
            by_partition[label.position[0]].append(label)
        for key, labels in by_partition.items():
            index = self._reader.partitions[key].index
            index.expire(now_ms)
            firsts = index.find(np.array([label.hashed_id for label in labels], np.uint64))
            for label, first in zip(labels, firsts.tolist(), strict=True):
                self._matcher.begin(label, first, index)
        yield self._matcher.take()
        for (key, offset), record in self._fetch().items():
            labels = self._wanted.pop((key, offset), [])
            if record is None and key != self._log.partition:
                self._reader.partitions[key].index.expire(now_ms, gone=offset)
                for label in labels:
                    self._reader.pending.move(label, NEW)
                continue
            for label, content in zip(labels, self._contents(record, labels), strict=True):
                assert label.on_fetched
                label.on_fetched(content)
            yield self._matcher.take()

    def _contents(self, record: Record | None, labels: list[PendingLabel]) -> Iterable[Found | Example]:
        """Return what a record holds for each of the labels that asked for it."""
        if record is not None and record.partition != self._log.partition:
            return _find_messages(record, labels)
        stored = record and self._log.decode(record)
        return [stored if isinstance(stored, Example) else None] * len(labels)

    def _fetch(self) -> Fetched:
        found = self._fetcher.take()
        found |= {position: self._cache[position] for position in self._wanted if position in self._cache}
        self._fetcher.ask(position for position in self._wanted if position not in found)
        # A job that has ended already need not wait for the next step.
        return found | self._fetcher.take()


def _find_messages(record: Record, labels: list[PendingLabel]) -> Iterator[Found]:
    """Yield the first and the last message of each label's id in a block. A damaged block holds none."""
    try:
        hashes = np.array(list({label.hashed_id for label in labels}), np.uint64)
        messages = read_block(record.value).messages_of(hashes)
    except BadInput:
        messages = ClassifiedMessages([], [], [], 0, [])
    wanted, position = {label.event.id for label in labels}, (record.partition, record.offset)
    found: dict[str, tuple[JoinedMessage, JoinedMessage]] = {}
    for row in compress(count(), map(wanted.__contains__, messages.ids)):
        message = messages.message(row, position, record.timestamp)
        found[messages.ids[row]] = found.get(messages.ids[row], (message,))[0], message
    return (found.get(label.event.id) for label in labels)


def _cached_size(record: Record) -> int:
    return len(record.value or b"") + _CACHE_OVERHEAD_BYTES
