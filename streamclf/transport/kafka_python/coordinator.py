"""A transaction that writes nothing but its markers. No producer can make one, so these are its requests."""

from collections.abc import Callable
from typing import Any

from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
)

from streamclf.errors import RetriableError
from streamclf.transport.driver import CALL_TIMEOUT, attempts
from streamclf.transport.faults import fault
from streamclf.transport.kafka_python.connections import Connections
from streamclf.transport.protocol import TopicPartition

# Later versions leave it to a record to add a partition.
_VERSION = 3


class Coordinator:
    """The broker `node`, which coordinates the transactions of `transactional_id`."""

    def __init__(self, connections: Connections, transactional_id: str, node: int) -> None:
        self._connections = connections
        self._id = transactional_id
        self._node = node
        self._producer: dict[str, object] = {}

    def take_over(self, timeout_ms: int) -> None:
        """Fence the id's producer, and wait until its last transaction has ended."""
        answer = self._ask(
            InitProducerIdRequest(
                transactional_id=self._id,
                transaction_timeout_ms=timeout_ms,
                max_version=_VERSION,
            )
        )
        self.resume(answer.producer_id, answer.producer_epoch)

    def resume(self, producer_id: int, epoch: int) -> None:
        """Act as the id's current producer, which leaves its open transaction as it is."""
        self._producer = {"transactional_id": self._id, "producer_id": producer_id, "producer_epoch": epoch}

    def add_offsets(self, group: str) -> None:
        self._ask(AddOffsetsToTxnRequest(**self._producer, group_id=group, max_version=_VERSION))

    def add_partition(self, partition: TopicPartition) -> None:
        topic = AddPartitionsToTxnRequest.AddPartitionsToTxnTopic(
            name=partition.topic, partitions=[partition.number]
        )
        fields = {f"v3_and_below_{name}": value for name, value in self._producer.items()}
        self._ask(
            AddPartitionsToTxnRequest(**fields, v3_and_below_topics=[topic], max_version=_VERSION),
            lambda answer: (
                answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
            ),
        )

    def end(self, *, commit: bool) -> None:
        self._ask(EndTxnRequest(**self._producer, committed=commit, max_version=_VERSION))

    def _ask(self, request: Any, error_of: Callable[[Any], int] = lambda answer: answer.error_code) -> Any:
        for _ in attempts(CALL_TIMEOUT):
            if not (code := error_of(answer := self._connections.ask(self._node, request))):
                return answer
            # Mostly it is still writing the markers of the transaction before.
            error = fault(code, f"use transactional id {self._id}", f"error {code}")
            if not isinstance(error, RetriableError):
                break
        raise error
