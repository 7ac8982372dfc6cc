"""Where a member begins to read each of its partitions."""

from collections.abc import Collection
from typing import NamedTuple

from streamclf.transport.protocol import Group, OffsetAndMetadata, TopicPartition, Transport

_FIRST_COUNT = "partitions="


class Starts(NamedTuple):
    committed: dict[TopicPartition, OffsetAndMetadata]
    # For every read partition: its committed mark, or else the one to begin at.
    marks: dict[TopicPartition, OffsetAndMetadata]


def find_starts(transport: Transport, group: Group, partitions: Collection[TopicPartition]) -> Starts:
    committed = transport.committed(group.name, partitions)
    read = sorted(partition for partition in partitions if partition.topic in group.read)
    new = [partition for partition in read if partition not in committed]
    marks = committed | _first_marks(transport, group, new) if new else committed
    return Starts(committed, {partition: marks[partition] for partition in read})


def _first_marks(
    transport: Transport, group: Group, new: list[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    if isinstance(group.start, int):
        offsets = transport.offsets_at(new, group.start)
        return {partition: OffsetAndMetadata(offset) for partition, offset in offsets.items()}
    bounds = transport.watermarks(new)
    if group.start == "earliest":
        return {partition: OffsetAndMetadata(start) for partition, (start, _) in bounds.items()}
    # All of a partition that was added after the group began is news, so `latest` must not skip it.
    counts = _first_counts(transport, group)
    return {
        partition: OffsetAndMetadata(
            end if partition.number < counts[partition.topic] else start,
            f"{_FIRST_COUNT}{counts[partition.topic]}",
        )
        for partition, (start, end) in bounds.items()
    }


def _first_counts(transport: Transport, group: Group) -> dict[str, int]:
    """How many partitions each topic had when the group began, which its commits carry as their note."""
    counts = {name: topic.partitions for name, topic in transport.describe(group.read).items()}
    every = [TopicPartition(name, number) for name, count in counts.items() for number in range(count)]
    for partition, mark in transport.committed(group.name, every).items():
        if mark.metadata.startswith(_FIRST_COUNT):
            counts[partition.topic] = int(mark.metadata.removeprefix(_FIRST_COUNT))
    return counts
