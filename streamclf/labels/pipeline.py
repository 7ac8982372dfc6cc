"""Carrying labels from the join log to the training log.

A label holds its offset in the join log until this worker has seen it applied, found it a duplicate or
dead-lettered it. So whatever dies on the way, the next owner of the partition takes it up again.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing

from streamclf.labels.appender import Appender
from streamclf.labels.fences import FenceWriter
from streamclf.labels.fetching import BackgroundFetcher
from streamclf.labels.index import JoinIndex
from streamclf.labels.intake import LabelIntake
from streamclf.labels.joiner import Joiner
from streamclf.labels.matcher import Joined
from streamclf.labels.pending import APPENDING, DONE, NEW, REJECTED, WAITING, PendingLabel
from streamclf.labels.reader import JoinLogReader
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Reading
from streamclf.stage import StageContext
from streamclf.training.follower import Receipt
from streamclf.training.label_index import LabelOrder
from streamclf.training.records import Example
from streamclf.training.state import ERASED, TEXT_REPLACED
from streamclf.transport.protocol import OffsetAndMetadata, Offsets, TopicPartition

# Past this many labels in lookups and fetches, the join log is read no further.
_MAX_IN_PROGRESS = 10_000
# The loop waits for a fetch without resting for this long.
_SPIN_SECONDS = 0.5
# Labels whose fetches have made no progress for this long count as blocked.
_BLOCKED_SECONDS = 30
# Each commit sends at most this much of a partition's parked dead letters, so that it ends in time.
_PARKED_BYTES_A_COMMIT = 1 << 20
# A label whose example's text changes under it this many times is dead-lettered.
_MAX_JOINS = 3
_COUNTED_AS = {"confirmed": "duplicate", "outranked": "duplicate"}
_TOO_LARGE = "the example is too large for the training topic; raise its max.message.bytes"


class LabelPipeline:
    """The stage that reads, joins, checks and appends labels. The loop's thread steps it."""

    def __init__(self, context: StageContext, intake: LabelIntake, resources: ExitStack) -> None:
        settings, transport, log = context.settings, context.transport, context.log
        self._context = context
        self._intake = intake
        entries = -(-settings.join.max_entries // log.manifest.join_partitions)
        self._reader = resources.enter_context(
            closing(
                JoinLogReader(
                    transport,
                    lambda: JoinIndex(entries, round(settings.join.max_age * 1000)),
                    lambda: context.metrics.count(catalogue.FEEDBACK, "invalid"),
                    context.metrics.report_gap,
                )
            )
        )
        self._fetcher = resources.enter_context(
            closing(BackgroundFetcher(transport.fetcher(), context.runtime))
        )
        self._joiner = Joiner(context, self._reader, self._fetcher)
        self._appender = Appender(log, resources.enter_context(closing(transport.writer())), context.runtime)
        self._fences = FenceWriter(intake.join_log, settings.join.grace)
        self._topic_id: str | None = None
        self._offsets_seen = context.offsets.latest
        # When the labels in lookups and fetches last moved, or there were none.
        self._progressed_at = context.runtime.clock()

    def assign(self, starts: Offsets, topic_id: str | None) -> None:
        """Take up these partitions of the join topic that has this id, at their committed offsets."""
        self._reader.assign(starts, keep_indexes=topic_id == self._topic_id)
        self._topic_id = topic_id
        self._intake.dead_letters.join_partition = min((key.number for key in starts), default=0)
        self._joiner = Joiner(self._context, self._reader, self._fetcher)
        self._appender.take_all()

    def step(self) -> bool:
        pending, now = self._reader.pending, self._context.runtime.clock()
        self.flush()
        if not self._context.follower.following:
            return False
        blocks = self._reader.poll() if pending.in_progress < _MAX_IN_PROGRESS else []
        self._joiner.remember(blocks)
        before = pending.in_progress
        if joining := before > 0 and self._appender.room > 0:
            self._append(self._join())
            self._appender.send()
        if not joining or pending.in_progress != before:
            self._progressed_at = now
        if (latest := self._context.offsets.latest) is not self._offsets_seen:
            self._offsets_seen = latest
            self._reader.maintain(latest.began_ms)
            self._fences.fence(pending.in_state(WAITING), latest)
        return bool(blocks) or (joining and now - self._progressed_at < _SPIN_SECONDS)

    def flush(self) -> bool:
        """Keep the appends going, and say whether any label is still on its way to the training log."""
        for label in self._appender.take_failed():
            self._reader.pending.move(label, NEW)
        self._appender.send()
        return self._reader.pending.count(APPENDING) > 0

    def take_receipts(self, receipts: list[Receipt], rebuilt: bool) -> None:
        """Finish the labels whose examples the replica has applied."""
        metrics, now, delays = self._context.metrics, self._context.runtime.now_ms(), []
        for record_key, outcome, reason in receipts:
            if (label := self._appender.take(record_key)) is None:
                continue
            if reason == TEXT_REPLACED:
                self._join_again(label)
            elif outcome == "refused":
                self._reject(label, reason)
            else:
                self._finish(label, _COUNTED_AS.get(outcome, outcome))
                delays.append(max(0, now - label.event.routed_at) / 1000)
        if delays:
            metrics.observe(catalogue.LABEL_LATENCY, delays)
        # A rebuild never shows an example that was compacted away, or that came during a freeze.
        for label in self._appender.take_all() if rebuilt else ():
            self._reader.pending.move(label, NEW)

    @property
    def has_dead_letters(self) -> bool:
        """Whether any dead letters wait to be sent."""
        parked = any(partition.parked for partition in self._reader.partitions.values())
        return parked or self._reader.pending.count(REJECTED) > 0

    def prepare_commit(self) -> Offsets:
        """Return the offsets to commit, after sending the dead letters that they pass."""
        reader, letters = self._reader, self._intake.dead_letters
        rejected = reader.pending.in_state(REJECTED)
        if letters.parking:
            return reader.offsets_to_commit(self._first_unsent(rejected))
        for key, offset in reader.offsets_to_commit({}).items():
            for letter in reader.partitions[key].take_parked(
                self._send_before(offset), _PARKED_BYTES_A_COMMIT
            ):
                letters.deliver(letter)
        offsets = reader.offsets_to_commit(self._first_unsent([]))
        for label in rejected:
            partition, at = label.position
            if at < self._send_before(offsets[partition]):
                self._intake.reject(label.event, *label.rejection)
                reader.pending.move(label, DONE)
        return offsets

    def positions(self) -> dict[TopicPartition, int]:
        return self._reader.positions()

    def readings(self) -> Iterator[Reading]:
        yield from self._reader.readings(self._context.runtime.now_ms())
        unreadable = any(one.unreadable is not None for one in self._reader.partitions.values())
        pending, stalled = self._reader.pending, self._context.runtime.clock() - self._progressed_at
        refused = self._appender.failing and pending.in_progress + pending.count(APPENDING) > 0
        unfetched = pending.in_progress > 0 and stalled > _BLOCKED_SECONDS
        yield Reading(catalogue.LABELS_BLOCKED, refused or unfetched or unreadable)
        yield Reading(
            catalogue.DEAD_LETTERS_BLOCKED, self._intake.dead_letters.parking and self.has_dead_letters
        )

    def _first_unsent(self, rejected: list[PendingLabel]) -> dict[TopicPartition, int]:
        """Return each partition's first offset that holds a parked dead letter, or one of these labels."""
        parked = [(key, one.parked[0][0]) for key, one in self._reader.partitions.items() if one.parked]
        return dict(sorted([*parked, *(label.position for label in rejected)], reverse=True))

    def _send_before(self, to_commit: OffsetAndMetadata) -> float:
        """Under exactly-once, a dead letter that went ahead of its offset could be repeated."""
        return to_commit.offset if self._context.settings.kafka.exactly_once else math.inf

    def _join(self) -> list[tuple[PendingLabel, Example, bytes]]:
        """Return joined labels that are worth appending, each with its encoded example."""
        size, ready = 0, []
        for block in self._joiner.join(self._context.runtime.now_ms()):
            for joined in block:
                if (example := self._if_new(joined)) is not None:
                    ready.append((joined.label, example, self._context.log.encode(example)))
                    size += len(ready[-1][2])
            if size >= self._appender.room:
                break
        return ready

    def _if_new(self, joined: Joined) -> Example | None:
        """Return the example if it could change the log's state. Otherwise finish its label."""
        label, example, reason, outcome = joined
        state = self._context.follower.replica.state
        if label.hashed_id in state.edits.forgotten or (
            example and state.edits.erased(state.position, label.hashed_id, example)
        ):
            self._reject(label, ERASED)
        elif reason:
            self._reject(label, reason, outcome)
        # A label from the future is appended even so, since a repeat of it would be received later, and win.
        elif example is None or (
            state.labels.outranks(label.hashed_id, example) and not LabelOrder.of(example).ahead
        ):
            self._finish(label, "duplicate")
        elif state.labels.has_other_text(label.hashed_id, example):
            self._join_again(label)
        else:
            return example
        return None

    def _join_again(self, label: PendingLabel) -> None:
        """Have a label by id take its example's new text, so that it is not lost with the old one."""
        label.joins += 1
        if label.joins > _MAX_JOINS:
            self._reject(label, TEXT_REPLACED)
        else:
            self._reader.pending.move(label, NEW)

    def _append(self, ready: list[tuple[PendingLabel, Example, bytes]]) -> None:
        """Check the examples against the model first, since whatever is appended reaches every worker."""
        labelled = [(label, example) for label, example, _ in ready if example.label is not None]
        reasons = self._context.follower.replica.refusals([one for _, one in labelled]) if labelled else {}
        refused = {labelled[index][0]: reason for index, reason in reasons.items()}
        for label, _, value in ready:
            if label in refused or len(value) > self._context.log.record_limit:
                self._reject(label, refused.get(label, _TOO_LARGE))
            else:
                self._reader.pending.move(label, APPENDING)
                self._appender.add(label, value)

    def _finish(self, label: PendingLabel, outcome: str) -> None:
        self._context.metrics.count(catalogue.FEEDBACK, outcome)
        self._reader.pending.move(label, DONE)

    def _reject(self, label: PendingLabel, reason: str, outcome: str = "invalid") -> None:
        label.rejection = reason, outcome
        self._reader.pending.move(label, REJECTED)
