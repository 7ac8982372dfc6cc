"""The worker's loop. One thread turns it; whatever could be slow runs in the background."""

import logging
import socket
from collections.abc import Iterator
from datetime import datetime

from streamclf.discovery.stage import Discovery
from streamclf.errors import RetriableError
from streamclf.labels.intake import FeedbackRepartitioner
from streamclf.labels.pipeline import Labels
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.monitoring.offsets import OffsetMonitor
from streamclf.runtime import Runtime, Timer
from streamclf.serving.pipeline import ServingPipeline
from streamclf.serving.publisher import PredictionPublisher
from streamclf.settings import Settings
from streamclf.times import epoch_ms
from streamclf.topics import TopicNames
from streamclf.training.erasure import Erasure
from streamclf.training.follower import Learning
from streamclf.training.log import TrainingLog
from streamclf.transport.protocol import Group, Rewound, TopicPartition, Transport, transactional_id

logger = logging.getLogger(__name__)

# Under exactly-once nobody sees an output before its commit, so commits come sooner.
_COMMIT_SECONDS = {"at-least-once": 1.0, "exactly-once": 0.2}
_COMMIT_TIMEOUT_SECONDS = 8
# Under a backlog, labels are taken and learned in fewer and larger steps. Each step searches the whole
# join index, and empties the model's cache of weights.
_LABEL_SECONDS_WHEN_BEHIND = 0.3


