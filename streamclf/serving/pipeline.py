"""From a polled batch to its outputs.

The model's kernels release the GIL. So under load one batch is scored on a second thread while the loop
publishes the batch before it and decodes the one after.
"""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from streamclf.errors import RetriableError
from streamclf.formats.messages import MessageDecoder, Messages
from streamclf.monitoring.offsets import ClusterOffsets
from streamclf.runtime import Runtime
from streamclf.serving.input_check import StartupInputCheck
from streamclf.serving.publisher import PredictionPublisher
from streamclf.settings import Settings
from streamclf.training.replica import Answers, Replica
from streamclf.transport.protocol import Batch, Member, first_offsets

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# A batch is sized to take about this long, so that labels and heartbeats get their turn under any model.
_BATCH_SECONDS = 0.04
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 8192


class _Scoring(NamedTuple):
    batch: Batch
    messages: Messages
    answers: Future[Answers]


class ServingPipeline:
    def __init__(
        self,
        settings: Settings,
        member: Member,
        outputs: PredictionPublisher,
        first: ClusterOffsets,
        runtime: Runtime,
    ) -> None:
        self._decoder = MessageDecoder(settings)
        self.probation = StartupInputCheck(settings, first, self._decoder.fields_of)
        self._options = settings.output
        self._member = member
        self._outputs = outputs
        self._runtime = runtime
        self._scorer = ThreadPoolExecutor(1)
        self._scoring: _Scoring | None = None
        self._batch_size = _SMALLEST_BATCH
        self._seconds_to_score = 0.0  # one message

    @property
    def behind(self) -> bool:
        """Whether the last batch was large enough to be left with the second thread."""
        return self._scoring is not None

    def turn(self, replica: Replica, timeout: float) -> bool:
        """Says whether there was work."""
        batch = self._member.poll(self._batch_size, timeout)
        if self._member.assignment() is None:
            # Nothing was committed for it, so the partitions' next owner reads it again.
            self._scoring = None
        if not batch.values:
            self.finish()
            return False
        began = self._runtime.clock()
        try:
            self._advance(batch, replica)
        except RetriableError as fault:
            self._take_back(fault, batch)
            return False
        if self.behind:
            size = len(batch.values)
            fitting = _BATCH_SECONDS / max(
                (self._runtime.clock() - began) / size, self._seconds_to_score, 1e-9
            )
            self._batch_size = max(_SMALLEST_BATCH, min(int(fitting), _LARGEST_BATCH, 2 * size))
        return True

    def finish(self) -> None:
        """Send all that has been polled. It comes before every commit."""
        try:
            self._publish_scored()
        except RetriableError as fault:
            self._take_back(fault)

    def close(self) -> None:
        self._scorer.shutdown(wait=False)

    def _advance(self, batch: Batch, replica: Replica) -> None:
        messages = self._decoder.decode(batch)
        self.probation.check(batch, messages)
        if len(batch.values) > self._batch_size // 2:
            scoring = _Scoring(batch, messages, self._scorer.submit(self._score, replica, messages))
            self._publish_scored()
            self._scoring = scoring
        else:
            self._publish_scored()
            self._outputs.classified(batch, messages, self._score(replica, messages))

    def _score(self, replica: Replica, messages: Messages) -> Answers:
        began = time.thread_time()
        answers = replica.answer(messages.items, top_k=self._options.top_k, explain=self._options.explain)
        self._seconds_to_score = (time.thread_time() - began) / max(len(messages.items), _SMALLEST_BATCH)
        return answers

    def _publish_scored(self) -> None:
        if self._scoring is not None:
            batch, messages, answers = self._scoring
            self._outputs.classified(batch, messages, answers.result())
            self._scoring = None

    def _take_back(self, fault: RetriableError, *newer: Batch) -> None:
        """The registry is away, so whatever is not yet published is read again."""
        logger.warning("cannot decode or encode just now; trying again", extra={"reason": str(fault)})
        unread = [self._scoring.batch, *newer] if self._scoring else newer
        self._member.seek(
            first_offsets(batch.record(at) for batch in unread for at in range(len(batch.values)))
        )
        self._scoring = None
        self._runtime.sleep(_RETRY_SECONDS)
