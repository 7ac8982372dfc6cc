"""The ways into the join log and the dead letters, and the sorting of labels between the two."""

from collections.abc import Sequence

from streamclf.formats.dead_letters import DeadLetters
from streamclf.formats.feedback import FeedbackDecoder
from streamclf.formats.messages import Messages
from streamclf.labels.blocks import LabelEvent
from streamclf.labels.join_log import JoinLogWriter, claim_of
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics
from streamclf.runtime import Runtime
from streamclf.settings import Settings
from streamclf.topics import TopicNames, record_limit
from streamclf.training.log import TrainingLog
from streamclf.training.records import Rank
from streamclf.transport.protocol import Batch, Record, Sender

_TOO_LARGE = "the label's record is too large for the join topic; raise its max.message.bytes"


class FeedbackRepartitioner:
    def __init__(
        self, settings: Settings, sender: Sender, log: TrainingLog, metrics: Metrics, runtime: Runtime
    ) -> None:
        names = TopicNames.of(settings)
        join, letters = log.topics[names.join], log.topics[names.dead_letters]
        self.router = JoinLogWriter(sender, names.join, log.manifest.join_partitions, record_limit(join))
        self.dead_letters = DeadLetters(sender, names.dead_letters, record_limit(letters))
        self._decoder = FeedbackDecoder(settings)
        self._metrics = metrics
        self._runtime = runtime

    def inline_labels(self, batch: Batch, messages: Messages) -> None:
        now, rows, ids, items = self._runtime.now_ms(), messages.rows, messages.ids, messages.items
        self._route(
            [
                claim_of(batch.record(rows[at]), Rank.INLINE, ids[at], label, items[at], now)
                for at, label in messages.labels.items()
            ]
        )
        for at, reason in messages.bad_labels:
            self.dead_letters.send(batch.record(at), "label", reason)
        self._metrics.count(catalogue.FEEDBACK, "invalid", len(messages.bad_labels))

    def feedback(self, records: Sequence[Record]) -> None:
        """Raises `RetriableError`, if at all, before it sends anything."""
        now = self._runtime.now_ms()
        good, bad = self._decoder.decode(records)
        self._route(
            [
                claim_of(records[at], Rank.FEEDBACK, one.id, one.label, one.item, now)
                for at, one in good.items()
            ]
        )
        for at, reason in bad.items():
            self.dead_letters.send(records[at], "feedback", reason)
        self._metrics.count(catalogue.FEEDBACK, "invalid", len(bad))

    def refuse(self, claim: LabelEvent, reason: str, outcome: str = "invalid") -> None:
        self.dead_letters.send(
            claim.source, "label" if claim.stamp.rank is Rank.INLINE else "feedback", reason
        )
        self._metrics.count(catalogue.FEEDBACK, outcome)

    def _route(self, claims: list[LabelEvent]) -> None:
        for claim in self.router.claims(claims) if claims else ():
            self.refuse(claim, _TOO_LARGE)
