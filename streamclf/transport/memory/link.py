"""One process's connection to the in-memory cluster, and the faults that a simulation can give it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from streamclf.errors import RetriableError
from streamclf.transport.memory.cluster import Cluster
from streamclf.transport.memory.group import GroupCoordinator, Session

SESSION_TIMEOUT = 45.0

# These are the steps of a flush and of a commit, in order. Only a transaction has "offsets-sent".
Step = Literal["flush", "flushed", "commit", "offsets-sent", "committed"]


class Link:
    """One process's way to the cluster. A simulation sets its attributes to cause faults."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        # While set, this process alone reaches no broker.
        self.offline = False
        # While set, sends stay queued and unacknowledged until a flush.
        self.hold_sends = False
        # This is called at each step. It may raise `RetriableError`, or bring about any other fault.
        self.on_step: Callable[[Step], None] = lambda step: None
        self.sessions: list[tuple[GroupCoordinator, Session]] = []
        # This goes up when queued sends are lost, so that each producer can tell.
        self.losses = 0
        self._crashed = False

    def lose_sends(self) -> None:
        """Fail every send that is not yet acknowledged."""
        self.losses += 1

    def expire_sessions(self) -> None:
        """Drop this process's members from their groups. They find out at their next poll or commit."""
        with self.cluster.changed:
            for group, session in self.sessions:
                group.leave(session)

    def crash(self) -> None:
        """Cut this process off for good. Sessions and transactions run out by the clock."""
        self._crashed = True
        for _, session in self.sessions:
            self.stop_heartbeats(session)

    def stop_heartbeats(self, session: Session) -> None:
        session.expires = min(session.expires, self.cluster.clock() + SESSION_TIMEOUT)

    @property
    def up(self) -> bool:
        return not (self._crashed or self.offline or self.cluster.down)

    @contextmanager
    def reach(self) -> Iterator[Cluster]:
        with self.cluster.changed:
            if not self.up:
                raise RetriableError("cannot reach the in-memory brokers")
            self.cluster.expire()
            yield self.cluster
