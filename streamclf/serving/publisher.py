"""Everything that a worker publishes for a message, and the counting of it."""

from collections.abc import Callable, Mapping

from streamclf.classifier import Predictions
from streamclf.examples import names_of
from streamclf.formats.messages import Messages
from streamclf.formats.predictions import PredictionEncoder, forwarded_headers
from streamclf.ids import Hashes, sampled
from streamclf.labels.blocks import ClassifiedMessages
from streamclf.labels.intake import LabelIntake
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics
from streamclf.runtime import Runtime
from streamclf.serving.answers import answer
from streamclf.serving.confidences import count_confidences
from streamclf.serving.forwarder import Forwarder
from streamclf.settings import Settings
from streamclf.topics import TopicNames
from streamclf.training.view import VersionedPredictions
from streamclf.transport.protocol import Batch, Sender, Topic

_LATENCY_SAMPLES = 8


class PredictionPublisher:
    """Sends with the group member's producer, so it belongs to the thread that commits."""

    def __init__(
        self,
        settings: Settings,
        sender: Sender,
        intake: LabelIntake,
        metrics: Metrics,
        runtime: Runtime,
        topics: Callable[[], Mapping[str, Topic]],
    ) -> None:
        """`topics` returns the routed topics that are known to exist, without waiting for a broker."""
        self.forwarder = Forwarder(settings.routing, topics, sender, intake.dead_letters, metrics)
        self._settings = settings
        self._sender = sender
        self._intake = intake
        self._topic = TopicNames.of(settings).predictions
        self._encoder = PredictionEncoder(settings, self._topic)
        self._metrics = metrics
        self._runtime = runtime
        for rule in settings.routing.rules:
            metrics.count(catalogue.RULE_ANSWERS, rule.name, 0)

    def publish(self, batch: Batch, messages: Messages, scored: VersionedPredictions) -> None:
        """Send all that comes of a batch. It raises `RetriableError`, if at all, before it sends anything."""
        if messages.ids:
            self._send(batch, messages, scored)
            self._count(batch, scored.predictions)
            count_confidences(self._metrics, scored)
            self._metrics.count(catalogue.ENCODED_TEXTS, "second_opinion", scored.encoded)
        for index, reason in messages.bad:
            self._intake.dead_letters.send(batch.record(index), "message", reason)
        self._metrics.count(catalogue.MESSAGES, "dead_lettered", len(messages.bad))
        self._metrics.count(catalogue.MESSAGES, "skipped", messages.skipped)

    def _send(self, batch: Batch, messages: Messages, scored: VersionedPredictions) -> None:
        values, block, hashes, audited = answer(messages, scored, self._encoder, self._settings.output)
        forward = self.forwarder.forwarding(batch, messages.rows, scored)
        published = block.predictions(messages.labels)
        # The join log goes first, so that it holds a message by the time that anyone can label it.
        self._keep_for_labels(block, hashes, [*audited, *messages.labels])
        keys, headers = batch.keys, forwarded_headers(batch.headers(), self._settings)
        if len(messages.rows) < len(keys):
            keys = [keys[row] for row in messages.rows]
            headers = headers and [headers[row] for row in messages.rows]
        self._sender.send(self._topic, keys, values, headers=headers)
        forward()
        self._intake.inline_labels(batch, messages, published)

    def _keep_for_labels(self, block: ClassifiedMessages, hashes: Hashes, always: list[int]) -> None:
        if self._settings.join.share < 1:
            kept = sampled(hashes, self._settings.join.share)
            kept[always] = True
            if not kept.any():
                return
            hashes = hashes[kept]
            block.keep(kept)
        self._intake.join_log.messages(block, hashes)

    def _count(self, batch: Batch, predictions: Predictions) -> None:
        metrics, verdicts = self._metrics, predictions.verdicts
        reasons = dict(verdicts.reasons.counts())
        metrics.count(catalogue.MESSAGES, "classified", reasons.get(None, 0))
        metrics.count(catalogue.MESSAGES, "abstained", len(predictions) - reasons.get(None, 0))
        metrics.count_each(catalogue.ABSTENTIONS, reasons.items())
        labels = ((name, amount) for label, amount in verdicts.labels.counts() for name in names_of(label))
        metrics.count_each(catalogue.PREDICTIONS, labels)
        size, now = len(batch.keys), self._runtime.now_ms()
        rows = range(0, size, -(-size // _LATENCY_SAMPLES))
        ages = [max(0, now - batch.record(row).timestamp) / 1000 for row in rows]
        metrics.observe(catalogue.LATENCY, ages, weight=len(predictions) / len(ages))
