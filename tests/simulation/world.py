"""A fleet under faults, its users, and a note of all that they sent."""

import json
import random
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from streamclf.errors import StreamclfError
from streamclf.tickets import SUBJECTS, tickets
from streamclf.training.log import TrainingLog
from streamclf.training.records import Rank, Rollback
from streamclf.transport.protocol import Topic, TopicPartition
from tests.simulation.pods import InProcess, LateScorer, Pod
from tests.worker.in_memory import MemoryFleet

GRACE = 8
CLASSES = SUBJECTS[:4]
TEXTS = tickets(40, subjects=CLASSES)[0]
ROUTED = ("team", "others")
_EPOCH = 1_800_000_000.0


class Sent(NamedTuple):
    """A record of a user's, as the broker stored it."""

    source: str
    row: dict
    stamp: tuple

    @property
    def time(self):
        return self.stamp[1]


class World(MemoryFleet):
    def __init__(
        self, seed=0, *, feedback_partitions=1, fetch_blocks=False, scoring_thread=False, **settings
    ):
        self._stack = ExitStack()
        self.folder = Path(self._stack.enter_context(TemporaryDirectory()))
        super().__init__(
            join__grace=GRACE,
            snapshot__dir=self.folder / "commands",
            output__audit_share=0.5,
            output__passthrough=["text"],
            routing__topics={CLASSES[0]: "streamclf.team"},
            routing__default_topic="streamclf.others",
            routing__abstained_topic="streamclf.others",
            **settings,
        )
        self.transport.create({f"streamclf.{suffix}": Topic(2, {}) for suffix in ROUTED})
        self.now = _EPOCH
        self.rng = random.Random(seed)
        self.cluster = self.transport.cluster
        self.cluster.add_partitions("streamclf.feedback", feedback_partitions)
        self.pods = []
        self.sent = []
        # The training log as it would be with no compaction.
        self.appended = []
        self.deleted_log = []
        # When each topic was last made again.
        self.remade = Counter()
        # Under at-least-once, a prediction can be written while its join block is refused, or the reverse.
        self.outputs_diverged = False
        self._outcomes_of_the_dead = Counter()
        self._stack.enter_context(
            patch("streamclf.training.writer.time", SimpleNamespace(time=lambda: self.now))
        )
        # An offline pod's scan gives up after so many polls, since real time would make runs differ.
        self._stack.enter_context(
            patch("streamclf.transport.scan.time", SimpleNamespace(monotonic=count().__next__))
        )
        self._stack.enter_context(patch("streamclf.discovery.stage.ChildProcess", InProcess))
        if scoring_thread:
            replaced = {"_SMALLEST_BATCH": 1, "_LARGEST_BATCH": 2, "time": SimpleNamespace(thread_time=float)}
            scorer = partial(LateScorer, self.rng)
            self._stack.enter_context(
                patch.multiple("streamclf.serving.pipeline", ThreadPoolExecutor=scorer, **replaced)
            )
        if fetch_blocks:
            self._stack.enter_context(patch("streamclf.labels.joiner._CACHE_BYTES", 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def exactly_once(self):
        return self.settings.kafka.delivery == "exactly-once"

    @property
    def outcomes(self):
        return sum((pod.outcomes for pod in self.pods), self._outcomes_of_the_dead)

    def start(self, name=None):
        """A name that was used before brings back that pod's transactional id and its snapshot."""
        taken = {pod.name for pod in self.pods}
        self.pods.append(Pod(self, name or next(name for name in "abcdefgh" if name not in taken)))
        return self.pods[-1]

    def bury(self, pod):
        self.pods.remove(pod)
        self._outcomes_of_the_dead += pod.outcomes

    def run(self, seconds=5, step=0.25):
        for _ in range(round(seconds / step)):
            self.now += step
            for pod in self.rng.sample(self.pods, len(self.pods)):
                pod.step()

    def outage(self, seconds):
        self.cluster.down = True
        self.run(seconds, step=1)
        self.cluster.down = False

    def topic_outage(self, suffix):
        """Have one topic refuse writes, until `heal_topics`."""
        self.cluster.refusing.add(f"streamclf.{suffix}")
        self.outputs_diverged |= suffix in ("predictions", "join") and not self.exactly_once

    def heal_topics(self):
        self.cluster.refusing.clear()

    def remake(self, suffix):
        """Replace a topic once the fleet has handled all of it, with no time to notice before more comes."""
        self.post("messages", {"id": "before", "text": TEXTS[0]})
        self.rest()
        if suffix == "training":
            self.deleted_log += [record for _, record in self.training_log()]
        super().remake(suffix)
        self.now += 0.001
        self.remade[suffix] = int(self.now * 1000)
        if suffix == "training":
            self.log, self.appended = TrainingLog(self.transport, self.settings, create=True), []

    def edit(self, edit):
        """Append an edit, and say whether the topic took it."""
        with suppress(StreamclfError):
            self.log.append([edit])
            return True
        return False

    def post(self, suffix, row, key=None):
        """A message goes under its id, so that the predictions for one id are in order."""
        topic = f"streamclf.{suffix}"
        partitions = [
            TopicPartition(topic, number) for number in range(self.cluster.topics[topic].partitions)
        ]
        before = self.transport.watermarks(partitions)
        self.send(suffix, row, key=row["id"].encode() if suffix == "messages" else key)
        after = self.transport.watermarks(partitions)
        (partition,) = [each for each in partitions if before[each] != after[each]]
        rank = Rank.INLINE if suffix == "messages" else Rank.FEEDBACK
        stamp = (int(rank), int(self.now * 1000), partition.number, before[partition].end)
        self.sent.append(Sent(f"{topic}:{stamp[2]}:{stamp[3]}@{stamp[1]}", row, stamp))

    def try_to_teach(self, id_, text, label, replace):
        self.now += 0.001
        with suppress(StreamclfError):
            self.client().teach([text], [label], ids=[id_], replace=replace)

    def try_to_relabel(self, id_, label):
        self.now += 0.001
        with suppress(StreamclfError):
            self.client().relabel([id_], [label])

    def poison(self):
        """A record of some later release, which freezes learning until a rollback."""
        self.heal_topics()
        self.send("training", {"type": "example", "format": 99}, key=f"poison-{self.now}".encode())

    def compact(self):
        self.training_log()
        self.cluster.clean(keep_tombstones=self.rng.random() < 0.5)

    def training_log(self):
        """Each offset with its record, those that were compacted away included."""
        start = self.appended[-1].offset + 1 if self.appended else 0
        self.appended += [record for batch in self.log.read(start, self.log.end()) for record in batch]
        return [(record.offset, json.loads(record.value)) for record in self.appended if record.value]

    def rest(self):
        """Recover, and end a freeze as an operator would."""
        self.heal_topics()
        while (replica := self.replica()).state.frozen:
            self.recover()
            self.log.append([Rollback(replica.state.model_offset)])
        self.recover()

    def recover(self):
        """End every fault, and wait out the sessions of the dead and the grace of every label."""
        self.heal_topics()
        for pod in self.pods:
            pod.heal()
        if not self.pods:
            self.start()
        self.run(50, step=5)
        self.run(10, step=1)
        self.run(4 * GRACE, step=2)
        self.run(10, step=1)