class Worker:
    """Made once the model has caught up, since a member of the group is given messages at once."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        log: TrainingLog,
        learning: Learning,
        metrics: Metrics,
        runtime: Runtime,
    ) -> None:
        names = TopicNames.of(settings)
        self.offset_monitor = OffsetMonitor(settings, transport, runtime)
        self.has_joined = False
        # When it last had a place in the group, or had no brokers to give it one.
        self.seated_at = runtime.clock()
        self._clock = runtime.clock
        self._names = names
        self._training = log.partition
        self._learning = learning
        self._metrics = metrics
        self._member = transport.member(_group(settings, names), self)
        routing = FeedbackRepartitioner(settings, self._member, log, metrics, runtime)
        outputs = PredictionPublisher(settings, self._member, routing, metrics, runtime)
        self._classification = ServingPipeline(
            settings, self._member, outputs, self.offset_monitor.latest, runtime
        )
        try:
            self._labels = Labels(settings, transport, log, routing, metrics, runtime, self.on_gap)
        except RetriableError:
            # A member that nobody polls would hold up every rebalance.
            self._member.close()
            raise
        self._discovery = Discovery(settings, transport, self._member, log, metrics, runtime)
        self._erasure = Erasure(settings, log, runtime)
        # At once, which stores the starting point of `input.start = latest`.
        self._commit_timer = Timer(runtime, _COMMIT_SECONDS[settings.kafka.delivery], due_at_once=True)
        self._label_timer = Timer(runtime, _LABEL_SECONDS_WHEN_BEHIND)
        # The assignment that the label stage has taken up, or None while it has to do so again.
        self._opened: frozenset[TopicPartition] | None = None
        self._positions: dict[TopicPartition, int] = {}
        metrics.gauges.append(self._readings)

    def turn(self, timeout: float) -> bool:
        """One round of every stage, waiting up to `timeout` for messages. Says whether there was work."""
        self.offset_monitor.turn()
        survey = self.offset_monitor.latest
        self._classification.probation.consider(survey)
        labels_due = self._label_timer.due() or not self._classification.behind
        if labels_due:
            self._learn()
        replica = self._learning.replica
        assert replica is not None
        classified = self._classification.turn(replica, timeout)
        seated = self._take_up_assignment()
        if seated or self.offset_monitor.fault:
            self.seated_at = self._clock()
        if not seated:
            return classified
        labelled = self._learning.following and self._labels.turn(replica, survey, take_new=labels_due)
        leading = TopicPartition(self._names.join, 0) in (self._opened or ())
        self._discovery.turn(replica, survey, leading=leading)
        if leading:
            self._erasure.turn(replica)
        if self._commit_timer.due():
            self.commit()
            # Counted from its end, or slow commits would leave no time for work.
            self._commit_timer.restart()
        return classified or labelled

    def commit(self, timeout: float = _COMMIT_TIMEOUT_SECONDS) -> bool:
        """docs/guarantees.md numbers the steps alike, and says what a crash after each one leaves."""
        if self._opened is None:
            return False
        self._classification.finish()
        try:
            # 1. The examples that were appended to the training log are acknowledged.
            self._labels.flush(timeout)
        except RetriableError as fault:
            self._member.rewind()
            self._note_rewind(fault)
            return False
        try:
            # 2. The predictions, join blocks, clusters and dead letters are acknowledged.
            # 3. The offsets are committed: of the input, of the feedback, and of the settled labels.
            read = self._classification.probation.allows_commit
            self._member.commit(self._labels.marks(), timeout, read=read)
        except Rewound as fault:
            self._note_rewind(fault)
            return False
        except RetriableError as fault:
            logger.warning("cannot commit just now", extra={"reason": str(fault)})
            return False
        self._positions = self._member.positions() | self._labels.positions()
        return True

    def settle(self) -> bool:
        """A turn that reads nothing new, for the drain. Says whether labels are still on their way."""
        self._learn()
        return self._learning.following and self._labels.in_flight > 0

    def close(self) -> None:
        self._discovery.close()
        self._classification.close()
        self._member.close()
        self._labels.close()

    def before_revoke(self) -> None:
        self.commit()
        self._opened = None

    def on_gap(self, partition: TopicPartition, lost: int) -> None:
        logger.error(
            "offsets aged out before they were read; going on from the earliest",
            extra={"topic": partition.topic, "partition": partition.number, "lost": lost},
        )
        self._metrics.count(catalogue.OFFSETS_LOST, partition.topic, lost)

    def _learn(self) -> None:
        before = self._learning.replica
        if applied := self._learning.turn():
            self._labels.settle(applied, may_send=self._opened is not None)
            self._erasure.notice(applied)
        if self._learning.replica is not before:
            self._labels.join_again()

    def _take_up_assignment(self) -> bool:
        assignment = self._member.assignment()
        if assignment is None:
            self._opened, self._positions = None, {}
        elif assignment != self._opened:
            self._opened = None
            try:
                self._labels.open(
                    sorted(partition for partition in assignment if partition.topic not in self._names.inputs)
                )
            except RetriableError as fault:
                logger.warning("cannot read the committed offsets just now", extra={"reason": str(fault)})
                return False
            self._opened, self.has_joined = assignment, True
            self._positions = self._member.positions() | self._labels.positions()
            logger.info("partitions taken up", extra={"partitions": len(assignment)})
        return self._opened is not None

    def _note_rewind(self, fault: RetriableError) -> None:
        logger.warning("reading again from the last commit", extra={"reason": str(fault)})
        self._metrics.count(catalogue.REWINDS)
        self._opened = None

    def _readings(self) -> Iterator[Reading]:
        bounds, replica = self.offset_monitor.latest.bounds, self._learning.replica
        for partition, position in self._positions.items():
            if partition in bounds:
                lag = max(0, bounds[partition].end - max(position, bounds[partition].start))
                yield Reading(catalogue.CONSUMER_LAG, lag, (partition.topic, str(partition.number)))
        if replica is not None:
            yield Reading(catalogue.LEARNING_LAG, max(0, bounds[self._training].end - replica.position))


def _group(settings: Settings, names: TopicNames) -> Group:
    start = settings.input.start
    instance = settings.fleet.instance or f"{socket.gethostname()}-{settings.metrics.port}"
    return Group(
        settings.group,
        read=names.inputs,
        held=(names.feedback, names.join),
        written=names.outputs,
        start=dict.fromkeys(names.inputs, epoch_ms(start) if isinstance(start, datetime) else start),
        transactional_id=transactional_id(settings.group, instance) if settings.kafka.exactly_once else None,
    )
