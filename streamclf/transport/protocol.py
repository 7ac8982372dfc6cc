"""What streamclf needs from Kafka. Every adapter passes the one contract suite.

All reads are `read_committed`. Times are seconds, and timestamps are epoch milliseconds. A call that waits
on a broker raises `RetriableError` within a bounded time. A fault that no retry mends (credentials, ACLs, a
record that the broker rejects) raises `StreamclfError` with the cause in one line.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from streamclf.errors import RetriableError, StreamclfError

Headers = list[tuple[str, bytes | None]]


class Rewound(RetriableError):
    """Output since the last commit may be lost, so its input will be read again."""


class Unacknowledged(RetriableError):
    """Output since the last commit is late, and may still arrive."""


class ConfigRefused(StreamclfError):
    """The brokers, or their policy, will not create a topic as it was asked for."""


class TopicPartition(NamedTuple):
    topic: str
    number: int


class Record(NamedTuple):
    partition: TopicPartition
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class OffsetRange(NamedTuple):
    """A partition's first offset, and the one after its last. An open transaction holds `end` back."""

    start: int
    end: int


class OffsetAndMetadata(NamedTuple):
    """A committed offset, with a short text that the group stores beside it."""

    offset: int
    metadata: str = ""


Offsets = dict[TopicPartition, OffsetAndMetadata]
# A number is a timestamp.
StartRule = Literal["earliest", "latest"] | int
# It is told how many offsets of a partition aged out before they were read.
OnGap = Callable[[TopicPartition, int], None]


class Topic(NamedTuple):
    """A topic as the brokers describe it, or as it is to be created."""

    partitions: int
    config: Mapping[str, str]
    # A topic that is deleted and made again gets a new id. It is empty where the brokers have none.
    id: str = ""
    # This is the fewest replicas that a partition has. In `create`, 0 asks for the cluster's default.
    replication: int = 0


class Group(NamedTuple):
    """A consumer group. Each topic's partitions are spread evenly over its members."""

    name: str
    read: Sequence[str]
    # These are assigned and committed like the rest, but never fetched. Their owner uses a `Reader`.
    held: Sequence[str]
    # This says where each topic begins if it has no committed offsets. The default is "earliest".
    start: Mapping[str, StartRule] = {}
    # With one, a member's sends and its commit are one transaction. `transactional_id` below makes it.
    transactional_id: str | None = None
    # The member's sends go to these topics.
    written: Sequence[str] = ()
    # A written topic takes no batch of records larger than this, so the producer must make none.
    batch_bytes: int | None = None

    @property
    def topics(self) -> list[str]:
        return sorted({*self.read, *self.held})


def transactional_id(group: str, instance: str) -> str:
    """Name a worker's transactions. No fleet's name holds a slash, so its ids never begin like another's."""
    return f"{group}/{instance}"


def partitions_of(topics: Mapping[str, Topic]) -> list[TopicPartition]:
    return [TopicPartition(name, number) for name in topics for number in range(topics[name].partitions)]


def first_offsets(records: Iterable[Record]) -> dict[TopicPartition, int]:
    """Return where to seek in each partition, to read these records again."""
    offsets: dict[TopicPartition, int] = {}
    for record in records:
        offsets.setdefault(record.partition, record.offset)
    return offsets


class Batch(Protocol):
    """Records as columns, so that the hot path builds no object per record."""

    keys: list[bytes | None]
    values: list[bytes | None]

    def topics(self) -> list[str]: ...

    def headers(self) -> list[Headers | None]: ...

    def record(self, index: int) -> Record: ...


class Sender(Protocol):
    """What a `Writer` and a `Member` share: sending records."""

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        *,
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
    ) -> None:
        """Queue records in order, placed by murmur2 of the key. Blocks only while the queue is full.

        A failed delivery is raised by the next flush or commit, never here.
        """


class Writer(Sender, Protocol):
    """Appends outside any transaction."""

    def flush(self, timeout: float) -> None:
        """Return once all that was sent is acknowledged. After `RetriableError`, send it again."""

    def close(self) -> None: ...


