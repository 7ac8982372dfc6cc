"""A worker's life: load the model, join the group, step until told to stop, and drain."""

import logging
import threading
from collections.abc import Iterator

from streamclf.errors import RetriableError
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.runtime import Backoff, Runtime
from streamclf.settings import Settings
from streamclf.topics import routed_topics
from streamclf.training.follower import LogFollower
from streamclf.training.log import LogReplaced, TrainingLog
from streamclf.training.shared_settings import with_encoder_fingerprint
from streamclf.transport import client_name
from streamclf.transport.faults import MissingTopic
from streamclf.transport.protocol import Transport
from streamclf.worker.loop import Worker

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.02
# A step costs as much as hundreds of messages do, so under light traffic they gather for this long.
# kafka-python fetches only when it is polled, so with it a message can wait for two steps.
_LEAST_STEP_SECONDS = {"librdkafka": 0.01, "kafka-python": 0.002}
# This is above the longest that a commit or a rebalance may block.
_STUCK_SECONDS = 120
# These count the time without an assignment. A rebalance waits up to 300 s for a member that is stuck.
_UNREADY_UNASSIGNED_SECONDS, _UNHEALTHY_UNASSIGNED_SECONDS = 30, 400
_DRAIN_LABELS_SECONDS = 1.5
_LAST_COMMIT_SECONDS = 3


class Service:
    """Runs a `Worker` on the main thread. The HTTP server's threads call the probes and read the metrics."""

    def __init__(self, settings: Settings, transport: Transport, runtime: Runtime = Runtime()) -> None:  # noqa: B008
        self.metrics = Metrics(self._readings)
        self.worker: Worker | None = None
        self.settings = settings
        self._transport = transport
        self._runtime = runtime
        self._backoff = Backoff(runtime.clock)
        self._stepped_at = runtime.clock()
        self._draining = False
        routed_topics(transport, settings)
        self._open_log()

    def unhealthy(self) -> str | None:
        now, worker = self._runtime.clock(), self.worker
        if (still := now - self._stepped_at) > _STUCK_SECONDS:
            return f"the loop has not turned for {still:.0f} s"
        if worker and now - worker.assigned_at > _UNHEALTHY_UNASSIGNED_SECONDS:
            return "the brokers answer, but the worker cannot join its group"
        return None

    def unready(self) -> str | None:
        if self._draining:
            return "draining"
        if (worker := self.worker) is None:
            return "loading the model"
        assigned = (
            worker.has_joined and self._runtime.clock() - worker.assigned_at < _UNREADY_UNASSIGNED_SECONDS
        )
        return worker.fault or (None if assigned else "joining the group")

    def step(self, timeout: float) -> bool:
        """Take one step, which may wait up to `timeout`, and say whether more work is likely."""
        self._stepped_at = self._runtime.clock()
        if self.worker is not None and not self.worker.log_replaced:
            return self.worker.step(timeout)
        try:
            if not self._backoff.remaining:
                self._start()
        except (RetriableError, MissingTopic) as fault:
            logger.warning("cannot join the group just now", extra={"reason": str(fault)})
            self._log_is_stale |= isinstance(fault, LogReplaced)
            self._backoff.failed()
        self._runtime.sleep(timeout)
        return False

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set. After any exception, nothing more is committed."""
        try:
            busy, least = False, _LEAST_STEP_SECONDS[client_name(self.settings.kafka)]
            while not stop.is_set():
                busy = self.step(0 if busy else _IDLE_SECONDS)
                if (rest := self._stepped_at + least - self._runtime.clock()) > 0:
                    self._runtime.sleep(rest)
            self.drain()
        finally:
            self.close()

    def drain(self) -> None:
        self._draining = True
        if self.worker is None:
            return
        until = self._runtime.clock() + _DRAIN_LABELS_SECONDS
        while self.worker.drain_labels() and self._runtime.clock() < until:
            self._runtime.sleep(_IDLE_SECONDS)
        logger.info("drained", extra={"committed": self.worker.commit(_LAST_COMMIT_SECONDS)})

    def close(self) -> None:
        if self.worker is not None:
            self.worker.close()
        self.follower.close()

    def _start(self) -> None:
        """Work towards a running worker. One whose log has been replaced starts over."""
        if (old := self.worker) is not None:
            logger.warning("the training topic was deleted and made again; loading its log")
            old.commit()
            old.close()
            self.worker, self._log_is_stale = None, True
        if self._log_is_stale:
            follower = self.follower
            self._open_log()
            follower.close()
        self.follower.step()
        if self.follower.loaded:
            self.worker = Worker(
                self.settings, self._transport, self._log, self.follower, self.metrics, self._runtime
            )
            self._backoff.succeeded()

    def _open_log(self) -> None:
        log = TrainingLog(self._transport, self.settings, create=True)
        self.settings = with_encoder_fingerprint(self.settings, self._transport, log)
        self.follower = LogFollower(self.settings, log, self._transport.reader(), self.metrics, self._runtime)
        self._log, self._log_is_stale = log, False

    def _readings(self) -> Iterator[Reading]:
        yield Reading(catalogue.READY, self.unready() is None)
        yield from self.follower.readings()
        if (worker := self.worker) is not None:
            yield from worker.readings()
