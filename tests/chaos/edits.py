"""An operator who edits the model from the command line while the faults go on."""

import json
import random
import sys
from collections import Counter
from datetime import UTC, datetime

from tests.fleet.harness import until

_FORGOTTEN_AT_ONCE = 20
_PRUNED_SHARE = 0.05


class Operator:
    """A command that fails, as one may while a broker is down, is run again. Only one thread edits."""

    def __init__(self, fleet, traffic, seed):
        # These count commands: those that said they were done, by kind, and those that failed.
        self.done = Counter()
        self.failed_commands = 0
        self._fleet = fleet
        self._traffic = traffic
        self._rng = random.Random(seed)

    def rename(self):
        """Give a class a new name or, half of the time, merge it into another."""

        def arguments():
            old, other = self._rng.sample(sorted(self._status()["classes"]), 2)
            return old, self._rng.choice([other, f"renamed {self._rng.randrange(10**6)}"])

        self._edit("rename", arguments)

    def rollback(self):
        """Undo what was learned since the version of a moment ago."""
        version = self._status()["version"]
        self._edit("rollback", lambda: [version])

    def forget(self):
        """Forget some ids from long ago, and the newest ones, whose labels are still on their way."""
        ids = self._labelled_ids()
        self._edit("forget", lambda: self._rng.sample(ids, _FORGOTTEN_AT_ONCE) + ids[-_FORGOTTEN_AT_ONCE:])

    def prune(self):
        """Erase the oldest labels."""
        ids = self._labelled_ids()
        timestamp = self._traffic.labels[ids[int(len(ids) * _PRUNED_SHARE)]].timestamp
        self._edit("prune", lambda: ["--before", datetime.fromtimestamp(timestamp / 1000, UTC).isoformat()])

    def _labelled_ids(self):
        until(lambda: len(self._traffic.labels) > 4 * _FORGOTTEN_AT_ONCE, "labels to edit")
        return list(self._traffic.labels)

    def _status(self):
        def with_classes():
            status = self._run("status")
            return status and len(status["classes"]) > 1 and status

        return until(with_classes, "a model with classes")

    def _edit(self, kind, arguments):
        until(lambda: self._run(kind, *arguments(), "--yes"), f"`model {kind}` to succeed")
        self.done[kind] += 1

    def _run(self, *arguments):
        done = self._fleet.cli("model", *arguments, "--json", check=False)
        if done.returncode == 0:
            return json.loads(done.stdout)
        assert done.returncode == 1, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        print(f"model {arguments[0]} failed: {done.stderr.splitlines()[-1]}", file=sys.stderr)
        self.failed_commands += 1
        return None
