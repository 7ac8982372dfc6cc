"""A broker in a container, where a Docker engine runs."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.broker.local import HOST, QUICK_SINGLE_NODE, free_ports

# Confluent Platform 7.6 is Kafka 3.6, the oldest version that the tests also run on the local JVM.
# testcontainers starts the image through Confluent's scripts, so Apache's own image would not do.
IMAGE = "confluentinc/cp-kafka:7.6.1"


def docker_runs() -> bool:
    configured = os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()
    if not (configured and find_spec("testcontainers")):
        return False
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def container_broker() -> Iterator[str]:
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    # `with_bind_ports` takes no address, and Docker would publish the port on every interface.
    container.ports[str(container.port)] = (HOST, *free_ports(1))
    for name, value in QUICK_SINGLE_NODE.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    try:
        yield container.start(timeout=120).get_bootstrap_server()
    finally:
        container.stop()
