"""A seat in a group, a reader of its partitions and a producer, tied together by the commit."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait

from streamclf.background import Spawn
from streamclf.errors import RetriableError
from streamclf.transport.driver import Markers, OnLeave, RecordBatch, Seat, Term, wait_for_close
from streamclf.transport.output import Output
from streamclf.transport.protocol import (
    Batch,
    Group,
    Listener,
    OffsetAndMetadata,
    Rewound,
    TopicPartition,
    Transport,
)
from streamclf.transport.reader import PartitionReader
from streamclf.transport.starts import Starts, find_starts

log = logging.getLogger(__name__)

# The longest that a poll leaves the group unattended, whatever its timeout.
_ATTEND_EVERY = 0.05
# Above what opening a producer and looking up offsets may take, when each call keeps its deadline.
_STUCK_SECONDS = 40


class GroupMember:
    def __init__(
        self,
        transport: Transport,
        group: Group,
        listener: Listener,
        *,
        take_seat: Callable[[OnLeave], Seat],
        reader: PartitionReader,
        output: Output,
        markers: Markers,
        spawn: Spawn,
    ) -> None:
        self._transport = transport
        self._group = group
        self._listener = listener
        self._reader = reader
        self._output = output
        self.send = output.send
        self._markers = markers
        self._spawn = spawn
        # Set while reading: from when the start offsets are known until a rebalance or a rewind.
        self._term: Term | None = None
        self._starts = Starts({}, {})
        self._finding: Future[Starts] | None = None
        self._finding_since = 0.0
        self._just_left = False
        self._seat = take_seat(self._leave)

    def poll(self, limit: int, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        while True:
            term = self._seat.poll()
            if self._just_left:
                # The caller sees `assignment()` as None between any two terms.
                self._just_left = False
                return RecordBatch([])
            if term and TopicPartition(self._group.read[0], 0) in term.partitions:
                self._markers.patrol()
            patience = min(max(deadline - time.monotonic(), 0), _ATTEND_EVERY)
            if term and (self._term or self._begin(term, patience)):
                batch = self._reader.poll_batch(limit, patience)
            else:
                batch = RecordBatch([])
                time.sleep(patience)
            if batch.values or time.monotonic() >= deadline:
                return batch

    def assignment(self) -> frozenset[TopicPartition] | None:
        return self._term.partitions if self._term else None

    def positions(self) -> dict[TopicPartition, int]:
        if not self._term:
            return {}
        return {partition: self._reader.position(partition) for partition in self._starts.marks}

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        # During a rewind, reading is on its way further back already.
        if self._term:
            self._reader.seek(offsets)

    def commit(
        self, held: Mapping[TopicPartition, OffsetAndMetadata], timeout: float, *, read: bool = True
    ) -> None:
        deadline = time.monotonic() + timeout
        marks = self._news(held, read=read)
        if not marks and not self._output.unsettled:
            return
        if self._group.transactional_id:
            self._commit_transaction(marks, deadline)
        else:
            self._commit_offsets(marks, deadline)
        self._output.unsettled = False
        self._starts.committed.update(marks)

    def rewind(self) -> None:
        self._output.discard()
        self._stop_reading()

    def close(self) -> None:
        wait_for_close(self._output.discard(), self._spawn(self._seat.close), self._spawn(self._reader.close))

    def _commit_offsets(self, marks: Mapping[TopicPartition, OffsetAndMetadata], deadline: float) -> None:
        # 1. Every output is acknowledged. One that is only late may still arrive, so it costs no rewind.
        try:
            delivered = self._output.delivered(deadline - time.monotonic())
        except RetriableError as fault:
            raise self._rewound(fault) from fault
        if not delivered:
            raise RetriableError("Kafka did not acknowledge the output in time")
        # 2. The offsets follow. A crash before this repeats output, and loses none.
        if marks:
            self._seat.commit(marks, max(deadline - time.monotonic(), 0))

    def _commit_transaction(self, marks: Mapping[TopicPartition, OffsetAndMetadata], deadline: float) -> None:
        began = time.time() * 1000
        try:
            # 1. Every output is acknowledged, and still hidden from readers.
            if not self._term:
                raise RetriableError("the worker has no place in its group")
            if not self._output.delivered(deadline - time.monotonic()):
                raise RetriableError("Kafka did not acknowledge the output in time")
            # 2. Output and offsets commit together. If the answer is lost, the rewind finds out which way.
            self._output.commit(marks, self._term, deadline)
        except RetriableError as fault:
            raise self._rewound(fault) from fault
        self._markers.committed_until = began

    def _news(
        self, held: Mapping[TopicPartition, OffsetAndMetadata], *, read: bool
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """The marks of this member's partitions that differ from the committed ones."""
        if not self._term:
            return {}
        marks = {partition: mark for partition, mark in held.items() if partition in self._term.partitions}
        if read:
            for partition, offset in self.positions().items():
                marks[partition] = OffsetAndMetadata(offset, self._starts.marks[partition].metadata)
        committed = self._starts.committed
        return {partition: mark for partition, mark in marks.items() if mark != committed.get(partition)}

    def _rewound(self, fault: RetriableError) -> Rewound:
        self.rewind()
        return Rewound(f"{fault}; reading again from the last commit")

    def _find_starts(self, term: Term) -> Future[Starts]:
        opening, self._finding_since = self._output.open(), time.monotonic()
        # A start that was never committed stands, or a rewind to `latest` would skip what it had read.
        earlier = self._starts.marks

        def find() -> Starts:
            # The producer comes first, since it settles any transaction that an earlier one left in doubt.
            opening.result()
            committed, marks = find_starts(self._transport, self._group, term.partitions)
            kept = {partition: mark for partition, mark in earlier.items() if partition not in committed}
            return Starts(committed, marks | kept)

        return self._spawn(find)

    def _begin(self, term: Term, patience: float) -> bool:
        finding = self._finding = self._finding or self._find_starts(term)
        if not wait([finding], patience).done:
            if time.monotonic() - self._finding_since > _STUCK_SECONDS:
                log.warning("a Kafka client has not answered; replacing it")
                self.rewind()
            return False
        self._finding = None
        try:
            self._starts = finding.result()
        except RetriableError as fault:
            log.debug("cannot find where to read from yet", extra={"cause": str(fault)})
            return False
        self._reader.seek({partition: mark.offset for partition, mark in self._starts.marks.items()})
        self._term = term
        return True

    def _stop_reading(self) -> None:
        if self._term:
            self._reader.drop(self._starts.marks)
        self._term = self._finding = None

    def _leave(self, orderly: bool) -> None:
        if orderly and self._term:
            self._listener.before_revoke()
        if self._group.transactional_id and self._output.unsettled:
            self._output.discard()
        self._stop_reading()
        self._starts, self._just_left = Starts({}, {}), True
