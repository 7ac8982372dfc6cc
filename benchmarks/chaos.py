"""Three workers under load on a broker of their own, through crashes, pauses, scaling and outages."""

import random
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from benchmarks.results import Result, at_least, at_most, parser_for, report
from tests.broker import LocalBroker
from tests.broker.fixtures import CLIENTS
from tests.chaos.audit import harmless
from tests.chaos.faults import Faults
from tests.chaos.storm import storm
from tests.chaos.traffic import LABELLED_EVERY

DELIVERIES = ["at-least-once", "exactly-once"]
_EPISODES = [
    *[[Faults.kill]] * 8,
    *[[Faults.pause]] * 13,
    *[[Faults.scale_down, Faults.scale_up]] * 2,
    [Faults.kill_all],
    [Faults.restart_broker],
    [Faults.kill_broker],
    [Faults.kill_broker_for_a_minute],
]
_WORDING = {
    "lost_messages": "messages lost",
    "unlearned_labels": "labels not learned as they were sent",
    "dead_letters": "dead letters",
    "other_answers": "answers unlike those of a model that learned each label once",
    "other_versions": "further model versions",
    "other_quality": "workers with other precision or recall",
    "scored_against_another": "labels not scored against the first prediction",
    "repeated_predictions": "repeated predictions",
    "repeated_examples": "labels delivered again and ignored",
}


def measure(client, delivery, messages, seed):
    episodes = random.Random(seed).sample(_EPISODES, len(_EPISODES))
    plan = [Faults.scale_up, *(fault for episode in episodes for fault in episode)]
    run, began, folder = (
        f"{client}, {delivery}",
        time.monotonic(),
        tempfile.mkdtemp(prefix="streamclf-chaos-"),
    )
    print(f"{run}: the logs are in {folder}, which stays if the run fails", file=sys.stderr)

    def announce(fault):
        print(f"{time.monotonic() - began:5.0f} s  {fault.__name__.replace('_', ' ')}", file=sys.stderr)

    with LocalBroker(heap="1g") as broker, ExitStack() as at_the_end:
        at_the_end.callback(shutil.copy, broker.folder / "output.log", Path(folder) / "broker.log")
        findings = storm(
            broker, Path(folder), client, delivery, messages=messages, plan=plan, seed=seed, on_fault=announce
        )
    if not findings.breaches(delivery):
        shutil.rmtree(folder)
    yield at_least(f"{run}: messages, 1 in {LABELLED_EVERY} labelled late", messages, 500_000, "{:,}")
    yield at_least(f"{run}: faults", len(plan), 30, "{}", f"in {time.monotonic() - began:.0f} s")
    for name, count in findings._asdict().items():
        work = f"{run}: {_WORDING[name]}"
        yield Result(work, f"{count:,}") if name in harmless(delivery) else at_most(work, count, 0, "{:,}")


def main():
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--data", help="unused: the messages are generated")
    parser.add_argument("--client", choices=CLIENTS, nargs="+", default=CLIENTS)
    parser.add_argument("--delivery", choices=DELIVERIES, nargs="+", default=DELIVERIES)
    parser.add_argument("--messages", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0, help="of the messages and the order of the faults")
    given = parser.parse_args()
    runs = product(given.client, given.delivery)
    sys.exit(report("Chaos", (one for run in runs for one in measure(*run, given.messages, given.seed))))


if __name__ == "__main__":
    main()
