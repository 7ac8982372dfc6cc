"""Reads fixed ranges of offsets, for commands and background jobs. It blocks."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from streamclf.errors import RetriableError
from streamclf.transport.protocol import OffsetRange, Record, TopicPartition, Transport

_STALL_SECONDS = 30
_BATCH = 2000
# A record can take a megabyte, so a reader that has to stay small polls for this many at a time.
SMALL_BATCH = 32


def scan(
    transport: Transport, ranges: Mapping[TopicPartition, OffsetRange], limit: int = _BATCH
) -> Iterator[list[Record]]:
    """Yield each partition's records from `start` to just before `end`, in order."""
    positions = {partition: start for partition, (start, end) in ranges.items() if start < end}
    if not positions:
        return
    with closing(transport.reader()) as reader:
        reader.seek(positions)
        moved_at = time.monotonic()
        while positions:
            records = reader.poll(limit, 0.1)
            if wanted := [record for record in records if record.offset < ranges[record.partition].end]:
                yield wanted
            reached = {partition: reader.position(partition) for partition in positions}
            if reached != positions:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _STALL_SECONDS:
                raise RetriableError(
                    f"topic {next(iter(positions)).topic} gave nothing for {_STALL_SECONDS} s"
                )
            positions = {partition: at for partition, at in reached.items() if at < ranges[partition].end}
            if finished := reached.keys() - positions.keys():
                reader.drop(finished)