class Reader(Protocol):
    """Follows chosen partitions outside any group. An offset that has aged out becomes the earliest."""

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Read these partitions from these offsets. Others that are being read go on."""

    def drop(self, partitions: Collection[TopicPartition]) -> None: ...

    def poll(self, limit: int, timeout: float) -> list[Record]:
        """Return as soon as there is a record. While brokers are down or a topic is absent, return none.

        A poll is bounded in bytes too, so fewer records than `limit` does not mean that none are left.
        """

    def position(self, partition: TopicPartition) -> int:
        """Return the next offset, past transaction markers and compaction gaps. Never blocks."""

    def close(self) -> None: ...


# Records by their partition and offset, with None for one that has left its log.
Fetched = dict[tuple[TopicPartition, int], Record | None]


class Fetcher(Protocol):
    """Reads single records at random, from many partitions at once."""

    def fetch(
        self, wanted: Mapping[TopicPartition, Collection[int]], timeout: float, most_bytes: float = ...
    ) -> Fetched:
        """Return the records that arrive in time. Ask again for the rest.

        Requests in flight carry over to the next call, so a short timeout still makes progress.
        It also returns early once the records take `most_bytes`.
        """

    def close(self) -> None: ...


class Listener(Protocol):
    """A member's callbacks. They run inside `Member.poll`, on the polling thread."""

    def before_revoke(self) -> None:
        """Commit before an orderly rebalance takes the partitions away, so that scaling repeats nothing."""

    def on_gap(self, partition: TopicPartition, lost: int) -> None:
        """Report that `lost` offsets aged out unread. Reading goes on from the earliest."""


class Member(Sender, Protocol):
    """A group's consumer, with a producer that is flushed before each commit. One thread uses it."""

    def poll(self, limit: int, timeout: float) -> Batch:
        """Return as soon as there is a record. The batch is empty during an outage or a rebalance."""

    def assignment(self) -> frozenset[TopicPartition] | None:
        """Return the read and held partitions, or None while there is no assignment. Never blocks.

        It is None after at least one poll of each rebalance, and from a rewind until any commit in doubt
        has ended. So whenever there is an assignment, its committed offsets are final. The member also
        rewinds when one of its topics is deleted or made again. A deleted topic's partitions are left out.
        """

    def start_offsets(self) -> Offsets:
        """Return where this assignment begins in each read and held partition. Never blocks.

        That is the committed offset with the caller's metadata, or else where the topic's start rule says.
        A topic that was made again starts at its earliest offset. So does an offset that has aged out,
        which `on_gap` is told once.
        """

    def topic_id(self, topic: str) -> str | None:
        """Return the id of a topic that this assignment has partitions of. Never blocks."""

    def positions(self) -> dict[TopicPartition, int]:
        """Return the next offset of each read partition, past transaction markers. Never blocks."""

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Take back what the last poll returned from these offsets on, to read it again."""

    def commit(
        self, held: Mapping[TopicPartition, OffsetAndMetadata], timeout: float, *, read: bool = True
    ) -> None:
        """Wait until every send is acknowledged, then commit `held` and, if `read`, `positions()`.

        Offsets of partitions that the member does not own are dropped. With nothing new, a commit is free.

        `Rewound`: the member has rewound, and the caller must read its held partitions again from their
        start offsets. Any other `RetriableError`: the output is safe, and a later commit will cover it.
        """

    def rewind(self) -> None:
        """Abort the open transaction, if any, and read again from the committed offsets."""

    def close(self) -> None:
        """Leave the group. Commits nothing."""


class Transport(Protocol):
    """A cluster. Any thread may call it; each client that it opens belongs to one thread at a time."""

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Ask a broker for the topics that exist, with their full config where it may be read."""

    def create(self, topics: Mapping[str, Topic]) -> None:
        """Create the topics, and wait for their leaders. Safe to race. An error gives the broker's reason."""

    def broker_count(self) -> int:
        """Return how many brokers are up."""

    def watermarks(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, OffsetRange]: ...

    def offsets_at(self, partitions: Collection[TopicPartition], timestamp: int) -> dict[TopicPartition, int]:
        """Return each partition's first offset at or after the timestamp, or else its end."""

    def committed(self, group: str, partitions: Collection[TopicPartition]) -> Offsets:
        """Leave out partitions with no committed offset, and commits about an earlier topic of that name."""

    def start_offsets(self, group: Group, partitions: Collection[TopicPartition]) -> Offsets:
        """Return where a member of `group` would begin in these partitions, as `Member.start_offsets`."""

    def writer(self) -> Writer: ...

    def reader(self, on_gap: OnGap | None = None, *, precompressed: bool = False) -> Reader:
        """Values that are `precompressed` cannot shrink much further, so they may come in larger fetches."""

    def fetcher(self) -> Fetcher: ...

    def member(self, group: Group, listener: Listener) -> Member: ...

    def close(self) -> None: ...
