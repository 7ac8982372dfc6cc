"""A worker's life: load the model, join the group, turn until told to stop, drain."""

import logging
import threading

from streamclf.errors import RetriableError
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics, Reading
from streamclf.runtime import Runtime
from streamclf.settings import Settings
from streamclf.training.follower import Learning
from streamclf.training.log import TrainingLog
from streamclf.transport.protocol import Transport
from streamclf.worker.loop import Worker

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.02
_RETRY_SECONDS = 1
# Above the longest that a commit or a rebalance may block.
_STUCK_SECONDS = 120
# Without a place in the group. A rebalance waits up to 300 s for a member that is stuck.
_UNREADY_UNSEATED_SECONDS, _UNHEALTHY_UNSEATED_SECONDS = 30, 400
_SETTLE_SECONDS = 1.5
_LAST_COMMIT_SECONDS = 3


class Service:
    def __init__(self, settings: Settings, transport: Transport, runtime: Runtime = Runtime()) -> None:  # noqa: B008
        self.metrics = Metrics()
        self.worker: Worker | None = None
        self.settings = settings
        self._transport = transport
        self._runtime = runtime
        self._log = TrainingLog(transport, settings, create=True)
        self.learning = Learning(settings, self._log, transport.reader(), self.metrics, runtime)
        self._turned_at = runtime.clock()
        self._draining = False
        self.metrics.gauges.append(lambda: [Reading(catalogue.READY, self.unready() is None)])

    def unhealthy(self) -> str | None:
        still = self._runtime.clock() - self._turned_at
        if still > _STUCK_SECONDS:
            return f"the loop has not turned for {still:.0f} s"
        if self.worker and self._runtime.clock() - self.worker.seated_at > _UNHEALTHY_UNSEATED_SECONDS:
            return "the brokers answer, but the worker cannot join its group"
        return None

    def unready(self) -> str | None:
        if self._draining:
            return "draining"
        if self.worker is None:
            return "loading the model"
        seated = (
            self.worker.has_joined
            and self._runtime.clock() - self.worker.seated_at < _UNREADY_UNSEATED_SECONDS
        )
        return self.worker.offset_monitor.fault or (None if seated else "joining the group")

    def turn(self, timeout: float) -> bool:
        """Says whether there was work."""
        self._turned_at = self._runtime.clock()
        if self.worker is not None:
            return self.worker.turn(timeout)
        self.learning.turn()
        if self.learning.replica is None:
            self._runtime.sleep(timeout)
            return False
        try:
            self.worker = Worker(
                self.settings, self._transport, self._log, self.learning, self.metrics, self._runtime
            )
        except RetriableError as fault:
            logger.warning("cannot join the group just now", extra={"reason": str(fault)})
            self._runtime.sleep(_RETRY_SECONDS)
        return False

    def run(self, stop: threading.Event) -> None:
        """After any exception, nothing more is committed."""
        try:
            busy = False
            while not stop.is_set():
                busy = self.turn(0 if busy else _IDLE_SECONDS)
            self.drain()
        finally:
            self.close()

    def drain(self) -> None:
        self._draining = True
        if self.worker is None:
            return
        until = self._runtime.clock() + _SETTLE_SECONDS
        while self.worker.settle() and self._runtime.clock() < until:
            self._runtime.sleep(_IDLE_SECONDS)
        logger.info("drained", extra={"committed": self.worker.commit(_LAST_COMMIT_SECONDS)})

    def close(self) -> None:
        if self.worker is not None:
            self.worker.close()
        self.learning.close()
