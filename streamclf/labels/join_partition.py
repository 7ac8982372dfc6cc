"""One owned partition of the join log: its index, and the claims on it that are not yet settled."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from streamclf.ids import Hashes
from streamclf.labels.blocks import Block, Kind, LabelEvent
from streamclf.labels.index import ABSENT, Index
from streamclf.transport.protocol import OffsetAndMetadata, Record

# A claim, the reason for its dead letter, and the outcome that it counts as.
Refusal = tuple[LabelEvent, str, str]


@dataclass(slots=True, eq=False)
class PendingLabel:
    claim: LabelEvent
    hashed_id: int
    shard: "JoinPartition"
    offset: int

    def settle(self) -> None:
        """It has been learned, found to be a duplicate or dead-lettered, so a commit may pass it."""
        unsettled = self.shard.unsettled
        unsettled[self.offset] -= 1
        if not unsettled[self.offset]:
            del unsettled[self.offset]


class JoinPartition:
    """Reading begins where the index does, so restoring it and following the log are the same thing."""

    def __init__(self, mark: OffsetAndMetadata, index: Index, indexed: int = 0) -> None:
        """`index` may come from an earlier shard of this partition, and holds the blocks before `indexed`."""
        self.index = index
        self.indexed = indexed
        self.start = min(mark.offset, max(indexed, int(mark.metadata) if mark.metadata.isdigit() else 0))
        self.unsettled: Counter[int] = Counter()
        self.waiting: dict[int, list[PendingLabel]] = {}
        # By offset. A dead letter that was committed ahead of the mark would be repeated by the next owner.
        self.refusals: defaultdict[int, list[Refusal]] = defaultdict(list)
        self._committed = mark
        self._fresh: list[PendingLabel] = []
        self._settled_before: list[Hashes] = []
        self._fence = 0

    def take(self, record: Record, block: Block) -> None:
        if block.kind is Kind.MESSAGES:
            if record.offset >= self.indexed:
                self.index.add(block.hashes, record.offset, record.timestamp)
                self.indexed = record.offset + 1
            if self.waiting:
                for hashed_id in self.waiting.keys() & block.hashes.tolist():
                    self.wake(hashed_id)
        elif record.offset < self._committed.offset:
            self._settled_before.append(block.hashes)
        elif block.kind is Kind.CLAIMS:
            claims = zip(block.claims(), block.hashes.tolist(), strict=True)
            self._fresh += [
                PendingLabel(claim, hashed_id, self, record.offset) for claim, hashed_id in claims
            ]
            self.unsettled[record.offset] = len(block.hashes)
        else:
            self._fence = max(self._fence, block.fence_time())

    def wait(self, claim: PendingLabel) -> None:
        self.waiting.setdefault(claim.hashed_id, []).append(claim)

    def wake(self, hashed_id: int) -> None:
        self._fresh += self.waiting.pop(hashed_id, ())

    def look_again(self, claims: list[PendingLabel]) -> None:
        self._fresh += claims

    def look_up(self) -> dict[int, list[PendingLabel]]:
        """The new and the woken claims, by the offset of their message's block, which may be ABSENT."""
        if self._settled_before:
            # Only so that label coverage survives a restart.
            self.index.find(np.concatenate(self._settled_before))
            self._settled_before = []
        fresh, self._fresh = self._fresh, []
        by_block = defaultdict(list)
        if fresh:
            offsets = self.index.find(np.array([claim.hashed_id for claim in fresh], np.uint64))
            for claim, offset in zip(fresh, offsets.tolist(), strict=True):
                by_block[ABSENT if claim.claim.label is None else offset].append(claim)
        return by_block

    def waits_since(self, time: int) -> bool:
        """Judged by the claim that has waited here longest."""
        longest = next(iter(self.waiting.values()), None)
        return longest is not None and longest[0].claim.routed_at <= time

    def take_missed(self) -> list[PendingLabel]:
        """The waiting claims that a fence has passed."""
        fence, self._fence = self._fence, 0
        if not fence:
            return []
        every = [claim for claims in self.waiting.values() for claim in claims]
        self.waiting = {}
        for claim in every:
            if claim.claim.routed_at > fence:
                self.wait(claim)
        return [claim for claim in every if claim.claim.routed_at <= fence]

    def take_passed_refusals(self) -> list[Refusal]:
        """Those that the next mark passes."""
        mark = next(iter(self.unsettled), math.inf)
        passed = [offset for offset in self.refusals if offset < mark]
        return [refusal for offset in passed for refusal in self.refusals.pop(offset)]

    def mark(self, position: int) -> OffsetAndMetadata:
        """No commit passes an unsettled claim. The note tells the next owner where the index begins."""
        if position < self._committed.offset:
            return self._committed
        first = self.index.first_offset
        return OffsetAndMetadata(
            next(iter(self.unsettled), position), str(position if first is None else first)
        )
