"""Writing to the join log, where an id's messages and labels meet in one partition."""

from collections.abc import Iterable, Sequence

from streamclf.examples import Item, Label
from streamclf.ids import Hashes
from streamclf.labels.blocks import Classified, LabelEvent, pack_claims, pack_fence, pack_messages, read_block
from streamclf.training.records import Rank, Stamp
from streamclf.transport.protocol import Record, Sender


def claim_of(
    source: Record, rank: Rank, id_: str, label: Label | None, item: Item | None, now_ms: int
) -> LabelEvent:
    stamp = Stamp(rank, source.timestamp, source.partition.number, source.offset)
    return LabelEvent(id_, label, item, stamp, now_ms, source)


class JoinLogWriter:
    def __init__(self, sender: Sender, topic: str, partitions: int, record_limit: int) -> None:
        self._sender = sender
        self._topic = topic
        self._partitions = partitions
        self._record_limit = record_limit

    def messages(self, messages: Classified, hashes: Hashes) -> None:
        """One that is too large for the topic is left out, so a label for it needs its text."""
        for partition, blocks in pack_messages(messages, hashes, self._partitions):
            self._send(partition, [block for block in blocks if len(block) <= self._record_limit])

    def claims(self, claims: Sequence[LabelEvent]) -> list[LabelEvent]:
        """Returns those that are too large for the topic."""
        too_large = []
        for partition, blocks in pack_claims(claims, self._partitions):
            self._send(partition, [block for block in blocks if len(block) <= self._record_limit])
            for block in blocks:
                if len(block) > self._record_limit:
                    too_large += read_block(block).claims()
        return too_large

    def fence(self, partitions: Iterable[int], time: int) -> None:
        for partition in partitions:
            self._send(partition, [pack_fence(time)])

    def _send(self, partition: int, blocks: list[bytes]) -> None:
        self._sender.send(self._topic, [None] * len(blocks), blocks, partition=partition)
