"""What the worker's loop asks of a stage, and what every stage is given."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from streamclf.monitoring.metrics import Metrics
from streamclf.monitoring.offsets import OffsetMonitor
from streamclf.runtime import Runtime
from streamclf.settings import Settings
from streamclf.training.follower import LogFollower
from streamclf.training.log import TrainingLog
from streamclf.transport.protocol import Member, Transport


class Stage(Protocol):
    def step(self) -> bool:
        """Do a bounded amount of work on the loop's thread, and say whether more is likely to be ready.

        It does not wait for a broker. It handles `RetriableError` itself; other errors stop the worker.
        """


class StageContext(NamedTuple):
    """What the stages share. They read the follower's replica and the monitor's offsets, and step neither."""

    settings: Settings
    transport: Transport
    log: TrainingLog
    member: Member
    follower: LogFollower
    offsets: OffsetMonitor
    metrics: Metrics
    runtime: Runtime
    # One worker of the fleet, the owner of join partition 0, runs discovery and maintains the training log.
    is_leader: Callable[[], bool]
