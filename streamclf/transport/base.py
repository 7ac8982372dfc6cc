"""A `Transport` from a client's consumer, seat and producer."""

from abc import abstractmethod

from streamclf.background import Spawn, in_background
from streamclf.transport.driver import Consumer, Markers, OnLeave, Producer, Seat
from streamclf.transport.fetcher import SweepingFetcher
from streamclf.transport.member import GroupMember
from streamclf.transport.output import Output, PlainWriter
from streamclf.transport.protocol import (
    Fetcher,
    Group,
    Listener,
    Member,
    Reader,
    TopicPartition,
    Transport,
    Writer,
)
from streamclf.transport.reader import PartitionReader


class BaseTransport(Transport):
    def __init__(self, spawn: Spawn = in_background) -> None:
        self._spawn = spawn

    @abstractmethod
    def _consumer(self, *, random_access: bool) -> Consumer: ...

    @abstractmethod
    def _seat(self, group: Group, on_leave: OnLeave) -> Seat: ...

    @abstractmethod
    def _producer(self, group: Group | None) -> Producer: ...

    def _markers(self, group: Group) -> Markers:
        return Markers()

    def writer(self) -> Writer:
        return PlainWriter(lambda: self._producer(None), self._spawn)

    def reader(self) -> Reader:
        return PartitionReader(self, self._consumer(random_access=False), self._spawn)

    def fetcher(self) -> Fetcher:
        return SweepingFetcher(PartitionReader(self, self._consumer(random_access=True), self._spawn))

    def member(self, group: Group, listener: Listener) -> Member:
        self._require(*group.read, *group.held)
        markers = self._markers(group) if group.transactional_id else Markers()

        def open_producer() -> Producer:
            markers.restore()
            return self._producer(group)

        return GroupMember(
            self,
            group,
            listener,
            take_seat=lambda on_leave: self._seat(group, on_leave),
            reader=PartitionReader(self, self._consumer(random_access=False), self._spawn, listener.on_gap),
            output=Output(open_producer, self._spawn),
            markers=markers,
            spawn=self._spawn,
        )

    def _require(self, *topics: str) -> None:
        """Fail with the name of a topic that does not exist, where a client would wait for it in silence."""
        self.watermarks([TopicPartition(topic, 0) for topic in topics])
