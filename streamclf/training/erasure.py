"""The leader's part in making forgotten and pruned text leave the training log's files."""

import logging

from streamclf.errors import RetriableError
from streamclf.runtime import Job, Runtime, Timer
from streamclf.settings import Settings
from streamclf.topics import erasure_lag
from streamclf.training.log import TrainingLog
from streamclf.training.records import Tick
from streamclf.training.replica import ERASED, Applied, Replica

logger = logging.getLogger(__name__)


class Erasure:
    """Tombstones what a command that died, or a label that raced it, left behind, then rolls the segment."""

    def __init__(self, settings: Settings, log: TrainingLog, runtime: Runtime) -> None:
        self._log = log
        self._timer = Timer(runtime, erasure_lag(settings) / 2, due_at_once=True)
        self._job = Job[None](runtime)
        self._swept_after_edit: int | None = None

    def notice(self, applied: list[Applied]) -> None:
        if any(one.reason == ERASED for one in applied):
            self._swept_after_edit = None

    def turn(self, replica: Replica) -> None:
        if ended := self._job.take():
            try:
                ended.result()
            except RetriableError as fault:
                logger.warning("erasure is delayed", extra={"reason": str(fault)})
                self._swept_after_edit = None
        if self._job.idle and replica.edits.any_erasure and self._timer.due():
            sweep = self._swept_after_edit != replica.edits.last_offset
            self._swept_after_edit = replica.edits.last_offset
            self._job.start(lambda: self._run(sweep))

    def _run(self, sweep: bool) -> None:
        if sweep:
            self._log.erase()
        self._log.append([Tick()])
