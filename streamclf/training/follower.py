"""Following the training log. Replays and snapshots run in the background while the old model answers."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from streamclf.classifier import Classifier
from streamclf.errors import RetriableError
from streamclf.examples import Item
from streamclf.models import MODELS, TEXT
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.runtime import Backoff, Job, Runtime, Timer
from streamclf.settings import Settings
from streamclf.training.gauges import replica_readings
from streamclf.training.log import LogReplaced, TrainingLog
from streamclf.training.replay import catch_up, rebuild, with_any_class
from streamclf.training.replica import Replica
from streamclf.training.snapshots import Snapshots
from streamclf.training.state import Outcome, Verdict
from streamclf.transport.faults import MissingTopic
from streamclf.transport.protocol import Reader

logger = logging.getLogger(__name__)

_BATCH = 500
# While there is more to learn, one step takes this long, and then serving has its turn.
_STEP_SECONDS = 0.2
_WORTH_A_SNAPSHOT_AT_START = 1000


class Receipt(NamedTuple):
    """What became of a label that a worker appended to the training log."""

    record_key: bytes | None
    outcome: Outcome
    reason: str


class LogFollower:
    """The stage that applies the training log to this worker's replica. The loop's thread steps it."""

    def __init__(
        self, settings: Settings, log: TrainingLog, reader: Reader, metrics: Metrics, runtime: Runtime
    ) -> None:
        # It gets the receipts of each batch, and whether the replica has just been replaced.
        self.on_applied: Callable[[list[Receipt], bool], None] = lambda receipts, rebuilt: None
        # Whether the last step ran out of time with records still waiting.
        self.behind = False
        self._replica: Replica | None = None
        self._settings = settings
        self._log = log
        self._reader = reader
        self._metrics = metrics
        self._runtime = runtime
        self._snapshots = Snapshots(settings, log.manifest)
        self._replaying = Job[tuple[Replica, list[Receipt]]](runtime)
        self._saving = Job[None](runtime)
        self._backoff = Backoff(runtime.clock)
        self._snapshot_timer = Timer(runtime, settings.snapshot.period)
        self._saved_position = 0

    @property
    def loaded(self) -> bool:
        return self._replica is not None

    @property
    def replica(self) -> Replica:
        """The current replica, once it is loaded. A rebuild replaces it, so keep it for one step only."""
        assert self._replica is not None
        return self._replica

    @property
    def following(self) -> bool:
        """Whether a record that is appended now will be applied."""
        return self.loaded and not self.replica.state.stale and not self.replica.state.frozen

    def step(self) -> bool:
        if saved := self._saving.take():
            saved.result()
        if not self._saving.idle:
            return False
        if not self.loaded or self.replica.state.stale:
            self._replay()
            return False
        self.behind = self._follow()
        if self._snapshot_timer.due():
            self._save()
        return self.behind

    def close(self) -> None:
        self._reader.close()

    def readings(self) -> list[Reading]:
        if (replica := self._replica) is None:
            return []
        with replica.view.locked():
            return list(replica_readings(replica))

    def _follow(self) -> bool:
        """Apply new records for a while, and say whether more are waiting."""
        until = self._runtime.clock() + _STEP_SECONDS
        while not self.replica.state.stale and (batch := self._reader.poll(_BATCH, 0)):
            verdicts = self.replica.apply(batch)
            self.on_applied(_receipts(verdicts), False)
            if refused := [one.reason for one in verdicts if one.reason and one.example.origin != "labels"]:
                logger.warning(
                    "taught examples were not learned", extra={"count": len(refused), "reason": refused[0]}
                )
            if self._runtime.clock() > until:
                return True
        return False

    def _replay(self) -> None:
        if self._replaying.idle and not self._backoff.remaining:
            if self.loaded:
                self.replica.retire()
            self._replaying.start(self._rebuild if self.loaded else self._load)
        if (replayed := self._replaying.take()) is None:
            return
        try:
            self._replica, receipts = replayed.result()
        except (RetriableError, MissingTopic) as fault:
            logger.warning("cannot read the training log; trying again", extra={"reason": str(fault)})
            if isinstance(fault, LogReplaced) and not self.loaded:
                raise
            self._backoff.failed()
            return
        self._backoff.succeeded()
        replica = self._replica
        self._reader.seek({self._log.partition: replica.state.position})
        self._metrics.keep_series(catalogue.PREDICTIONS, replica.classifier.classes)
        logger.info(
            "model loaded", extra={"version": replica.version, "examples": replica.classifier.examples}
        )
        self.on_applied(receipts, True)
        self._saved_position = replica.restored_position
        if replica.state.position - self._saved_position >= _WORTH_A_SNAPSHOT_AT_START:
            self._save()

    def _load(self) -> tuple[Replica, list[Receipt]]:
        _warm_up(self._settings)
        return catch_up(self._log, self._settings), []

    def _rebuild(self) -> tuple[Replica, list[Receipt]]:
        """Also return the receipts of the labels that the old replica had not reached."""
        logger.info("rebuilding the model after an edit")
        self._snapshots.drop()
        old, receipts = self.replica.state, []

        def observe(verdicts: list[Verdict]) -> None:
            receipts.extend(_receipts([one for one in verdicts if one.record.offset >= old.position]))

        return rebuild(self._log, self._settings, observe), receipts

    def _save(self) -> None:
        """Learning pauses while the snapshot is written, which spares a copy of the model."""
        replica = self.replica
        if (
            self._settings.snapshot.period
            and replica.state.position != self._saved_position
            and self.following
        ):
            self._saved_position = replica.state.position
            self._saving.start(lambda: self._snapshots.save(replica))


def _receipts(verdicts: list[Verdict]) -> list[Receipt]:
    return [
        Receipt(one.record.key, one.outcome, one.reason) for one in verdicts if one.example.origin == "labels"
    ]


def _warm_up(settings: Settings) -> None:
    """Compile or load the model's kernels now, so that the first message or label does not stall the loop."""
    takes_text = TEXT in MODELS[settings.model.name].takes
    items: list[Item] = ["one", "two"] if takes_text else [{"x": 1.0}, {"x": 2.0}]
    classifier = Classifier.from_settings(with_any_class(settings).model, settings.training)
    classifier.learn(items, ["a", "b"], ids=[0, 1])
    classifier.predict(items, explain=settings.output.explain)
    classifier.retract([0])
