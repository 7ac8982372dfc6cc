"""From a polled batch to its outputs: decode, score, publish.

The model's kernels release the GIL. So under load one batch is scored on a second thread while the loop
publishes the batch before it and decodes the one after.
"""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from streamclf.errors import RetriableError
from streamclf.formats.messages import MessageDecoder, Messages
from streamclf.runtime import Backoff
from streamclf.serving.answers import score
from streamclf.serving.input_check import StartupInputCheck
from streamclf.serving.publisher import PredictionPublisher
from streamclf.stage import StageContext
from streamclf.training.view import ModelView, VersionedPredictions
from streamclf.transport.protocol import Batch, first_offsets

logger = logging.getLogger(__name__)

# A batch is sized to take about this long, so that labels and heartbeats get their turn under any model.
_BATCH_SECONDS = 0.04
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 8192
# An encoder keeps the cores busy only with many texts, so a batch may take this long to reach this size.
_SLOW_BATCH_SECONDS, _SLOW_BATCH = 0.2, 1024
# The group is not polled during a pause, so a pause is short.
_LONGEST_PAUSE_SECONDS = 2


class _Scoring(NamedTuple):
    batch: Batch
    messages: Messages
    predictions: Future[VersionedPredictions]


class ServingPipeline:
    """The stage that classifies messages. It runs on the loop's thread, but for `_score`."""

    def __init__(self, context: StageContext, publisher: PredictionPublisher, resources: ExitStack) -> None:
        # Why messages cannot be decoded or encoded just now.
        self.fault: str | None = None
        # Whether the last batch was large enough to be left with the second thread.
        self.behind = False
        self._context = context
        self._publisher = publisher
        self._decoder = MessageDecoder(context.settings)
        self._input_check = StartupInputCheck(context.settings, context.offsets, self._decoder.fields_of)
        self._backoff = Backoff(context.runtime.clock, most=_LONGEST_PAUSE_SECONDS)
        self._scorer = ThreadPoolExecutor(1)
        resources.callback(self._scorer.shutdown, wait=False)
        self._polled: Batch | None = None
        self._scoring: _Scoring | None = None
        self._batch_size = _SMALLEST_BATCH
        self._seconds_to_score_one = 0.0

    def poll(self, timeout: float) -> None:
        """Wait this long at most for messages. The group's rebalances happen inside this call."""
        member = self._context.member
        if self._backoff.remaining:
            self._context.runtime.sleep(timeout)
            return
        batch = member.poll(self._batch_size, timeout)
        self._polled = batch if batch.values else None
        if member.assignment() is None:
            # Nothing was committed for it, so the partitions' next owner reads it again.
            self._scoring = self.fault = None

    def step(self) -> bool:
        batch, self._polled, self.behind = self._polled, None, False
        began = self._context.runtime.clock()
        try:
            if batch is None:
                self._publish_scored()
                return False
            self._classify(batch)
        except RetriableError as fault:
            self._retry_later(fault, batch)
            return False
        if self.behind:
            size = len(batch.values)
            each = max((self._context.runtime.clock() - began) / size, self._seconds_to_score_one, 1e-9)
            fitting = int(max(_BATCH_SECONDS / each, min(_SLOW_BATCH_SECONDS / each, _SLOW_BATCH)))
            self._batch_size = max(_SMALLEST_BATCH, min(fitting, _LARGEST_BATCH, 2 * size))
        return True

    def prepare_commit(self) -> bool:
        """Send the outputs of all that has been polled, and say whether the input may be committed."""
        try:
            self._publish_scored()
        except RetriableError as fault:
            self._retry_later(fault, None)
        return self._input_check.allows_commit

    def _classify(self, batch: Batch) -> None:
        messages, view = self._decoder.decode(batch), self._context.follower.replica.view
        self._input_check.check(batch, messages)
        if len(batch.values) > self._batch_size // 2:
            scoring = _Scoring(batch, messages, self._scorer.submit(self._score, view, messages))
            self._publish_scored()
            self._scoring, self.behind = scoring, True
        else:
            self._publish_scored()
            self._publish(batch, messages, self._score(view, messages))

    def _score(self, view: ModelView, messages: Messages) -> VersionedPredictions:
        began = time.thread_time()
        predictions = score(view, messages, self._context.settings.output)
        self._seconds_to_score_one = (time.thread_time() - began) / max(len(messages.items), _SMALLEST_BATCH)
        return predictions

    def _publish_scored(self) -> None:
        if self._scoring is not None:
            batch, messages, predictions = self._scoring
            self._publish(batch, messages, predictions.result())
            self._scoring = None

    def _publish(self, batch: Batch, messages: Messages, predictions: VersionedPredictions) -> None:
        self._publisher.publish(batch, messages, predictions)
        self._backoff.succeeded()
        self.fault = None

    def _retry_later(self, fault: RetriableError, newer: Batch | None) -> None:
        """The registry is away, so whatever is not yet published will be read again."""
        logger.warning("cannot decode or encode just now; trying again", extra={"reason": str(fault)})
        unpublished = [batch for batch in (self._scoring and self._scoring.batch, newer) if batch is not None]
        records = (batch.record(index) for batch in unpublished for index in range(len(batch.values)))
        self._context.member.seek(first_offsets(records))
        self._scoring, self.fault = None, str(fault)
        self._backoff.failed()
