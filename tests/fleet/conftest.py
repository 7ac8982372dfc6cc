import pytest

from tests.fleet.harness import FleetHarness


@pytest.fixture
def fleet(broker, unique, client, tmp_path):
    """Give a fleet, and run the test once with each client."""
    with FleetHarness(broker.bootstrap, unique, client, tmp_path, kafka__session_timeout=6) as opened:
        yield opened


@pytest.fixture
def fast_fleet(broker, unique, tmp_path):
    """Give a fleet on librdkafka, for a test that does not depend on the client."""
    with FleetHarness(broker.bootstrap, unique, "librdkafka", tmp_path, kafka__session_timeout=6) as opened:
        yield opened
