"""A consumer group's coordinator: eager rebalances, round-robin assignment and generations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import cycle

from streamclf.transport.driver import Assignment
from streamclf.transport.protocol import Offsets, TopicPartition


@dataclass(eq=False)
class Session:
    topics: Collection[str]
    # This is None from when the member asks to join until the rebalance ends.
    assignment: Assignment | None = None
    # The session ends at this time, once its member has stopped sending heartbeats.
    expires: float = float("inf")


class GroupCoordinator:
    """One consumer group's members, generation and committed offsets."""

    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.offsets: Offsets = {}
        self.generation = 0
        self.rebalancing = False
        self._assigned_counts: Mapping[str, int] = {}

    def refresh(self, session: Session, partition_counts: Mapping[str, int]) -> None:
        """Start a rebalance if a topic of this member has gained or lost partitions."""
        if session.assignment and session in self.sessions:
            self.rebalancing |= any(
                partition_counts.get(t) != self._assigned_counts.get(t) for t in session.topics
            )

    def join(self, session: Session, partition_counts: Mapping[str, int]) -> None:
        """Join the rebalance, which ends when the last member has given up its partitions and joined."""
        if session not in self.sessions:
            self.sessions.append(session)
        session.assignment, self.rebalancing = None, True
        if not any(member.assignment for member in self.sessions):
            self._assign(partition_counts)

    def leave(self, session: Session) -> None:
        if session in self.sessions:
            self.sessions.remove(session)
            self.rebalancing = True

    def accepts(self, assignment: Assignment | None) -> bool:
        return assignment is not None and any(session.assignment is assignment for session in self.sessions)

    def _assign(self, partition_counts: Mapping[str, int]) -> None:
        assigned: dict[Session, set[TopicPartition]] = {session: set() for session in self.sessions}
        round_robin = cycle(self.sessions)
        for topic in sorted({topic for session in self.sessions for topic in session.topics}):
            for number in range(partition_counts.get(topic, 0)):
                owner = next(session for session in round_robin if topic in session.topics)
                assigned[owner].add(TopicPartition(topic, number))
        self.generation += 1
        self._assigned_counts = partition_counts
        self.rebalancing = False
        for session, partitions in assigned.items():
            session.assignment = Assignment(frozenset(partitions), self.generation)
