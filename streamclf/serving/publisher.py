"""Everything that a worker publishes for a message, and the counting of it."""

from itertools import chain, compress
from typing import Any

import numpy as np

from streamclf.classifier import Predictions
from streamclf.classifier.predictions import best_confidences
from streamclf.formats.messages import Messages
from streamclf.formats.predictions import PredictionEncoder, traced
from streamclf.ids import Hashes, id_hashes, sampled
from streamclf.labels.blocks import Classified
from streamclf.labels.intake import FeedbackRepartitioner
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics
from streamclf.runtime import Runtime
from streamclf.settings import Settings
from streamclf.topics import TopicNames
from streamclf.training.replica import Answers
from streamclf.transport.protocol import Batch, Sender

_LATENCY_SAMPLES = 8


class PredictionPublisher:
    def __init__(
        self,
        settings: Settings,
        sender: Sender,
        routing: FeedbackRepartitioner,
        metrics: Metrics,
        runtime: Runtime,
    ) -> None:
        self._settings = settings
        self._sender = sender
        self._routing = routing
        self._topic = TopicNames.of(settings).predictions
        self._encoder = PredictionEncoder(settings, self._topic)
        self._metrics = metrics
        self._runtime = runtime

    def classified(self, batch: Batch, messages: Messages, answers: Answers) -> None:
        """Raises `RetriableError`, if at all, before it sends anything."""
        if messages.ids:
            self._publish(batch, messages, answers)
            self._count(batch, answers.predictions)
            self._routing.inline_labels(batch, messages)
        for index, reason in messages.bad:
            self._routing.dead_letters.send(batch.record(index), "message", reason)
        self._metrics.count(catalogue.MESSAGES, "dead_lettered", len(messages.bad))
        self._metrics.count(catalogue.MESSAGES, "skipped", messages.skipped)

    def _publish(self, batch: Batch, messages: Messages, answers: Answers) -> None:
        predictions, hashes = answers.predictions, id_hashes(messages.ids)
        audited = np.flatnonzero(sampled(hashes, self._settings.output.audit_share)).tolist()
        values = self._encoder.encode(
            messages.ids, predictions, model_version=answers.version, audit=audited, passed=messages.passed
        )
        # The join log goes first, so that it holds a message by the time that anyone can label it.
        flagged = [messages.ids[at] for at in audited]
        block = Classified(messages.ids, messages.items, predictions.labels, answers.offset, flagged)
        self._keep_for_labels(block, hashes, [*audited, *messages.labels])
        keys, headers = batch.keys, traced(batch.headers(), self._settings)
        if len(messages.rows) < len(keys):
            keys = [keys[row] for row in messages.rows]
            headers = headers and [headers[row] for row in messages.rows]
        self._sender.send(self._topic, keys, values, headers=headers)

    def _keep_for_labels(self, block: Classified, hashes: Hashes, always: list[int]) -> None:
        if self._settings.join.share < 1:
            kept = sampled(hashes, self._settings.join.share)
            kept[always] = True
            if not kept.any():
                return
            hashes = hashes[kept]
            block.ids = list(compress(block.ids, kept))
            block.items = list(compress(block.items, kept))
            block.published = list(compress(block.published, kept))
        self._routing.router.messages(block, hashes)

    def _count(self, batch: Batch, predictions: Predictions) -> None:
        metrics, reasons = self._metrics, list(filter(None, predictions.reasons))
        metrics.count(catalogue.MESSAGES, "classified", len(predictions) - len(reasons))
        metrics.count(catalogue.MESSAGES, "abstained", len(reasons))
        metrics.count_each(catalogue.ABSTENTIONS, reasons)
        labels: Any = filter(None, predictions.labels)
        multi_label = isinstance(predictions.confidences[0], list)
        metrics.count_each(catalogue.PREDICTIONS, chain.from_iterable(labels) if multi_label else labels)
        metrics.observe(catalogue.CONFIDENCE, best_confidences(predictions))
        size, now = len(batch.keys), self._runtime.now_ms()
        rows = range(0, size, -(-size // _LATENCY_SAMPLES))
        ages = [max(0, now - batch.record(row).timestamp) / 1000 for row in rows]
        metrics.observe(catalogue.LATENCY, ages, weight=len(predictions) / len(ages))
