"""A consumer group's coordinator: eager rebalances, round-robin assignment and generations."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import cycle

from streamclf.transport.driver import Term
from streamclf.transport.protocol import Offsets, TopicPartition


@dataclass(eq=False)
class Session:
    topics: Collection[str]
    # None from when the member asks to join until the rebalance ends.
    term: Term | None = None
    # When the session ends, once its member has stopped sending heartbeats.
    expires: float = float("inf")


class Coordinator:
    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.marks: Offsets = {}
        self.generation = 0
        self.rebalancing = False
        self._assigned_counts: Mapping[str, int] = {}

    def refresh(self, session: Session, partition_counts: Mapping[str, int]) -> None:
        """Start a rebalance if a topic of this member has gained or lost partitions."""
        if session.term and session in self.sessions:
            self.rebalancing |= any(
                partition_counts.get(t) != self._assigned_counts.get(t) for t in session.topics
            )

    def join(self, session: Session, partition_counts: Mapping[str, int]) -> None:
        """The rebalance ends when the last member has given up its partitions and joined."""
        if session not in self.sessions:
            self.sessions.append(session)
        session.term, self.rebalancing = None, True
        if not any(member.term for member in self.sessions):
            self._assign(partition_counts)

    def leave(self, session: Session) -> None:
        if session in self.sessions:
            self.sessions.remove(session)
            self.rebalancing = True

    def accepts(self, term: Term | None) -> bool:
        return term is not None and any(session.term is term for session in self.sessions)

    def _assign(self, partition_counts: Mapping[str, int]) -> None:
        shares: dict[Session, set[TopicPartition]] = {session: set() for session in self.sessions}
        turns = cycle(self.sessions)
        for topic in sorted({topic for session in self.sessions for topic in session.topics}):
            for number in range(partition_counts.get(topic, 0)):
                owner = next(session for session in turns if topic in session.topics)
                shares[owner].add(TopicPartition(topic, number))
        self.generation += 1
        self._assigned_counts = partition_counts
        self.rebalancing = False
        for session, share in shares.items():
            session.term = Term(frozenset(share), self.generation)
