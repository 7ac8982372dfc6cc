"""Requests to a real cluster: the deadlines, retries and rules that do not depend on the client."""

import time
from abc import abstractmethod
from base64 import urlsafe_b64encode
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import wait
from typing import Literal, Protocol, TypeVar

from streamclf.background import in_background
from streamclf.errors import RetriableError, StreamclfError
from streamclf.runtime import Backoff
from streamclf.settings.kafka import KafkaSettings
from streamclf.transport.base import BaseTransport
from streamclf.transport.diagnosis import Diagnosis
from streamclf.transport.driver import CALL_TIMEOUT, wait_for_close
from streamclf.transport.faults import Code, MissingTopic, fault, missing_topic
from streamclf.transport.pool import ClientPool
from streamclf.transport.protocol import OffsetRange, Offsets, Topic, TopicPartition, partitions_of

T = TypeVar("T")
OffsetQuery = Literal["earliest", "latest"] | int

_POLL_SECONDS = 0.05
# A new topic may take this long to become known to every broker.
_PROPAGATION_SECONDS = 1.5
# Creating topics may take this many call timeouts.
_CREATION_TIMEOUTS = 4


def topic_id(uuid: bytes) -> str:
    """Spell a topic's id as Kafka's own tools do. A broker that has no ids sends zeros."""
    return urlsafe_b64encode(uuid).decode().rstrip("=") if any(uuid) else ""


class GroupOffsets(Protocol):
    """A client that reads one group's committed offsets."""

    def committed(self, partitions: list[TopicPartition]) -> Offsets:
        """Return the stored offsets, after any transaction that holds them has ended."""

    def close(self) -> None: ...


class RemoteTransport(BaseTransport):
    """A `Transport` to real brokers. Each request runs on a thread of its own, under a deadline."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self._bootstrap = settings.bootstrap
        self._diagnosis = Diagnosis()
        self._offset_clients: dict[str, ClientPool] = {}
        self._closed = False

    @abstractmethod
    def _topics(self, topics: list[str]) -> dict[str, Topic]:
        """Describe the topics that exist, without their configs."""

    @abstractmethod
    def _configs(self, topics: list[str]) -> dict[str, dict[str, str]]:
        """Return the config of each topic whose config may be read."""

    @abstractmethod
    def _create(self, topics: Mapping[str, Topic]) -> dict[str, tuple[int, str]]:
        """Return the error code and the broker's reason for each topic that was refused."""

    @abstractmethod
    def _broker_count(self) -> int: ...

    @abstractmethod
    def _offsets(self, partitions: list[TopicPartition], query: OffsetQuery) -> dict[TopicPartition, int]:
        """List an offset for each partition. It is negative where no record is as late as a timestamp."""

    @abstractmethod
    def _group_offsets(self, group: str) -> GroupOffsets: ...

    def _poll_client_errors(self) -> None:
        """Collect the errors of a client that reports them only when it is polled."""

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        def call() -> dict[str, Topic]:
            found = self._topics(list(topics))
            configs = self._configs(list(found)) if found else {}
            return {name: topic._replace(config=configs.get(name, {})) for name, topic in found.items()}

        return self._request(call)

    def create(self, topics: Mapping[str, Topic]) -> None:
        if not topics:
            return
        refused = self._request(lambda: self._create(topics), timeouts=_CREATION_TIMEOUTS)
        for name, (code, reason) in refused.items():
            # Without the right to create it, a topic that exists is refused like any other.
            if code != Code.TOPIC_ALREADY_EXISTS and not self._exists(name):
                error = fault(code, f"create topic {name}", f"error {code}")
                raise type(error)(f"{error} ({' '.join(reason.split())})") if reason else error
        self._request(lambda: self._expect_leaders(topics), timeouts=_CREATION_TIMEOUTS)

    def broker_count(self) -> int:
        return self._request(self._broker_count)

    def watermarks(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, OffsetRange]:
        starts, ends = self._offsets_of(partitions, "earliest", "latest")
        return {
            partition: OffsetRange(start, max(start, ends[partition])) for partition, start in starts.items()
        }

    def offsets_at(self, partitions: Collection[TopicPartition], timestamp: int) -> dict[TopicPartition, int]:
        # The ends come first, so that a record that arrives in between is not skipped.
        ends, found = self._offsets_of(partitions, "latest", max(timestamp, 0))
        return {
            partition: found[partition] if found[partition] >= 0 else ends[partition] for partition in ends
        }

    def _metadata(self, topics: Collection[str]) -> dict[str, Topic]:
        return self._request(lambda: self._topics(list(topics)))

    def _stored_offsets(self, group: str, partitions: Collection[TopicPartition]) -> Offsets:
        pool = self._offset_clients.setdefault(group, ClientPool(lambda: self._group_offsets(group)))

        def call() -> Offsets:
            with pool.borrow() as client:
                return dict(client.committed(list(partitions)))

        return self._request(call) if partitions else {}

    def close(self) -> None:
        self._closed = True
        wait_for_close(*(closing for pool in list(self._offset_clients.values()) for closing in pool.close()))

    def _exists(self, topic: str) -> bool:
        try:
            return topic in self.describe([topic])
        except RetriableError:
            raise
        except StreamclfError:
            return False

    def _expect_leaders(self, topics: Collection[str]) -> None:
        try:
            # Only a partition's leader answers this.
            self._offsets(partitions_of(self._all_topics(topics)), "latest")
        except MissingTopic:
            raise RetriableError("the new topics have no leaders yet") from None

    def _all_topics(self, names: Collection[str]) -> dict[str, Topic]:
        topics = self._topics(sorted(names))
        if missing := set(names) - topics.keys():
            raise missing_topic(min(missing))
        return topics

    def _offsets_of(
        self, partitions: Collection[TopicPartition], *specs: OffsetQuery
    ) -> list[dict[TopicPartition, int]]:
        def call() -> list[dict[TopicPartition, int]]:
            topics = self._all_topics({partition.topic for partition in partitions})
            for topic, number in partitions:
                if number >= topics[topic].partitions:
                    raise missing_topic(topic)
            return [self._offsets(list(partitions), query) for query in specs]

        return self._request(call) if partitions else [{} for _ in specs]

    def _request(self, call: Callable[[], T], timeouts: float = 1) -> T:
        """Retry until the deadline, but stop as soon as the client reports an error that no retry mends."""
        began, backoff = time.monotonic(), Backoff(first=_POLL_SECONDS, most=0.25)
        response = in_background(call)
        while True:
            last_error: StreamclfError | None = None
            if wait([response], _POLL_SECONDS).done:
                try:
                    return response.result()
                except RetriableError as error:
                    last_error = error
                except MissingTopic as error:
                    if time.monotonic() > began + _PROPAGATION_SECONDS:
                        raise
                    last_error = error
            self._poll_client_errors()
            explanation = self._diagnosis.explain(self._bootstrap, began)
            overdue = self._closed or time.monotonic() > began + timeouts * CALL_TIMEOUT
            if overdue or not isinstance(explanation, RetriableError):
                raise explanation from last_error
            if last_error:
                backoff.failed()
                time.sleep(backoff.remaining)
                response = in_background(call)
