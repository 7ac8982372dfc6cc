"""The fleet's name and topics, and how each worker runs."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from streamclf.settings.section import ANY_CASE, Duration, Section, Share, TopicName

_LEGAL_IN_KAFKA = r"^[a-zA-Z0-9][a-zA-Z0-9._-]*$"


class FleetSettings(Section):
    name: str = Field(default="streamclf", pattern=_LEGAL_IN_KAFKA, max_length=200)
    """Workers with one name share one model. It prefixes the topics."""
    group: str | None = None
    """The consumer group. By default the name."""
    instance: str | None = None
    """Under exactly-once, a name that is this worker's alone and outlives its restarts, such as its pod's.
    By default the host name and the metrics port."""


class TopicSettings(Section):
    predictions: TopicName | None = None
    """By default `NAME.predictions`."""
    feedback: TopicName | None = None
    """By default `NAME.feedback`."""
    clusters: TopicName | None = None
    """By default `NAME.clusters`."""
    dead_letters: TopicName | None = None
    """By default `NAME.dead-letters`."""
    training: TopicName | None = None
    """By default `NAME.training`."""
    join: TopicName | None = None
    """By default `NAME.join`."""
    partitions: int = Field(default=12, ge=1, le=10_000)
    """Partitions of the messages, predictions and join topics, when streamclf creates them."""
    replication: int | None = Field(default=None, ge=1, le=32_767)
    """Replicas of the topics that streamclf creates. By default 3, or as many as there are brokers."""


class JoinSettings(Section):
    max_age: Duration = Field(default=7 * 86_400, ge=1)
    """How long a message can be labelled by its id alone. Topics that hold text expire at this age."""
    max_entries: int = Field(default=10_000_000, ge=1)
    """The most messages that can be labelled by id alone, over the whole fleet. Each costs 17 bytes."""
    grace: Duration = 300
    """How long a label that comes before its message waits, at least."""
    share: Share = 1
    """The share of messages, chosen by id hash, that the join log keeps."""


class MetricsSettings(Section):
    host: str = "127.0.0.1"
    """The address that serves `/metrics`, `/healthz` and `/readyz`. The image sets `0.0.0.0`."""
    port: int = Field(default=9464, ge=0, le=65_535)
    """Their port. 0 picks a free one, which is logged."""
    window: int = Field(default=10_000, ge=1, le=1_000_000)
    """How many of the newest scored ids precision and recall cover."""


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "streamclf"


class SnapshotSettings(Section):
    dir: Path = Field(default_factory=_cache_folder)
    """Where the model is cached for a fast start. By default `streamclf` in the user's cache folder."""
    period: Duration = 300
    """Time between snapshots, while the model changes. 0 turns them off."""


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], ANY_CASE] = "info"
    """The least severe event that is logged."""
