"""Carrying labels from the feedback topic, through the join log, to the training log.

A label holds its offset in the join log until this worker has seen it applied, found it a duplicate or
dead-lettered it. So whatever dies on the way, the next owner of the partition takes it up again.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing

from streamclf.errors import RetriableError
from streamclf.labels.intake import FeedbackRepartitioner
from streamclf.labels.join_partition import PendingLabel
from streamclf.labels.joiner import Joined, Joiner
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.monitoring.offsets import ClusterOffsets
from streamclf.runtime import Runtime, Timer
from streamclf.settings import Settings
from streamclf.topics import TopicNames
from streamclf.training import records
from streamclf.training.log import TrainingLog
from streamclf.training.replica import ERASED, Applied, Replica
from streamclf.training.shared_settings import recipe_of
from streamclf.transport.protocol import OffsetAndMetadata, Record, TopicPartition, Transport, first_offsets

logger = logging.getLogger(__name__)

_BATCH, _FEEDBACK_BATCH = 1000, 4000
# Past these, labels stay in Kafka until there is room.
_MAX_IN_FLIGHT = 10_000
_MAX_WAITING = 500_000
_FLUSH_SECONDS = 5
_RETRY_SECONDS = 1
_COUNTED_AS = {"confirmed": "duplicate", "outranked": "duplicate"}
_MISSED = "no message with this id is in the join window; send the label with its text"


class Labels:
    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        log: TrainingLog,
        routing: FeedbackRepartitioner,
        metrics: Metrics,
        runtime: Runtime,
        on_gap: Callable[[TopicPartition, int], None],
    ) -> None:
        self._settings = settings
        self._join_topic = TopicNames.of(settings).join
        self._recipe = recipe_of(settings)
        self._transport = transport
        self._log = log
        self._routing = routing
        self._metrics = metrics
        self._runtime = runtime
        self._on_gap = on_gap
        with ExitStack() as opened:
            self._feedback_reader = opened.enter_context(closing(transport.reader()))
            self._join_reader = opened.enter_context(closing(transport.reader()))
            self._writer = opened.enter_context(closing(transport.writer()))
            fetcher = opened.enter_context(closing(transport.fetcher()))
            self._clients = opened.pop_all()
        entries = -(-settings.join.max_entries // log.manifest.join_partitions)
        self._joiner = Joiner(fetcher, log.partition, entries, settings.join.max_age)
        self._feedback: list[TopicPartition] = []
        self._in_flight: dict[bytes | None, PendingLabel] = {}
        self._barrier: ClusterOffsets | None = None
        self._fenced_at = 0
        self._registry_retry: Timer | None = None
        metrics.gauges.append(self._readings)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def open(self, held: Collection[TopicPartition]) -> None:
        """Take these partitions up at their committed marks. An index that is already here is kept."""
        committed = self._transport.committed(self._settings.group, held)
        bounds = self._transport.watermarks(held)
        marks = {
            partition: committed.get(partition, OffsetAndMetadata(bounds[partition].start))
            for partition in held
        }
        for partition, mark in marks.items():
            if mark.offset < bounds[partition].start:
                self._on_gap(partition, bounds[partition].start - mark.offset)
        self._feedback_reader.drop(self._feedback)
        self._join_reader.drop(list(self._joiner.shards))
        self._feedback = [partition for partition in held if partition.topic != self._join_topic]
        self._feedback_reader.seek({partition: marks.pop(partition).offset for partition in self._feedback})
        self._join_reader.seek(self._joiner.open(marks))

    def turn(self, replica: Replica, survey: ClusterOffsets, *, take_new: bool) -> bool:
        """Says whether there was work."""
        routed = take_new and self._route_feedback()
        blocks: list[Record] = []
        if len(self._in_flight) < _MAX_IN_FLIGHT and self._joiner.fetching < _MAX_IN_FLIGHT:
            blocks = self._join_reader.poll(_BATCH, 0)
        for record in blocks:
            self._joiner.take(record)
        self._append(self._joiner.join(replica.ledger, self._runtime.now_ms()), replica)
        self._settle_misses(survey)
        return routed or bool(blocks) or bool(self._joiner.fetching)

    def settle(self, applied: list[Applied], *, may_send: bool) -> None:
        """Close the claims whose examples the replica has applied."""
        now, delays = self._runtime.now_ms(), []
        for one in applied:
            self._joiner.wake(one.hashed_id)
            claim = self._in_flight.pop(one.record.key, None)
            if claim is None:
                continue
            if one.outcome != "refused":
                self._metrics.count(catalogue.FEEDBACK, _COUNTED_AS.get(one.outcome, one.outcome))
                delays.append(max(0, now - claim.claim.routed_at) / 1000)
                claim.settle()
            elif may_send and claim.shard in self._joiner.shards.values():
                self._refuse(claim, one.reason)
        if delays:
            self._metrics.observe(catalogue.LABEL_LATENCY, delays)

    def join_again(self) -> None:
        """After a rebuild, which never shows an example that was compacted away or came during a freeze."""
        for claim in self._in_flight.values():
            claim.shard.look_again([claim])
        self._in_flight.clear()

    def flush(self, timeout: float) -> None:
        try:
            self._writer.flush(min(timeout, _FLUSH_SECONDS))
        except RetriableError:
            self._in_flight.clear()
            raise
        for shard in self._joiner.shards.values():
            for refusal in shard.take_passed_refusals():
                self._routing.refuse(*refusal)

    def marks(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {
            partition: OffsetAndMetadata(self._feedback_reader.position(partition), self._recipe)
            for partition in self._feedback
        } | {
            partition: shard.mark(self._join_reader.position(partition))
            for partition, shard in self._joiner.shards.items()
        }

    def positions(self) -> dict[TopicPartition, int]:
        return {partition: self._feedback_reader.position(partition) for partition in self._feedback} | {
            partition: self._join_reader.position(partition) for partition in self._joiner.shards
        }

    def close(self) -> None:
        self._clients.close()

    def _route_feedback(self) -> bool:
        if not self._feedback or self._joiner.waiting > _MAX_WAITING:
            return False
        if self._registry_retry is not None and not self._registry_retry.due():
            return False
        self._registry_retry = None
        feedback = self._feedback_reader.poll(_FEEDBACK_BATCH, 0)
        if feedback:
            try:
                self._routing.feedback(feedback)
            except RetriableError as fault:
                logger.warning("cannot decode feedback just now", extra={"reason": str(fault)})
                self._feedback_reader.seek(first_offsets(feedback))
                self._registry_retry = Timer(self._runtime, _RETRY_SECONDS)
        return bool(feedback)

    def _append(self, joined: list[Joined], replica: Replica) -> None:
        """Validated first, since whatever is appended reaches every worker and stays."""
        fresh = []
        for one in joined:
            if replica.edits.erased(replica.position, one.claim.hashed_id, one.example):
                self._refuse(one.claim, ERASED)
            elif replica.ledger.outranks(one.claim.hashed_id, one.example.stamp):
                self._metrics.count(catalogue.FEEDBACK, "duplicate")
                one.claim.settle()
            else:
                fresh.append(one)
        if not fresh:
            return
        lessons = [one for one in fresh if one.example.label is not None]
        reasons = replica.refusals([one.example for one in lessons])
        refused = {lessons[index].claim: reason for index, reason in reasons.items()}
        keys, values = [], []
        for claim, example in fresh:
            value = records.encode(example)
            if claim in refused:
                self._refuse(claim, refused[claim])
            elif len(value) > self._log.record_limit:
                self._refuse(
                    claim, "the example is too large for the training topic; raise its max.message.bytes"
                )
            else:
                keys.append(records.new_key(example))
                values.append(value)
                self._in_flight[keys[-1]] = claim
        self._writer.send(self._log.partition.topic, keys, values, partition=0)

    def _settle_misses(self, survey: ClusterOffsets) -> None:
        """A label is missed once its grace is over and all the input up to then is in the join log.

        A fence goes through the log behind those messages, so reading it back proves that they are indexed.
        """
        shards = self._joiner.shards
        for shard in shards.values():
            for claim in shard.take_missed():
                self._refuse(claim, _MISSED, "missed")
        if survey.began_ms <= self._fenced_at:
            return
        barrier = self._barrier or survey
        cutoff = barrier.began_ms - round(self._settings.join.grace * 1000)
        overdue = [partition.number for partition, shard in shards.items() if shard.waits_since(cutoff)]
        if overdue and not survey.classified_up_to(barrier):
            self._barrier = barrier
            return
        self._routing.router.fence(overdue, cutoff)
        self._barrier, self._fenced_at = None, survey.began_ms

    def _refuse(self, claim: PendingLabel, reason: str, outcome: str = "invalid") -> None:
        if self._settings.kafka.exactly_once:
            claim.shard.refusals[claim.offset].append((claim.claim, reason, outcome))
        else:
            self._routing.refuse(claim.claim, reason, outcome)
        claim.settle()

    def _readings(self) -> Iterator[Reading]:
        indexes = [shard.index for shard in list(self._joiner.shards.values())]
        entries = sum(index.entries for index in indexes)
        yield Reading(catalogue.JOIN_ENTRIES, entries)
        yield Reading(catalogue.LABELS_WAITING, self._joiner.waiting)
        if entries:
            yield Reading(
                catalogue.LABEL_COVERAGE, min(1, sum(index.labelled for index in indexes) / entries)
            )
            reach = [index.reach(self._runtime.now_ms()) for index in indexes]
            full = [age for age, index in zip(reach, indexes, strict=True) if index.full]
            yield Reading(catalogue.JOIN_HORIZON, min(full, default=max(reach)) / 1000)
