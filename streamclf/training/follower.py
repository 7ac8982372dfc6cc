"""Following the training log. Replays and snapshots run in the background while the old model answers."""

import logging

from streamclf.classifier import Classifier
from streamclf.errors import RetriableError
from streamclf.examples import Item
from streamclf.models import MODELS, TEXT
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.runtime import Job, Runtime, Timer
from streamclf.settings import Settings
from streamclf.training.log import TrainingLog
from streamclf.training.readings import replica_readings
from streamclf.training.replay import catch_up, rebuild
from streamclf.training.replica import Applied, Replica
from streamclf.training.snapshots import Snapshots
from streamclf.transport.protocol import Reader

logger = logging.getLogger(__name__)

_BATCH = 500
# Of each turn, while there is more to learn. Classification gets the rest.
_SLICE_SECONDS = 0.2
_RETRY_SECONDS = 1
_WORTH_A_SNAPSHOT_AT_START = 1000


class Learning:
    def __init__(
        self, settings: Settings, log: TrainingLog, reader: Reader, metrics: Metrics, runtime: Runtime
    ) -> None:
        self.replica: Replica | None = None
        self._settings = settings
        self._log = log
        self._reader = reader
        self._metrics = metrics
        self._runtime = runtime
        self._snapshots = Snapshots(settings, log.manifest)
        self._replaying: Job[tuple[Replica, list[Applied]]] = Job(runtime)
        self._saving: Job[None] = Job(runtime)
        self._retry = Timer(runtime, _RETRY_SECONDS, due_at_once=True)
        self._snapshot_timer = Timer(runtime, settings.snapshot.period)
        self._saved_position = 0
        metrics.gauges.append(self._readings)

    @property
    def following(self) -> bool:
        """Whether a record that is appended now will be applied."""
        return self.replica is not None and not self.replica.stale and not self.replica.frozen

    def turn(self) -> list[Applied]:
        if saved := self._saving.take():
            saved.result()
        if not self._saving.idle:
            return []
        if self.replica is None or self.replica.stale:
            return self._replay()
        applied = self._follow(self.replica)
        if refused := [one for one in applied if one.outcome == "refused" and one.example.origin != "labels"]:
            logger.warning(
                "taught examples were not learned", extra={"count": len(refused), "reason": refused[0].reason}
            )
        if self._snapshot_timer.due():
            self._save(self.replica)
        return applied

    def close(self) -> None:
        self._reader.close()

    def _follow(self, replica: Replica) -> list[Applied]:
        applied: list[Applied] = []
        until = self._runtime.clock() + _SLICE_SECONDS
        while not replica.stale:
            batch = self._reader.poll(_BATCH, 0)
            if batch:
                applied += replica.apply(batch)
            if len(batch) < _BATCH or self._runtime.clock() > until:
                break
        return applied

    def _replay(self) -> list[Applied]:
        if self._replaying.idle and self._retry.due():
            self._replaying.start(self._build)
        if (replayed := self._replaying.take()) is None:
            return []
        try:
            replica, applied = replayed.result()
        except RetriableError as fault:
            logger.warning("cannot read the training log; trying again", extra={"reason": str(fault)})
            return []
        self.replica = replica
        self._reader.seek({self._log.partition: replica.position})
        self._metrics.keep_series(catalogue.PREDICTIONS, replica.classifier.classes)
        logger.info(
            "model loaded", extra={"version": replica.version, "examples": replica.classifier.examples}
        )
        self._saved_position = replica.restored_position
        if replica.position - self._saved_position >= _WORTH_A_SNAPSHOT_AT_START:
            self._save(replica)
        return applied

    def _build(self) -> tuple[Replica, list[Applied]]:
        """In the background. Also gives what the old replica had not reached, for the labels in flight."""
        unseen: list[Applied] = []
        if self.replica is None:
            _warm_up(self._settings)
            replica = catch_up(self._log, self._settings)
        else:
            logger.info("rebuilding the model after an edit")
            self._snapshots.drop()
            seen = self.replica.position
            replica = rebuild(
                self._log,
                self._settings,
                lambda applied: unseen.extend(one for one in applied if one.record.offset >= seen),
            )
        return replica, unseen

    def _save(self, replica: Replica) -> None:
        """Learning pauses meanwhile, which spares a copy of the model."""
        changed = replica.position != self._saved_position
        if self._settings.snapshot.period and changed and self.following:
            self._saved_position = replica.position
            self._saving.start(lambda: self._snapshots.save(replica))

    def _readings(self) -> list[Reading]:
        if (replica := self.replica) is None:
            return []
        with replica.lock:
            return list(replica_readings(replica))


def _warm_up(settings: Settings) -> None:
    """Compile or load the model's kernels now, so that the first message or label does not stall the loop."""
    takes_text = TEXT in MODELS[settings.model.name].takes
    items: list[Item] = ["one", "two"] if takes_text else [{"x": 1.0}, {"x": 2.0}]
    classifier = Classifier.from_settings(settings.model, settings.training)
    classifier.learn(items, ["a", "b"], ids=[0, 1])
    classifier.predict(items, explain=settings.output.explain)
    classifier.retract([0])
