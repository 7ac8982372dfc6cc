"""Turning claims into examples: finding each one's text, and the prediction that was published for it."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from streamclf.errors import BadInput, StreamclfError
from streamclf.examples import Item
from streamclf.labels.blocks import Kind, read_block
from streamclf.labels.index import ABSENT, Index
from streamclf.labels.join_partition import JoinPartition, PendingLabel
from streamclf.training import records
from streamclf.training.label_index import LabelIndex
from streamclf.training.records import Example, Published
from streamclf.transport.protocol import Fetcher, OffsetAndMetadata, Record, TopicPartition

# Inline labels and prompt feedback find their block here, and fetch nothing.
_RECENT_BYTES = 16 << 20
_RECENT_OVERHEAD_BYTES = 400
# Fetches go on while the loop classifies. It waits for them only as long as they are piling up.
_WAIT_SECONDS_A_BLOCK, _LONGEST_WAIT_SECONDS = 0.00003, 0.01

Place = tuple[TopicPartition, int]


class Joined(NamedTuple):
    claim: PendingLabel
    example: Example


class Joiner:
    def __init__(self, fetcher: Fetcher, training: TopicPartition, max_entries: int, max_age: float) -> None:
        """`max_entries` is for each partition."""
        self.shards: dict[TopicPartition, JoinPartition] = {}
        self._fetcher = fetcher
        self._training = training
        self._bounds = (max_entries, round(max_age * 1000))
        self._wanted: defaultdict[Place, list[PendingLabel]] = defaultdict(list)
        self._recent: OrderedDict[Place, Record] = OrderedDict()
        self._recent_bytes = 0

    @property
    def fetching(self) -> int:
        return len(self._wanted)

    @property
    def waiting(self) -> int:
        return sum(len(shard.waiting) for shard in self.shards.values())

    def open(self, marks: Mapping[TopicPartition, OffsetAndMetadata]) -> dict[TopicPartition, int]:
        """Own just these partitions, from their committed marks, and say where to read each from."""
        old, shards = self.shards, {}
        for partition, mark in marks.items():
            kept = old.get(partition)
            shards[partition] = (
                JoinPartition(mark, kept.index, kept.indexed)
                if kept
                else JoinPartition(mark, Index(*self._bounds))
            )
        self.shards = shards
        self._wanted.clear()
        return {partition: shard.start for partition, shard in shards.items()}

    def wake(self, hashed_id: int) -> None:
        """The training log may hold this id's text now."""
        for shard in self.shards.values():
            if hashed_id in shard.waiting:
                shard.wake(hashed_id)

    def take(self, record: Record) -> None:
        try:
            block = read_block(record.value)
            self.shards[record.partition].take(record, block)
        except BadInput as unreadable:
            raise _stop(record, unreadable) from None
        if block.kind is Kind.MESSAGES:
            self._remember(record)

    def join(self, ledger: LabelIndex, now_ms: int) -> list[Joined]:
        """The claims that are complete now. Waits a moment for the blocks that it has to fetch."""
        joined = []
        for partition, shard in self.shards.items():
            shard.index.expire(now_ms)
            for offset, claims in shard.look_up().items():
                if offset == ABSENT:
                    joined += self._join_without_message(claims, ledger)
                else:
                    self._wanted[partition, offset] += claims
        for (partition, offset), record in self._fetch().items():
            claims = self._wanted.pop((partition, offset), [])
            if partition == self._training:
                joined += _join_to_example(claims, record)
            elif record is not None:
                joined += self._join_to_block(claims, record, ledger)
            elif claims:
                self.shards[partition].index.expire(now_ms, gone=offset)
                self.shards[partition].look_again(claims)
        return joined

    def _join_to_block(self, claims: list[PendingLabel], record: Record, ledger: LabelIndex) -> list[Joined]:
        try:
            messages = read_block(record.value).messages()
        except BadInput as unreadable:
            raise _stop(record, unreadable) from None
        joined = []
        for claim in claims:
            found = messages.find(claim.claim.id)
            joined += [_joined(claim, *found)] if found else self._join_without_message([claim], ledger)
        return joined

    def _join_without_message(self, claims: list[PendingLabel], ledger: LabelIndex) -> list[Joined]:
        joined = []
        for claim in claims:
            if claim.claim.item is not None or claim.claim.label is None:
                joined.append(_joined(claim))
            elif (entry := ledger.get(claim.hashed_id)) and entry.text_offset >= 0:
                # It was taught, or labelled before, so the training log has its text.
                self._wanted[self._training, entry.text_offset].append(claim)
            else:
                claim.shard.wait(claim)
        return joined

    def _fetch(self) -> dict[Place, Record | None]:
        found: dict[Place, Record | None] = {}
        remote = defaultdict(list)
        for place in self._wanted:
            if place in self._recent:
                found[place] = self._recent[place]
            else:
                remote[place[0]].append(place[1])
        wait = min(len(self._wanted) * _WAIT_SECONDS_A_BLOCK, _LONGEST_WAIT_SECONDS)
        return found | self._fetcher.fetch(remote, wait) if remote else found

    def _remember(self, record: Record) -> None:
        if (place := (record.partition, record.offset)) not in self._recent:
            self._recent[place] = record
            self._recent_bytes += _weight(record)
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= _weight(self._recent.popitem(last=False)[1])


def _join_to_example(claims: list[PendingLabel], record: Record | None) -> list[Joined]:
    earlier = records.decode(record.value) if record and record.value else None
    if isinstance(earlier, Example):
        return [_joined(claim, earlier.item, earlier.published) for claim in claims]
    for claim in claims:
        claim.shard.wait(claim)
    return []


def _joined(claim: PendingLabel, item: Item | None = None, published: Published | None = None) -> Joined:
    own = claim.claim
    example = Example(own.id, own.stamp, "labels", label=own.label, published=published)
    return Joined(claim, example.about(item if own.item is None else own.item))


def _weight(record: Record) -> int:
    return len(record.value or b"") + _RECENT_OVERHEAD_BYTES


def _stop(record: Record, unreadable: BadInput) -> StreamclfError:
    """It may hold labels, so it is never skipped."""
    topic, number = record.partition
    return StreamclfError(f"{unreadable}, at offset {record.offset} of {topic} partition {number}")
