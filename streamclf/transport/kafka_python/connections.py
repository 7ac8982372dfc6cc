"""kafka-python's protocol layer, for the few requests that none of its clients makes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka.net import KafkaConnectionManager, NetworkSelector

from streamclf.transport.kafka_python.config import CALL_TIMEOUT_MS, Clients

# As in its clients.
_LARGEST_ANSWER_BYTES = 100_000_000


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """It has no thread: the caller's turns its event loop."""

    def __init__(self, **options: object) -> None:
        self.selector = NetworkSelector()
        super().__init__(self.selector, **options)

    def ask(self, node: int, request: Any) -> Any:
        return self.run(self.send, request, node)


@contextmanager
def connected(clients: Clients) -> Iterator[Connections]:
    connections = clients.open(
        Connections, request_timeout_ms=CALL_TIMEOUT_MS, receive_message_max_bytes=_LARGEST_ANSWER_BYTES
    )
    with closing(connections.selector), closing(connections):
        connections.bootstrap(CALL_TIMEOUT_MS)
        yield connections


def broker_ids(admin: Any) -> list[int]:
    """List the brokers that are up. The admin client's `describe_cluster` fails before Kafka 3.7."""
    return [broker["node_id"] for broker in admin._manager.run(admin._get_cluster_metadata, [])["brokers"]]
