"""The fleet's newest messages, read back from the join log. It blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from streamclf.labels.blocks import Kind, read_block
from streamclf.transport.protocol import OffsetRange, Record, TopicPartition, Transport
from streamclf.transport.scan import scan

_FIRST_STEP_BLOCKS = 8


def newest_blocks(
    transport: Transport, partitions: list[TopicPartition], count: int
) -> tuple[list[Record], dict[TopicPartition, OffsetRange]]:
    """Blocks that hold at least the newest `count` messages, oldest first, and the stretches read."""
    whole = transport.watermarks(partitions)
    read = {partition: OffsetRange(end, end) for partition, (_, end) in whole.items()}
    # Hashing spreads ids evenly, but for chance.
    quota = count * 1.25 / len(partitions) + 50
    blocks: list[Record] = []
    found: Counter[TopicPartition] = Counter()
    step = _FIRST_STEP_BLOCKS
    while earlier := {
        partition: OffsetRange(max(whole[partition].start, start - step), start)
        for partition, (start, _) in read.items()
        if start > whole[partition].start and found[partition] < quota
    }:
        for record in message_blocks(transport, earlier):
            blocks.append(record)
            found[record.partition] += len(read_block(record.value).hashes)
        read |= {
            partition: OffsetRange(start, whole[partition].end) for partition, (start, _) in earlier.items()
        }
        step *= 3
    return sorted(blocks, key=lambda record: (record.timestamp, record.partition, record.offset)), read


def message_blocks(transport: Transport, stretches: Mapping[TopicPartition, OffsetRange]) -> Iterator[Record]:
    every = chain.from_iterable(scan(transport, stretches))
    return (record for record in every if read_block(record.value).kind is Kind.MESSAGES)


def texts_in(blocks: Iterable[Record]) -> dict[str, str]:
    """Each id's first text. Structured messages have none."""
    texts: dict[str, str] = {}
    for record in blocks:
        messages = read_block(record.value).messages()
        for id_, item in zip(messages.ids, messages.items, strict=True):
            if isinstance(item, str):
                texts.setdefault(id_, item)
    return texts
