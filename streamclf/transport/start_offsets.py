"""Where a member begins to read each of its partitions."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from streamclf.transport.commit_metadata import Origin, checksum, decode, encode
from streamclf.transport.protocol import Group, OffsetAndMetadata, Offsets, Topic, TopicPartition, Transport

_NO_OFFSETS = "the group is new to the topic, or its offsets expired under offsets.retention.minutes"
_MADE_AGAIN = "the topic was deleted and made again"
_ADDED = "partitions were added to the topic"


class StartOffsets(NamedTuple):
    """Where an assignment begins, and what its commits must say. It covers only partitions that exist."""

    offsets: Offsets
    topic_ids: dict[TopicPartition, str]
    origins: dict[str, Origin]
    # These are the committed offsets as the brokers hold them. The member keeps them up to date.
    stored: Offsets
    # This counts the offsets that aged out before they were read.
    lost: dict[TopicPartition, int]
    # For each topic with a partition that has no committed offset, this says where it starts, and why.
    reasons: dict[str, tuple[str | int, str]]

    def to_store(self, partition: TopicPartition, offset: OffsetAndMetadata) -> OffsetAndMetadata:
        metadata = encode(partition.topic, self.topic_ids[partition], self.origins, offset.metadata)
        return OffsetAndMetadata(offset.offset, metadata)


NO_START_OFFSETS = StartOffsets({}, {}, {}, {}, {}, {})


def topic_ids(
    topics: Mapping[str, Topic], partitions: Collection[TopicPartition]
) -> dict[TopicPartition, str]:
    """Return the topic id of each of these partitions that exists."""
    return {
        partition: topics[partition.topic].id
        for partition in sorted(partitions)
        if partition.topic in topics and partition.number < topics[partition.topic].partitions
    }


def current_offsets(topics: Mapping[str, Topic], stored: Offsets) -> Offsets:
    """Return the stored offsets that are about today's topics, with the caller's own metadata."""
    return {
        partition: OffsetAndMetadata(stored[partition].offset, metadata.own)
        for partition, id_ in topic_ids(topics, stored).items()
        if (metadata := decode(partition.topic, id_, stored[partition].metadata)).is_about(id_)
    }


def find_start_offsets(
    transport: Transport,
    group: Group,
    partitions: Collection[TopicPartition],
    topics: Mapping[str, Topic],
    stored: Offsets,
    previous: StartOffsets,
) -> StartOffsets:
    """`topics` are all of the group's topics. `previous` is what this member found the last time."""
    ids, committed = topic_ids(topics, partitions), current_offsets(topics, stored)
    origins = _origins(group, topics, stored, previous.origins)
    watermarks = transport.watermarks(ids)
    found = StartOffsets({}, ids, origins, stored, {}, {})
    for partition, id_ in ids.items():
        # An earlier start stands until a commit passes it. Otherwise a rewind to `latest` would skip what
        # was read, and each rewind would report the same gap.
        earlier = previous.offsets.get(partition) if previous.topic_ids.get(partition) == id_ else None
        start = committed.get(partition) or earlier
        earliest, latest = watermarks[partition]
        if start is None:
            rule, origin, reason = (
                group.start.get(partition.topic, "earliest"),
                origins[partition.topic],
                _NO_OFFSETS,
            )
            if origin.id_checksum != checksum(id_):
                rule, reason = "earliest", _MADE_AGAIN
            elif rule == "latest" and partition.number >= origin.partitions:
                rule, reason = "earliest", _ADDED
            found.reasons[partition.topic] = rule, reason
            if isinstance(rule, int):
                start = OffsetAndMetadata(transport.offsets_at([partition], rule)[partition])
            else:
                start = OffsetAndMetadata(earliest if rule == "earliest" else latest)
        if (lost := earliest - max(start.offset, earlier.offset if earlier else 0)) > 0:
            found.lost[partition] = lost
        found.offsets[partition] = start._replace(offset=max(start.offset, earliest))
    return found


def _origins(
    group: Group, topics: Mapping[str, Topic], stored: Offsets, known: Mapping[str, Origin]
) -> dict[str, Origin]:
    remembered = [
        decode(partition.topic, id_, stored[partition].metadata).origins
        for partition, id_ in topic_ids(topics, stored).items()
    ]
    remembered.append({checksum(name): origin for name, origin in known.items()})
    origins = {}
    for name in group.topics:
        key = checksum(name)
        today = [Origin(checksum(topics[name].id), topics[name].partitions)] if name in topics else []
        if seen := [each[key] for each in remembered if key in each] + today:
            # Where members disagree, the origin that skips the least wins.
            ids = [origin.id_checksum for origin in today]
            origins[name] = min((each.id_checksum in ids, each.partitions, each) for each in seen)[-1]
    return origins
