"""One worker's memory over 20 million messages, with labels and clustering."""

import random
import sys

from benchmarks import rig
from benchmarks.datasets import load
from benchmarks.goals import Goal
from benchmarks.results import Result, at_most, parser_for, report
from tests.broker import any_broker
from tests.fleet.harness import until

_STEPS = 20
# Enough to fill the model, and the ledger of a million ids, before the last quarter.
_LABELLED_SHARE = 0.075


def measure(data, messages):
    test, rng, memory = load(data, "banking77", "test"), random.Random(0), []
    step, labels = messages // _STEPS, 0
    with any_broker() as broker, rig.new_fleet(broker.bootstrap, discovery__period=20) as fleet:
        rig.teach(fleet, data, "banking77")
        (worker,) = fleet.start_ready()
        for start in range(0, messages, step):
            numbers = range(start, start + step)
            rig.fill(fleet, fleet.topic("messages"), test, numbers)
            for number in rng.sample(numbers, round(step * _LABELLED_SHARE)):
                rig.send_label(fleet, test, number)
                labels += 1
            until(
                lambda sent=labels: fleet.total("streamclf_feedback_total", "learned") == sent, patience=900
            )
            memory.append(rig.memory_mb(worker.process, "VmRSS"))
        runs = worker.series("streamclf_discovery_runs_total")
        assert runs["published"] > 0 == runs["failed"]
        yield Result(f"{messages:,} messages", f"{labels:,} labels, {runs['published']:.0f} discovery runs")
        yield Result("Memory after each tenth", ", ".join(f"{size:.0f}" for size in memory[1::2]) + " MB")
        yield at_most("Peak memory", rig.memory_mb(worker.process), 1500, "{:,.0f} MB", goal=Goal.SOAK)
        growth = memory[-1] / memory[-_STEPS // 4 - 1] - 1
        yield at_most("Growth over the last quarter", growth, 0.05, "{:.1%}", goal=Goal.SOAK)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--messages", type=int, default=20_000_000)
    options = parser.parse_args()
    sys.exit(report("Soak", measure(options.data, options.messages)))
