"""Kafka's error codes as one line each, the same from every client."""

from enum import IntEnum

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.protocol import ConfigRefused

LOGIN_REJECTED = "authentication failed: the broker rejected the user name, password or token"
# A refusal with this word ends one connection, and a new connection may well be let in.
REAUTHENTICATION = "re-authentication"
_INVALID = "the broker rejected a record (a compacted topic takes none without a key)"


class MissingTopic(StreamclfError):
    """A topic or partition does not exist. A broker may also say so of one that was made a moment ago."""


class Code(IntEnum):
    """The error codes of Kafka's protocol that no retry mends, each with its cause in plain words."""

    cause: str

    def __new__(cls, code: int, cause: str = "") -> "Code":
        member = int.__new__(cls, code)
        member._value_, member.cause = code, cause
        return member

    CORRUPT_MESSAGE = 2, _INVALID
    UNKNOWN_TOPIC_OR_PARTITION = 3, "the topic or partition does not exist"
    MESSAGE_TOO_LARGE = 10, "a record is larger than the topic's max.message.bytes"
    OFFSET_METADATA_TOO_LARGE = (
        12,
        "a commit's metadata is longer than the brokers' offset.metadata.max.bytes",
    )
    INVALID_TOPIC = 17, "a topic's name may hold only letters, digits, '.', '_' and '-', up to 249 of them"
    RECORD_LIST_TOO_LARGE = 18, "a batch of records is larger than the topic's segment.bytes"
    INCONSISTENT_GROUP_PROTOCOL = 23, "another application uses the same consumer group"
    INVALID_GROUP_ID = 24, "the consumer group's name is not valid"
    INVALID_SESSION_TIMEOUT = 26, "kafka.session_timeout is outside the range that the brokers allow"
    TOPIC_AUTHORIZATION_FAILED = 29, "not authorized by the topic's ACLs"
    GROUP_AUTHORIZATION_FAILED = 30, "not authorized by the consumer group's ACLs"
    CLUSTER_AUTHORIZATION_FAILED = 31, "not authorized by the ACLs, which let this user write to no topic"
    INVALID_TIMESTAMP = 32, "this machine's clock is further off than the topic allows"
    UNSUPPORTED_VERSION = 35, "the brokers are too old for this request"
    TOPIC_ALREADY_EXISTS = 36, "the topic exists already"
    INVALID_PARTITIONS = 37, "the brokers refuse that number of partitions"
    INVALID_REPLICATION_FACTOR = 38, "the brokers cannot hold that many replicas; lower topics.replication"
    INVALID_CONFIG = 40, "the brokers refuse the topic's config"
    POLICY_VIOLATION = 44, "the cluster's policy forbids it"
    INVALID_TRANSACTION_TIMEOUT = 50, "the transaction timeout is above the brokers' limit"
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53, "not authorized by the transactional id's ACLs"
    SASL_AUTHENTICATION_FAILED = 58, LOGIN_REJECTED
    GROUP_MAX_SIZE_REACHED = 81, "the consumer group is full"
    INVALID_RECORD = 87, _INVALID


_KINDS: dict[int, type[StreamclfError]] = {
    Code.UNKNOWN_TOPIC_OR_PARTITION: MissingTopic,
    Code.INVALID_CONFIG: ConfigRefused,
    Code.POLICY_VIOLATION: ConfigRefused,
}


def fault(code: int | None, doing: str, name: str = "") -> StreamclfError:
    """Return the error for a code, which is retriable unless it is listed. `doing` completes "cannot ...".

    A client's own text may quote a record or a credential, so only the error's `name` is passed on.
    """
    if code is not None and code in list(Code):
        return _KINDS.get(code, StreamclfError)(f"cannot {doing}: {Code(code).cause}")
    return RetriableError(f"cannot {doing} just now ({name})")


def raise_if_final(error: StreamclfError) -> None:
    """Let a poll come back empty from a fault that may pass. A deleted topic may be made again."""
    if not isinstance(error, RetriableError | MissingTopic):
        raise error from None


def missing_topic(topic: str) -> StreamclfError:
    return fault(Code.UNKNOWN_TOPIC_OR_PARTITION, f"use topic {topic}")


def damaged_batch(topic: str, offset: int) -> StreamclfError:
    return StreamclfError(f"cannot read topic {topic}: the batch at offset {offset} is damaged")
