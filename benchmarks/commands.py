"""Each command from start to exit, as a user waits for it, once its kernels are compiled."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

from benchmarks import rig
from benchmarks.datasets import load, path_of
from benchmarks.goals import Goal
from benchmarks.results import Result, at_most, parser_for, report
from tests.broker import any_broker
from tests.fleet.harness import STREAMCLF, until, write_rows

_ROUNDS = 3


class Run(NamedTuple):
    seconds: float
    memory_mb: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.memory_mb:,.0f} MB"


def run(command, environment, rounds=_ROUNDS):
    """The median round."""
    runs = []
    for _ in range(rounds):
        with tempfile.TemporaryFile("w+") as output:
            began, peak = time.monotonic(), 0
            process = subprocess.Popen(list(map(str, command)), env=environment, stdout=output)
            while process.poll() is None:
                with suppress(OSError, TypeError):  # it is exiting
                    peak = rig.memory_mb(process)
                time.sleep(0.002)
            seconds = time.monotonic() - began
            assert process.returncode == 0, command
            output.seek(0)
            runs.append(Run(seconds, peak, output.read()))
    return statistics.median_low(runs)


def against_scripts(data, name):
    train, test = (path_of(data, name, split) for split in ("train", "test"))
    commands = {"streamclf classify --train": [*STREAMCLF, "classify", test, "--train", train]}
    for peer in ("Vowpal Wabbit", "scikit-learn"):
        commands[f"a script with {peer}"] = [sys.executable, "-m", "benchmarks.peers", peer, train, test]
    truths = load(data, name, "test").labels
    for work, command in commands.items():
        timed = run(command, None)
        guesses = [row["label"] or row["guess"] for row in map(json.loads, timed.output.splitlines())]
        right = statistics.mean(guess == truth for guess, truth in zip(guesses, truths, strict=True))
        yield Result(f"{name}: {work}", f"{timed}, {right:.1%} right")


def on_files(fleet, data):
    def timed(*arguments):
        return run([*STREAMCLF, *arguments], fleet.env())

    train, test = (path_of(data, "banking77", split) for split in ("train", "test"))
    _, texts, labels = load(data, "banking77", "train")
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    small = write_rows(fleet.folder / "small.jsonl", rows[:100])
    for work, target, *arguments in (
        ("--help", 0.3, "--help"),
        ("classify, 100 rows to learn and 100 to classify", 1.5, "classify", small, "--train", small),
    ):
        seconds, memory, _ = timed(*arguments)
        yield at_most(work, seconds, target, "{:.2f} s", f"({memory:,.0f} MB)", Goal.START)
    for work, *arguments in (
        ("evaluate --test", "evaluate", train, "--test", test),
        ("evaluate --report", "evaluate", train, "--report", fleet.folder / "report.html"),
        ("clusters find", "clusters", "find", train),
    ):
        yield Result(f"banking77: {work}", str(timed(*arguments)))


def on_the_fleet(fleet, data):
    def timed(work, *arguments, rounds=1):
        return Result(f"banking77: {work}", str(run([*STREAMCLF, *arguments], fleet.env(), rounds)))

    test, export = load(data, "banking77", "test"), fleet.folder / "export.jsonl"
    yield timed("teach, creating the topics", "teach", path_of(data, "banking77", "train"))
    fleet.send("messages", [b"not JSON"] * 50)
    rig.fill(fleet, fleet.topic("messages"), test, range(10_000, 13_000))
    began = time.monotonic()
    worker = fleet.start(discovery__period=1).wait_ready()
    yield Result("banking77: run, until it is ready", f"{time.monotonic() - began:.2f} s")
    cluster = until(lambda: fleet.json("clusters", "list"), "clusters")[0]["id"]
    assert worker.stop() == 0
    version = fleet.json("model", "status")["version"]
    yield timed("classify", "classify", path_of(data, "banking77", "test"), rounds=_ROUNDS)
    for command in ("check", "clusters list", "dead-letters list", "model status"):
        yield timed(command, *command.split(), rounds=_ROUNDS)
    for command, *arguments in (
        ("model export", export),
        ("dead-letters replay", "--yes"),
        ("clusters promote", cluster, "promoted", "--yes"),
        ("model rename", "promoted", "renamed", "--yes"),
        ("model rollback", version, "--yes"),
        ("model import", export),
        ("model forget", load(data, "banking77", "train").ids[0], "--yes"),
        ("model prune", "--before", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "--yes"),
    ):
        yield timed(command, *command.split(), *arguments)


def measure(data):
    with any_broker() as broker, rig.new_fleet(broker.bootstrap) as fleet:
        yield from on_files(fleet, data)
        for name in ("banking77", "20news_bydate", "zh_shopping"):
            yield from against_scripts(data, name)
        yield from on_the_fleet(fleet, data)


if __name__ == "__main__":
    sys.exit(report("Commands", measure(parser_for(__doc__).parse_args().data)))
