"""What is asked of both clients, and the user's raw properties on top."""

from pydantic import SecretStr

from streamclf.errors import StreamclfError
from streamclf.settings.kafka import KafkaSettings
from streamclf.transport.protocol import Group

MAX_REQUEST_BYTES = 4 * 1024 * 1024 + 64 * 1024
# A random read fetches a whole batch, so batches stay near the size of one join block.
BATCH_BYTES = 64 * 1024
RANDOM_FETCH_BYTES = BATCH_BYTES + 4096
FETCH_BYTES = 8 * 1024 * 1024
QUEUE_BYTES = 32 * 1024 * 1024
# A worker sends whole batches, so it need only wait for the rest of one.
LINGER_MS = 1
# A seek waits behind the fetch in flight.
FETCH_WAIT_MS = 100
RANDOM_FETCH_WAIT_MS = 10
# Under light traffic, each small block of the join log would otherwise end a fetch.
PRECOMPRESSED_LEAST_BYTES = BATCH_BYTES
DELIVERY_TIMEOUT_MS = 30_000
# These set how soon new partitions, a rebalance, and a broker that is back are noticed.
METADATA_AGE_MS = 30_000
HEARTBEAT_MS = 300
RECONNECT_MAX_MS = 1000
# Polling the group costs hops between threads, and only a heartbeat can report a rebalance.
GROUP_POLL_SECONDS = 0.05

# The guarantees rest on these properties. kafka-python spells them with underscores for the dots.
_GUARDED = {
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "check.crcs",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.protocol",
    "isolation.level",
    "message.send.max.retries",
    "metadata.broker.list",
    "partition.assignment.strategy",
    "partitioner",
    "request.required.acks",
    "retries",
    "transactional.id",
}


def batch_bytes(group: Group | None) -> int:
    return min(BATCH_BYTES, (group and group.batch_bytes) or BATCH_BYTES)


def raw_properties(settings: KafkaSettings) -> dict[str, bool | int | float | str]:
    for name in settings.properties:
        if name.replace("_", ".").removeprefix("topic.") in _GUARDED:
            raise StreamclfError(f"kafka.properties may not set {name}: the delivery guarantees rest on it")
    return {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in settings.properties.items()
    }
