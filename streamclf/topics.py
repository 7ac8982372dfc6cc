"""A fleet's topics: their names, the settings that they need, and their creation."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamclf.errors import StreamclfError
from streamclf.settings import Settings
from streamclf.transport.protocol import Topic, TopicPartition, Transport

_MAX_MESSAGE_BYTES = 4_000_000
_BROKER_DEFAULT_MESSAGE_BYTES = 1_048_588
# A record shares the limit with its batch's header, and with its own key and headers.
_BATCH_OVERHEAD_BYTES = 2048
_CENTURY_MS = 100 * 365 * 86_400_000


@dataclass(frozen=True)
class TopicNames:
    inputs: tuple[str, ...]
    predictions: str
    feedback: str
    clusters: str
    dead_letters: str
    training: str
    join: str

    @classmethod
    def of(cls, settings: Settings) -> "TopicNames":
        name, given = settings.fleet.name, settings.topics
        names = cls(
            inputs=tuple(dict.fromkeys(settings.input.topics)) or (f"{name}.messages",),
            predictions=given.predictions or f"{name}.predictions",
            feedback=given.feedback or f"{name}.feedback",
            clusters=given.clusters or f"{name}.clusters",
            dead_letters=given.dead_letters or f"{name}.dead-letters",
            training=given.training or f"{name}.training",
            join=given.join or f"{name}.join",
        )
        for topic in names.all:
            if names.all.count(topic) > 1:
                raise StreamclfError(f"topic {topic} is named for two jobs; each needs a topic of its own")
        return names

    @property
    def outputs(self) -> tuple[str, ...]:
        """What a worker's transactions write to."""
        return self.predictions, self.join, self.clusters, self.dead_letters

    @property
    def all(self) -> tuple[str, ...]:
        owned = (self.predictions, self.feedback, self.clusters, self.dead_letters, self.training, self.join)
        return (*self.inputs, *owned)


def erasure_lag(settings: Settings) -> float:
    """How long a segment may stay open, and so how long text outlives its retention or its tombstone."""
    return min(settings.join.max_age, 86_400)


def owned_topics(settings: Settings) -> dict[str, Topic]:
    """The topics that streamclf creates, as it creates them."""
    names, partitions = TopicNames.of(settings), settings.topics.partitions
    lag_ms = str(round(erasure_lag(settings) * 1000))
    every = {"max.message.bytes": str(_MAX_MESSAGE_BYTES), "file.delete.delay.ms": "0"}
    expiring = every | {
        "cleanup.policy": "delete",
        "retention.ms": str(round(settings.join.max_age * 1000)),
        "segment.ms": lag_ms,
    }
    stamped = {"message.timestamp.type": "LogAppendTime"}
    topics = {
        names.predictions: Topic(partitions, expiring),
        # One partition orders labels that are sent in the same millisecond under any key.
        names.feedback: Topic(1, expiring),
        names.clusters: Topic(1, expiring),
        names.dead_letters: Topic(1, expiring),
        names.training: Topic(
            1, every | stamped | {"cleanup.policy": "compact", "max.compaction.lag.ms": lag_ms}
        ),
        names.join: Topic(partitions, expiring),
    }
    messages = f"{settings.fleet.name}.messages"
    return {messages: Topic(partitions, expiring)} | topics if messages in names.inputs else topics


def topic_faults(names: TopicNames, found: Mapping[str, Topic]) -> list[str]:
    """Settings of existing topics under which data would be lost or refused, each with its remedy."""
    faults = []
    if (training := found.get(names.training)) is not None:
        if training.partitions != 1:
            faults.append(f"topic {names.training} has {training.partitions} partitions; it needs exactly 1")
        if training.config.get("cleanup.policy", "compact") != "compact":
            faults.append(
                f"topic {names.training} would drop old examples; set its cleanup.policy to compact"
            )
    for topic in (names.predictions, names.clusters, names.dead_letters, names.join):
        if topic in found and "compact" in found[topic].config.get("cleanup.policy", ""):
            faults.append(f"topic {topic} would refuse records with no key; set its cleanup.policy to delete")
    return faults


def open_topics(transport: Transport, settings: Settings) -> dict[str, Topic]:
    """Describe all of the fleet's topics, after creating those of its own that are missing."""
    names, owned = TopicNames.of(settings), owned_topics(settings)
    found = transport.describe(names.all)
    for topic in names.inputs:
        if topic not in found and topic not in owned:
            raise StreamclfError(f"input topic {topic} does not exist; check --input or input.topics")
    if missing := {name: topic for name, topic in owned.items() if name not in found}:
        transport.create(missing)
        found = transport.describe(names.all)
    if faults := topic_faults(names, found):
        raise StreamclfError(faults[0])
    return found


def partitions_of(topics: Mapping[str, Topic]) -> list[TopicPartition]:
    return [
        TopicPartition(name, number) for name, topic in topics.items() for number in range(topic.partitions)
    ]


def record_limit(topic: Topic) -> int:
    """The most bytes that one record of this topic can safely hold."""
    allowed = int(topic.config.get("max.message.bytes", _BROKER_DEFAULT_MESSAGE_BYTES))
    return min(allowed, _MAX_MESSAGE_BYTES) - _BATCH_OVERHEAD_BYTES


def erasure_seconds(names: TopicNames, topics: Mapping[str, Topic]) -> float | None:
    """How long erased text can stay in these topics. None if one keeps it for ever, or hides its settings."""
    longest = 0
    for name, topic in topics.items():
        if name == names.training:
            terms = [int(topic.config.get("max.compaction.lag.ms", -1))] * 2
        else:
            terms = [int(topic.config.get(key, -1)) for key in ("retention.ms", "segment.ms")]
        if min(terms) < 0 or max(terms) > _CENTURY_MS:
            return None
        longest = max(longest, sum(terms))
    return longest / 1000
