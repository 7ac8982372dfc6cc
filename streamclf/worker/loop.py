"""The worker's loop. One thread runs it, and whatever could be slow runs in the background.

messages ──> serving ──> predictions
                │  ^ model view
                v  │
feedback ──> join log ──> labels ──> training log ──> follower
                └──> discovery, and the teacher ──┘
"""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing

from streamclf.discovery.stage import Discovery
from streamclf.errors import RetriableError, StreamclfError
from streamclf.labels.feedback import FeedbackRepartitioner
from streamclf.labels.intake import LabelIntake
from streamclf.labels.pipeline import LabelPipeline
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.monitoring.offsets import OffsetMonitor
from streamclf.runtime import Runtime, Timer
from streamclf.serving.pipeline import ServingPipeline
from streamclf.serving.publisher import PredictionPublisher
from streamclf.settings import Settings
from streamclf.stage import Stage, StageContext
from streamclf.times import epoch_ms
from streamclf.topics import TopicNames, smallest_batch_limit
from streamclf.training.follower import LogFollower
from streamclf.training.log import TrainingLog
from streamclf.training.maintenance import LogMaintenance
from streamclf.transport.protocol import (
    Group,
    Offsets,
    Rewound,
    TopicPartition,
    Transport,
    Unacknowledged,
    transactional_id,
)
from streamclf.worker.candidate.stage import Candidate
from streamclf.worker.dead_letter_breaker import DeadLetterBreaker
from streamclf.worker.teacher.stage import Teacher

logger = logging.getLogger(__name__)

# Under exactly-once nobody sees an output before its commit, so commits come sooner.
_COMMIT_SECONDS = {"at-least-once": 1.0, "exactly-once": 0.2}
_COMMIT_TIMEOUT_SECONDS = 8
# Messages wait this long at most for a trial of the dead letters topic.
_TRIAL_SECONDS = 3
# Under a backlog, labels are taken in fewer and larger steps, since each searches the whole join index.
_LABEL_SECONDS_WHEN_BEHIND = 0.3
# They are learned in fewer still, unless they pile up, since each step empties the model's cache of weights.
_LEARNING_SECONDS_WHEN_BEHIND = 0.8


