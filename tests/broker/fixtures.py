"""The pytest plugin that hands out brokers, clients and transports."""

import os
import uuid
from contextlib import ExitStack, closing, contextmanager

import pytest

from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import connect
from streamclf.transport.memory import MemoryTransport
from tests.broker import LocalBroker, NoBroker, any_broker
from tests.broker.secured import MODES, SecuredBroker

CLIENTS = ["kafka-python", "librdkafka"]


@contextmanager
def _or_skip(open_broker):
    with ExitStack() as stack:
        try:
            opened = stack.enter_context(open_broker())
        except NoBroker as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
        yield opened


@pytest.fixture(scope="session")
def broker():
    """Shared by every test, and perhaps by other runs: name topics and groups after `unique`."""
    with _or_skip(any_broker) as shared:
        yield shared


@pytest.fixture
def own_broker():
    """A `LocalBroker` that the test may stop, kill and start."""
    with _or_skip(LocalBroker) as local:
        yield local


@pytest.fixture(scope="session")
def secured_broker():
    """Its `environment(mode)` gives the variables that connect in that mode."""
    with _or_skip(SecuredBroker) as secured:
        yield secured


@pytest.fixture(params=MODES)
def security_mode(request):
    return request.param


@pytest.fixture
def unique():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(params=["memory", *CLIENTS])
def transport(request):
    if request.param == "memory":
        opened = MemoryTransport()
    else:
        bootstrap = request.getfixturevalue("broker").bootstrap
        opened = connect(KafkaSettings(bootstrap=bootstrap, client=request.param))
    with closing(opened):
        yield opened
