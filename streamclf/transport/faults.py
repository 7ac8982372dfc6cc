"""Kafka's error codes as one line each, the same from every client."""

from enum import IntEnum

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.protocol import ConfigRefused


class MissingTopic(StreamclfError):
    """Or a missing partition. A broker may also say so of one that was made a moment ago."""


class Code(IntEnum):
    """The codes of Kafka's protocol that no retry mends, and the one that a racing creator gets."""

    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    MESSAGE_TOO_LARGE = 10
    OFFSET_METADATA_TOO_LARGE = 12
    INVALID_TOPIC = 17
    RECORD_LIST_TOO_LARGE = 18
    INCONSISTENT_GROUP_PROTOCOL = 23
    INVALID_GROUP_ID = 24
    INVALID_SESSION_TIMEOUT = 26
    TOPIC_AUTHORIZATION_FAILED = 29
    GROUP_AUTHORIZATION_FAILED = 30
    CLUSTER_AUTHORIZATION_FAILED = 31
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_CONFIG = 40
    POLICY_VIOLATION = 44
    INVALID_TRANSACTION_TIMEOUT = 50
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    SASL_AUTHENTICATION_FAILED = 58
    GROUP_MAX_SIZE_REACHED = 81
    INVALID_RECORD = 87


LOGIN_REJECTED = "authentication failed: the broker rejected the user name, password or token"
# A refusal with this word ends one connection, and a new connection may well be let in.
REAUTHENTICATION = "re-authentication"
_INVALID = "the broker rejected a record (a compacted topic takes none without a key)"
_CAUSES: dict[int, str] = {
    Code.CORRUPT_MESSAGE: _INVALID,
    Code.UNKNOWN_TOPIC_OR_PARTITION: "the topic or partition does not exist",
    Code.MESSAGE_TOO_LARGE: "a record is larger than the topic's max.message.bytes",
    Code.OFFSET_METADATA_TOO_LARGE: "a commit's note is longer than the brokers' offset.metadata.max.bytes",
    Code.INVALID_TOPIC: "a topic's name may hold only letters, digits, '.', '_' and '-', up to 249 of them",
    Code.RECORD_LIST_TOO_LARGE: "a batch of records is larger than the topic's segment.bytes",
    Code.INCONSISTENT_GROUP_PROTOCOL: "another application uses the same consumer group",
    Code.INVALID_GROUP_ID: "the consumer group's name is not valid",
    Code.INVALID_SESSION_TIMEOUT: "kafka.session_timeout is outside the range that the brokers allow",
    Code.TOPIC_AUTHORIZATION_FAILED: "not authorized by the topic's ACLs",
    Code.GROUP_AUTHORIZATION_FAILED: "not authorized by the consumer group's ACLs",
    Code.CLUSTER_AUTHORIZATION_FAILED: "not authorized by the ACLs, which let this user write to no topic",
    Code.INVALID_TIMESTAMP: "this machine's clock is further off than the topic allows",
    Code.UNSUPPORTED_VERSION: "the brokers are too old for this request",
    Code.INVALID_PARTITIONS: "the brokers refuse that number of partitions",
    Code.INVALID_REPLICATION_FACTOR: "the brokers cannot hold that many replicas; lower topics.replication",
    Code.INVALID_CONFIG: "the brokers refuse the topic's config",
    Code.POLICY_VIOLATION: "the cluster's policy forbids it",
    Code.INVALID_TRANSACTION_TIMEOUT: "the transaction timeout is above the brokers' limit",
    Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "not authorized by the transactional id's ACLs",
    Code.SASL_AUTHENTICATION_FAILED: LOGIN_REJECTED,
    Code.GROUP_MAX_SIZE_REACHED: "the consumer group is full",
    Code.INVALID_RECORD: _INVALID,
}
_KINDS: dict[int, type[StreamclfError]] = {
    Code.UNKNOWN_TOPIC_OR_PARTITION: MissingTopic,
    Code.INVALID_CONFIG: ConfigRefused,
    Code.POLICY_VIOLATION: ConfigRefused,
}


def fault(code: int | None, doing: str, name: str = "") -> StreamclfError:
    """`doing` completes "cannot ...". A code that is not known to be final is worth a retry.

    A client's own text may quote a record or a credential, so only the error's `name` is passed on.
    """
    if code in _CAUSES:
        return _KINDS.get(code, StreamclfError)(f"cannot {doing}: {_CAUSES[code]}")
    return RetriableError(f"cannot {doing} just now ({name})")


def raise_if_final(error: StreamclfError) -> None:
    """Let a poll come back empty from a fault that may pass. A deleted topic may be made again."""
    if not isinstance(error, RetriableError | MissingTopic):
        raise error from None


def missing_topic(topic: str) -> StreamclfError:
    return fault(Code.UNKNOWN_TOPIC_OR_PARTITION, f"use topic {topic}")


def damaged_batch(topic: str, offset: int) -> StreamclfError:
    return StreamclfError(f"cannot read topic {topic}: the batch at offset {offset} is damaged")
