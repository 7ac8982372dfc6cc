"""Appending examples to the training log in the background, so that its trouble holds up no message."""

import logging

from streamclf.errors import StreamclfError
from streamclf.labels.pending import PendingLabel
from streamclf.runtime import Backoff, Job, Runtime
from streamclf.training import records
from streamclf.training.log import KeyValue, TrainingLog
from streamclf.transport.protocol import Writer

logger = logging.getLogger(__name__)

# Past these, labels stay in the join log until the earlier ones have been applied.
_MAX_LABELS, _MAX_BYTES = 10_000, 16 << 20
_FLUSH_SECONDS = 5


class Appender:
    """Holds the labels that are APPENDING. The loop's thread calls it, and one job at a time writes."""

    def __init__(self, log: TrainingLog, writer: Writer, runtime: Runtime) -> None:
        self._log = log
        self._writer = writer
        self._job = Job[None](runtime)
        self._backoff = Backoff(runtime.clock)
        # Each label by the key of its record, until that record is seen in the log.
        self._labels: dict[bytes | None, PendingLabel] = {}
        self._queue: list[KeyValue] = []
        self._queued_bytes = 0
        self._sending: list[bytes | None] = []

    @property
    def failing(self) -> bool:
        return self._backoff.failures > 0

    @property
    def room(self) -> int:
        """How many more bytes of examples it takes just now."""
        paused = len(self._labels) >= _MAX_LABELS or self._backoff.remaining
        return 0 if paused else max(0, _MAX_BYTES - self._queued_bytes)

    def add(self, label: PendingLabel, value: bytes) -> None:
        key = records.new_key(records.Example)
        self._labels[key] = label
        self._queue.append((key, value))
        self._queued_bytes += len(value)

    def send(self) -> None:
        """Start to write what is queued, unless the batch before it is still on its way."""
        if self._queue and self._job.idle:
            batch, self._queue, self._queued_bytes = self._queue, [], 0
            self._sending = [key for key, _ in batch]
            self._job.start(lambda: self._log.send(self._writer, batch, _FLUSH_SECONDS))

    def take_failed(self) -> list[PendingLabel]:
        """Return the labels of a batch that may not have arrived. A second copy in the log does no harm."""
        if (ended := self._job.take()) is None:
            return []
        try:
            ended.result()
        except StreamclfError as fault:
            logger.warning("cannot append to the training log; labels wait", extra={"reason": str(fault)})
            self._backoff.failed()
            return [self._labels.pop(key) for key in self._sending if key in self._labels]
        self._backoff.succeeded()
        return []

    def take(self, record_key: bytes | None) -> PendingLabel | None:
        """Return the label whose record this is, if it was sent from here."""
        return self._labels.pop(record_key, None)

    def take_all(self) -> list[PendingLabel]:
        labels = list(self._labels.values())
        self._labels, self._queue, self._queued_bytes = {}, [], 0
        return labels
