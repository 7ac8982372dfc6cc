"""One owned partition of the join log: the index of its messages, and how far its labels have been read."""

import numpy as np

from streamclf.ids import Hashes
from streamclf.labels.blocks import Block
from streamclf.labels.index import JoinIndex
from streamclf.transport.protocol import OffsetAndMetadata, Record


class JoinPartition:
    """Reading begins where the index does, so following the log also restores the index."""

    def __init__(self, committed: OffsetAndMetadata, index: JoinIndex) -> None:
        """`index` may come from an earlier assignment of the same partition."""
        self.index = index
        self.committed = committed
        index_start = int(committed.metadata) if committed.metadata.isdigit() else 0
        self.start = min(committed.offset, max(index.next_offset, index_start))
        # The first block of labels that memory had no room for. It and all later ones are read again.
        self.deferred: int | None = None
        # The first block in a newer format. It may hold labels, so no commit passes it.
        self.unreadable: int | None = None
        self._labelled: list[Hashes] = []

    def add_messages(self, record: Record, block: Block) -> None:
        if record.offset >= self.index.next_offset:
            self.index.add(block.hashes, record.offset, record.timestamp)

    def count_as_labelled(self, block: Block) -> None:
        """Take in labels that an earlier owner finished, so that label coverage survives a restart."""
        self._labelled.append(block.hashes)

    def maintain(self, now_ms: int) -> None:
        self.index.expire(now_ms)
        if self._labelled:
            self.index.find(np.concatenate(self._labelled))
            self._labelled = []

    def offset_to_commit(self, position: int, first_pending: int | None) -> OffsetAndMetadata:
        """No commit passes a label that is not done. The metadata says where the index begins."""
        if position < self.committed.offset:
            return self.committed
        limits = (position, first_pending, self.deferred, self.unreadable)
        first = self.index.first_offset
        return OffsetAndMetadata(
            min(at for at in limits if at is not None), str(position if first is None else first)
        )
