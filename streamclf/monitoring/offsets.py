"""A look at the cluster every two seconds, off the loop. Readiness, lag and missed labels rest on it."""

import logging
from typing import NamedTuple

from streamclf.errors import RetriableError
from streamclf.runtime import Job, Runtime, Timer
from streamclf.settings import Settings
from streamclf.topics import TopicNames, partitions_of
from streamclf.transport.protocol import OffsetAndMetadata, OffsetRange, TopicPartition, Transport

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 2
_STALE_SECONDS = 15


class ClusterOffsets(NamedTuple):
    began_ms: int
    bounds: dict[TopicPartition, OffsetRange]
    inputs: list[TopicPartition]
    # Of the inputs, and read after the bounds.
    committed: dict[TopicPartition, OffsetAndMetadata]

    def classified_up_to(self, earlier: "ClusterOffsets") -> bool:
        """Whether the fleet has committed all the input that there was at the earlier survey."""
        return all(
            earlier.bounds[partition].end
            <= max(self.bounds[partition].start, self.committed.get(partition, OffsetAndMetadata(0)).offset)
            for partition in earlier.inputs
            if partition in self.bounds
        )


class OffsetMonitor:
    def __init__(self, settings: Settings, transport: Transport, runtime: Runtime) -> None:
        self._names = TopicNames.of(settings)
        self._group = settings.group
        self._transport = transport
        self._runtime = runtime
        self._timer = Timer(runtime, _PERIOD_SECONDS)
        self._job = Job[ClusterOffsets](runtime)
        self._fault: str | None = None
        self.latest = self._take(None)

    @property
    def fault(self) -> str | None:
        if self._runtime.now_ms() - self.latest.began_ms > _STALE_SECONDS * 1000:
            return self._fault or "the brokers do not answer"
        return self._fault

    def turn(self) -> None:
        if self._job.idle and self._timer.due():
            self._job.start(lambda: self._take(self.latest))
        if not (ended := self._job.take()):
            return
        try:
            self.latest = ended.result()
        except RetriableError as fault:
            if self._fault is None:
                logger.warning("the brokers do not answer", extra={"reason": str(fault)})
            self._fault = str(fault)
        else:
            if self._fault is not None:
                logger.info("the brokers answer again")
            self._fault = None

    def _take(self, earlier: ClusterOffsets | None) -> ClusterOffsets:
        began, names = self._runtime.now_ms(), self._names
        followed = (*names.inputs, names.feedback, names.join, names.training, names.clusters)
        topics = self._transport.describe(followed)
        if missing := [name for name in followed if name not in topics]:
            raise RetriableError(f"topic {missing[0]} does not exist")
        partitions = partitions_of(topics)
        inputs = [partition for partition in partitions if partition.topic in names.inputs]
        bounds = self._transport.watermarks(partitions)
        try:
            committed = self._transport.committed(self._group, inputs)
        except RetriableError:
            # An open transaction can hold them, even one that only this worker will end once it has joined.
            # Older offsets only delay a miss.
            committed = earlier.committed if earlier else {}
        return ClusterOffsets(began, bounds, inputs, committed)