class Worker:
    """A member of the group, with its stages. It needs a loaded model, since messages come at once."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        log: TrainingLog,
        follower: LogFollower,
        metrics: Metrics,
        runtime: Runtime,
    ) -> None:
        self.has_joined = False
        # When it last had an assignment, or had no brokers to give it one.
        self.assigned_at = runtime.clock()
        self.on_gap = metrics.report_gap
        self._names = TopicNames.of(settings)
        self._log, self._follower, self._metrics, self._clock = log, follower, metrics, runtime.clock
        self._offsets = OffsetMonitor(settings, transport, runtime)
        # The assignment that the stages have taken up, or None while they have none.
        self._assignment: frozenset[TopicPartition] | None = None
        self._positions: dict[TopicPartition, int] = {}
        routed = (topic for name, topic in self._offsets.latest.topics.items() if name in self._names.routed)
        group = group_of(settings)._replace(batch_bytes=smallest_batch_limit(routed))
        # A failure closes the member too, since one that nobody polls would hold up every rebalance.
        with ExitStack() as resources:
            self._member = member = resources.enter_context(closing(transport.member(group, self)))
            context = StageContext(
                settings, transport, log, member, follower, self._offsets, metrics, runtime, self._is_leader
            )
            intake = LabelIntake(settings, member, log, metrics, runtime)
            publisher = PredictionPublisher(
                settings, member, intake, metrics, runtime, lambda: self._offsets.latest.topics
            )
            self._serving = ServingPipeline(context, publisher, resources)
            self._feedback = FeedbackRepartitioner(context, intake, resources)
            self._labels = LabelPipeline(context, intake, resources)
            self._discovery = resources.enter_context(closing(Discovery(context)))
            self._teacher = resources.enter_context(closing(Teacher(context)))
            self._candidate = resources.enter_context(
                closing(Candidate(context, lambda: self._serving.behind))
            )
            self._maintenance = LogMaintenance(settings, log, follower, self._is_leader, runtime)
            self._resources = resources.pop_all()
        self._breaker = DeadLetterBreaker(intake.dead_letters, transport, runtime)
        follower.on_applied = self._labels.take_receipts
        # The first commit comes at once, which stores the starting point of `input.start = latest`.
        self._commit_timer = Timer(runtime, _COMMIT_SECONDS[settings.kafka.delivery], due_at_once=True)
        self._label_timer = Timer(runtime, _LABEL_SECONDS_WHEN_BEHIND)
        self._learning_timer = Timer(runtime, _LEARNING_SECONDS_WHEN_BEHIND)

    @property
    def fault(self) -> str | None:
        """What keeps the worker from its work just now: the brokers, a missing topic or the registry."""
        return self._offsets.fault or self._serving.fault or self._feedback.fault

    @property
    def log_replaced(self) -> bool:
        """Whether the training topic has been made again, so that the model is no longer the log's."""
        topic = self._names.training
        found = self._offsets.latest.topics.get(topic)
        return found is not None and found.id != self._log.topics[topic].id

    def step(self, timeout: float) -> bool:
        """Wait up to `timeout` for messages, then step each stage once. Say whether more work is likely."""
        self._serving.poll(timeout)
        assigned = self._follow_assignment()
        routing = learning = True
        if self._serving.behind:
            routing = self._label_timer.due()
            is_pressed = self._follower.behind or not self._follower.following
            learning = routing and (self._learning_timer.due() or is_pressed)
        stages: list[tuple[Stage, bool]] = [
            (self._offsets, True),
            (self._serving, True),
            (self._feedback, assigned and routing),
            (self._labels, assigned),
            (self._follower, learning),
            (self._discovery, True),
            (self._teacher, True),
            (self._candidate, True),
            (self._maintenance, True),
        ]
        busy = [stage.step() for stage, due in stages if due]
        if assigned and self._commit_timer.due():
            if self.commit() and self._labels.has_dead_letters:
                self._breaker.try_topic(lambda: self.commit(_TRIAL_SECONDS))
            # The period is counted from the commit's end, or slow commits would leave no time for work.
            self._commit_timer.restart()
        return any(busy)

    def commit(self, timeout: float = _COMMIT_TIMEOUT_SECONDS) -> bool:
        """Commit each pipeline as far as its own rule allows. docs/guarantees.md numbers the steps alike."""
        if self._assignment is None:
            return False
        # 1. Each pipeline sends what it still holds, and says how far it has come. Input and feedback have
        #    come as far as they were read. The join log has come as far as its first label that is not done.
        commit_input = self._serving.prepare_commit()
        offsets = self._feedback.prepare_commit() | self._labels.prepare_commit()
        try:
            # 2. The predictions, forwarded copies, join blocks, clusters and dead letters are acknowledged.
            # 3. The offsets are committed.
            self._member.commit(offsets, timeout, read=commit_input)
        except StreamclfError as fault:
            self._recover(fault)
            return False
        self._breaker.committed()
        self._record_positions()
        return True

    def drain_labels(self) -> bool:
        """Apply what has reached the training log, and say whether labels are still on their way there."""
        self._follower.step()
        return self._labels.flush() and self._follower.following

    def close(self) -> None:
        self._resources.close()

    def before_revoke(self) -> None:
        self.commit()
        self._assignment = None

    def readings(self) -> Iterator[Reading]:
        watermarks = self._offsets.latest.watermarks
        for partition, position in self._positions.items():
            if partition in watermarks:
                start, end = watermarks[partition]
                labels = (partition.topic, str(partition.number))
                yield Reading(catalogue.CONSUMER_LAG, max(0, end - max(position, start)), labels)
        if training := watermarks.get(self._log.partition):
            yield Reading(
                catalogue.LEARNING_LAG, max(0, training.end - self._follower.replica.state.position)
            )
        yield from self._labels.readings()
        yield from self._discovery.readings()
        yield from self._teacher.readings()

    def _recover(self, fault: StreamclfError) -> None:
        """Go on after a failed commit, or raise its fault if nothing mends it."""
        retriable, rewound = isinstance(fault, RetriableError), isinstance(fault, Rewound)
        output_failed = rewound or isinstance(fault, Unacknowledged) or not retriable
        if (output_failed and self._breaker.trip(fault)) or rewound:
            self._member.rewind()
            logger.warning("reading again from the last commit", extra={"reason": str(fault)})
            self._metrics.count(catalogue.REWINDS)
            self._assignment = None
        elif retriable:
            logger.warning("cannot commit just now", extra={"reason": str(fault)})
        else:
            raise fault

    def _follow_assignment(self) -> bool:
        """Hand a new assignment to the stages, and say whether there is one."""
        assignment = self._member.assignment()
        if assignment is None:
            self._positions = {}
        elif assignment != self._assignment:
            starts, join = self._member.start_offsets(), self._names.join
            self._feedback.assign(_of_topic(starts, self._names.feedback))
            self._labels.assign(_of_topic(starts, join), self._member.topic_id(join))
            self._record_positions()
            self.has_joined = True
            logger.info("partitions taken up", extra={"partitions": len(assignment)})
        self._assignment = assignment
        if assignment is not None or self._offsets.fault:
            self.assigned_at = self._clock()
        return assignment is not None

    def _record_positions(self) -> None:
        """Keep them for the metrics, whose thread may not touch the clients."""
        self._positions = self._member.positions() | self._feedback.positions() | self._labels.positions()

    def _is_leader(self) -> bool:
        return TopicPartition(self._names.join, 0) in (self._assignment or ())


def group_of(settings: Settings) -> Group:
    """Return the consumer group that a worker with these settings joins."""
    names, start = TopicNames.of(settings), settings.input.start
    # Another fleet may share a named feedback topic. Its old labels include those that were since erased or
    # rolled back there, so such a topic starts where the input does.
    shared = () if names.feedback == f"{settings.fleet.name}.feedback" else (names.feedback,)
    instance = settings.fleet.instance or f"{socket.gethostname()}-{settings.metrics.port}"
    return Group(
        settings.group,
        read=names.inputs,
        held=(names.feedback, names.join),
        written=names.outputs,
        start=dict.fromkeys((*names.inputs, *shared), start if isinstance(start, str) else epoch_ms(start)),
        transactional_id=transactional_id(settings.group, instance) if settings.kafka.exactly_once else None,
    )


def _of_topic(offsets: Offsets, topic: str) -> Offsets:
    return {partition: offset for partition, offset in offsets.items() if partition.topic == topic}
