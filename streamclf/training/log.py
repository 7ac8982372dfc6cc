"""The training log on a cluster: reading it, appending to it and erasing from it. Every call blocks."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice

from streamclf.errors import BadInput, StreamclfError
from streamclf.ids import ID_HASH, id_hash
from streamclf.settings import Settings
from streamclf.topics import TopicNames, open_topics, owned_topics, record_limit
from streamclf.training import records
from streamclf.training.edits import Edits
from streamclf.training.records import Example, Manifest, Stored
from streamclf.transport.protocol import OffsetRange, Record, TopicPartition, Transport
from streamclf.transport.scan import SMALL_BATCH, scan

_FLUSH_SECONDS = 60
_RECORDS_IN_FLIGHT = 5000


class TrainingLog:
    def __init__(self, transport: Transport, settings: Settings, *, create: bool = False) -> None:
        """With `create`, set up a new fleet's topics. Without, it is an error that there is no such fleet."""
        names = TopicNames.of(settings)
        self._transport = transport
        self.partition = TopicPartition(names.training, 0)
        topics = open_topics(transport, settings) if create else transport.describe(owned_topics(settings))
        if create and self.end() == 0:
            self.append([Manifest(uuid.uuid4().hex, ID_HASH, topics[names.join].partitions)])
        if names.training not in topics or self.end() == 0:
            raise StreamclfError(
                f"no fleet has a training log in topic {names.training}; check --name, or teach a file first"
            )
        self.topics = topics
        self.record_limit = record_limit(topics[names.training])
        self.manifest = self._read_manifest()
        if create and topics[names.join].partitions < self.manifest.join_partitions:
            raise StreamclfError(
                f"topic {names.join} needs {self.manifest.join_partitions} partitions, as it had"
            )

    def end(self) -> int:
        return self._transport.watermarks([self.partition])[self.partition].end

    def size(self) -> tuple[int, int]:
        """How many records it holds, and their values' bytes."""
        count = size = 0
        for batch in self.read(0, self.end()):
            count += len(batch)
            size += sum(len(record.value or b"") for record in batch)
        return count, size

    def read(self, start: int, end: int) -> Iterator[list[Record]]:
        return scan(self._transport, {self.partition: OffsetRange(start, end)})

    def each(self, start: int, end: int) -> Iterator[Record]:
        """Yield the records one by one, with few of them in memory at a time."""
        ranges = {self.partition: OffsetRange(start, end)}
        return chain.from_iterable(scan(self._transport, ranges, SMALL_BATCH))

    def examples(self, start: int, end: int) -> Iterator[tuple[Record, Example | None]]:
        """Every record, with the example that it holds, if any."""
        for record in self.each(start, end):
            try:
                stored = records.decode(record.value) if record.value else None
            except BadInput:
                stored = None
            yield record, stored if isinstance(stored, Example) else None

    def edits(self, end: int, start: int = 0) -> Edits:
        every = self.each(start, end)
        return Edits((record.offset, edit) for record in every if (edit := records.edit_in(record)))

    def append(self, stored: Iterable[Stored]) -> None:
        """Return once all are durable."""
        self._write((records.new_key(one), records.encode(one)) for one in stored)

    def append_examples(self, encoded: Iterable[bytes], on_progress: Callable[[int], None] | None) -> None:
        self._write(((records.example_key(), value) for value in encoded), on_progress)

    def erasable(self, edits: Edits, end: int) -> dict[bytes | None, str]:
        """The key and id of each example that these edits erase, and that has no tombstone yet."""
        found: dict[bytes | None, str] = {}
        for record, example in self.examples(0, end):
            if record.value is None:
                found.pop(record.key, None)
            elif example and edits.erased(record.offset, id_hash(example.id), example):
                found[record.key] = example.id
        return found

    def erase(self) -> int:
        """Tombstone what the log's own edits erase, and say how many examples that was."""
        end = self.end()
        keys = self.erasable(self.edits(end), end)
        self._write((key, None) for key in keys)
        return len(keys)

    def _write(
        self,
        pairs: Iterator[tuple[bytes | None, bytes | None]],
        on_progress: Callable[[int], None] | None = None,
    ) -> None:
        with closing(self._transport.writer()) as writer:
            while batch := list(islice(pairs, _RECORDS_IN_FLIGHT)):
                keys, values = zip(*batch, strict=True)
                writer.send(self.partition.topic, keys, values, partition=0)
                writer.flush(_FLUSH_SECONDS)
                if on_progress:
                    on_progress(len(batch))

    def _read_manifest(self) -> Manifest:
        first = [record.value for batch in self.read(0, 1) for record in batch]
        try:
            manifest = records.decode(first[0]) if first and first[0] else None
        except BadInput as unreadable:
            raise StreamclfError(
                f"cannot open topic {self.partition.topic} as a training log: {unreadable}"
            ) from None
        if not isinstance(manifest, Manifest) or manifest.id_hash != ID_HASH:
            raise StreamclfError(
                f"topic {self.partition.topic} does not begin with a training log's manifest"
            )
        return manifest
