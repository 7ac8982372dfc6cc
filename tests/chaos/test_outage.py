"""One worker for each client and delivery mode, all on one broker that dies twice."""

import signal
import time
from contextlib import ExitStack
from itertools import product

from streamclf.tickets import tickets
from tests.broker.fixtures import CLIENTS
from tests.fleet.harness import PATIENCE, FleetHarness, until

_EXIT_SECONDS = 10


def test_workers_outlast_an_outage_and_stop_in_time_during_one(own_broker, tmp_path):
    texts, labels = tickets(300)
    rows = [{"id": str(n), "text": text, "label": labels[n]} for n, text in enumerate(texts)]
    with ExitStack() as stack:
        fleets = [
            stack.enter_context(
                FleetHarness(own_broker.bootstrap, f"{client}-{mode}", client, tmp_path, kafka__delivery=mode)
            )
            for client, mode in product(CLIENTS, ["at-least-once", "exactly-once"])
        ]
        workers = [worker.wait_ready() for worker in [fleet.start() for fleet in fleets]]

        def send(some):
            for fleet in fleets:
                fleet.send("messages", some)

        send(rows[:100])
        own_broker.kill()
        for worker in workers:
            until(lambda worker=worker: worker.get("/readyz")[0] == 503, "unreadiness")
            assert worker.get("/healthz")[0] == 200

        own_broker.start()
        send(rows[100:200])
        for worker in workers:
            worker.wait_ready()
            until(lambda worker=worker: worker.metric("streamclf_model_examples") == 200, "the labels")
        for fleet in fleets:
            tail = fleet.tail("predictions")
            until(lambda tail=tail: len({row["id"] for row in tail.rows()}) == 200, "the predictions")

        send(rows[200:])
        own_broker.kill()
        for worker in workers:
            worker.process.send_signal(signal.SIGTERM)
        signalled = time.monotonic()
        assert [worker.process.wait(PATIENCE) for worker in workers] == [0] * len(workers)
        assert time.monotonic() - signalled < _EXIT_SECONDS
