"""The pytest plugin that hands out brokers, clients and transports."""

import os
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import connect
from streamclf.transport.memory import MemoryTransport
from tests.broker import LocalBroker, NoBroker, any_broker
from tests.broker.jars import KAFKA_VERSION, OLDEST_KAFKA_VERSION
from tests.broker.secured import MODES, SecuredBroker

CLIENTS = ["kafka-python", "librdkafka"]
# A test with this mark runs twice, and its `broker`, `own_broker`, `transport` and `fleet` follow.
on_each_kafka_version = pytest.mark.parametrize("kafka_version", [KAFKA_VERSION, OLDEST_KAFKA_VERSION])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Start one broker for all the test processes, since even an idle one takes a twentieth of a core."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    # The tests that need a broker will say why there is none.
    with suppress(NoBroker):
        os.environ["KAFKA_TEST_BOOTSTRAP"] = stack.enter_context(any_broker(peak_speed=False)).bootstrap


@contextmanager
def opened_or_skipped(open_broker):
    with ExitStack() as stack:
        try:
            opened = stack.enter_context(open_broker())
        except NoBroker as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
        yield opened


@pytest.fixture(scope="session")
def default_broker():
    with opened_or_skipped(lambda: any_broker(peak_speed=False)) as shared:
        yield shared


@pytest.fixture(scope="module")
def oldest_broker():
    with opened_or_skipped(lambda: LocalBroker(version=OLDEST_KAFKA_VERSION)) as shared:
        yield shared


@pytest.fixture
def kafka_version():
    """Parametrise a test by this name to choose the version of its brokers."""
    return KAFKA_VERSION


@pytest.fixture
def broker(request, kafka_version):
    """Other tests, and perhaps other runs, share this broker: name topics and groups after `unique`."""
    return request.getfixturevalue("default_broker" if kafka_version == KAFKA_VERSION else "oldest_broker")


@pytest.fixture
def start_broker(kafka_version):
    """Give a function that starts a `LocalBroker` with its keyword arguments, until the test ends."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            opened_or_skipped(lambda: LocalBroker(**{"version": kafka_version, **options}))
        )


@pytest.fixture
def own_broker(start_broker):
    """Give a `LocalBroker` that the test may stop, kill and start."""
    return start_broker()


@pytest.fixture(scope="module")
def secured_broker():
    """Give a broker whose `environment(mode)` returns the variables that connect in that mode."""
    with opened_or_skipped(SecuredBroker) as secured:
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
def transport(request, kafka_version):
    if request.param == "memory":
        opened = MemoryTransport()
    else:
        bootstrap = request.getfixturevalue("broker").bootstrap
        opened = connect(KafkaSettings(bootstrap=bootstrap, client=request.param))
    with closing(opened):
        yield opened
