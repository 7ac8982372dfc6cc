"""Ending the wait of labels whose message has not come."""

from streamclf.labels.join_log import JoinLogWriter
from streamclf.labels.pending import PendingLabel
from streamclf.monitoring.offsets import ClusterOffsets


class FenceWriter:
    """A label stops waiting once its grace is over and all the input up to then is in the join log.

    A fence goes through the log behind those messages, so reading it back proves that they are indexed.
    The loop's thread uses this class.
    """

    def __init__(self, join_log: JoinLogWriter, grace: float) -> None:
        self._join_log = join_log
        self._grace_ms = round(grace * 1000)
        # The input's offsets at a moment when labels were overdue, until the fleet has classified that far.
        self._target: ClusterOffsets | None = None

    def fence(self, waiting: list[PendingLabel], latest: ClusterOffsets) -> None:
        target = self._target or latest
        cutoff = target.began_ms - self._grace_ms
        overdue = {label.position[0].number for label in waiting if label.event.routed_at <= cutoff}
        self._target = target if overdue and not latest.classified_up_to(target) else None
        if self._target is None:
            self._join_log.fence(sorted(overdue), cutoff)
