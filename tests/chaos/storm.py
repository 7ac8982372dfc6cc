"""One chaos run: traffic, faults one after another, then the audit."""

import random
import time
from contextlib import closing

from tests.chaos.audit import audit
from tests.chaos.faults import SESSION_SECONDS, Faults
from tests.chaos.traffic import Traffic
from tests.fleet.harness import FleetHarness

_SETTINGS = {
    "kafka__session_timeout": SESSION_SECONDS,
    "topics__partitions": 6,
    "snapshot__period": 3,
    "metrics__window": 1_000_000,
}
# Each fault has its share of the messages, which flow from before it strikes until about when it is over.
_FLOW_SECONDS = 10
_LONGEST_CALM_SECONDS = 2


def storm(broker, folder, client, delivery, *, messages, plan, seed=0, on_fault=lambda fault: None):
    """`plan` lists methods of `Faults`. It begins with one worker, and must end with three."""
    rng = random.Random(seed)
    name = f"chaos-{client}-{delivery}"
    with FleetHarness(broker.bootstrap, name, client, folder, kafka__delivery=delivery, **_SETTINGS) as fleet:
        faults = Faults(fleet, broker, seed)
        faults.start("a")
        faults.wait_ready()
        with closing(Traffic(fleet, messages, seed)) as traffic:
            for fault in plan:
                traffic.flow(1 / len(plan), _FLOW_SECONDS)
                time.sleep(rng.uniform(0.5, _LONGEST_CALM_SECONDS))
                on_fault(fault)
                fault(faults)
            traffic.finish()
        faults.wait_ready()
        return audit(fleet, list(faults.pods.values()), traffic)
