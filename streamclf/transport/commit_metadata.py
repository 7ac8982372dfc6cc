"""What a member stores with each committed offset, in front of the caller's own metadata.

A topic that is deleted and made again keeps its name, so each commit names the id of the topic that it is
about. Brokers drop a deleted topic's offsets, so each commit also remembers the group's other topics.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

# Brokers allow 4,096 bytes, so a commit remembers only its own topic and those that follow it by name.
_TOPICS_REMEMBERED = 16
_ORIGIN = r"([0-9a-f]+):([0-9a-f]+):([0-9]+),"
_FORMAT = re.compile(rf"streamclf/1 (?P<id>\S*) (?P<origins>(?:{_ORIGIN})*) (?P<own>.*)", re.DOTALL)
# Before this format, a group that started at `latest` stored only the topic's first partition count.
_FIRST_COUNT = re.compile(r"partitions=([0-9]+)")


def checksum(text: str) -> str:
    return f"{crc32(text.encode()):x}"


class Origin(NamedTuple):
    """A topic as it was when the group first met it. The start rule applies only to these partitions."""

    id_checksum: str
    partitions: int


class CommitMetadata(NamedTuple):
    """The metadata of one committed offset, parsed."""

    # The id is empty if the commit does not say. It is then taken to be about today's topic.
    topic_id: str
    # The keys are checksums of topic names.
    origins: dict[str, Origin]
    own: str

    def is_about(self, topic_id: str) -> bool:
        return not (self.topic_id and topic_id) or self.topic_id == topic_id


def encode(topic: str, topic_id: str, origins: Mapping[str, Origin], own: str) -> str:
    names = sorted(origins, key=lambda name: (name < topic, name))[:_TOPICS_REMEMBERED]
    listed = "".join(
        f"{checksum(name)}:{origins[name].id_checksum}:{origins[name].partitions}," for name in names
    )
    return f"streamclf/1 {topic_id} {listed} {own}"


def decode(topic: str, topic_id: str, stored: str) -> CommitMetadata:
    """Parse a commit of `topic`, whose id is now `topic_id`. Metadata in no known format is the caller's."""
    if match := _FORMAT.fullmatch(stored):
        origins = {
            name: Origin(id_, int(count)) for name, id_, count in re.findall(_ORIGIN, match["origins"])
        }
        return CommitMetadata(match["id"], origins, match["own"])
    if match := _FIRST_COUNT.fullmatch(stored):
        return CommitMetadata("", {checksum(topic): Origin(checksum(topic_id), int(match[1]))}, "")
    return CommitMetadata("", {}, stored)
