"""The workers' model settings, left where commands can read them, so that both compute one model.

They travel as the note on the group's committed offset of the feedback topic.
"""

import json

from streamclf.errors import StreamclfError
from streamclf.settings import Settings
from streamclf.topics import TopicNames
from streamclf.transport.protocol import OffsetAndMetadata, TopicPartition, Transport

_SECTIONS = {"model", "training"}


def recipe_of(settings: Settings) -> str:
    return settings.model_dump_json(include=_SECTIONS, exclude_defaults=True)


def with_fleets_recipe(settings: Settings, transport: Transport) -> Settings:
    """What the user has set stands. Before any worker has run, so does the rest."""
    names = TopicNames.of(settings)
    if not transport.describe([names.feedback]):
        return settings
    partition = TopicPartition(names.feedback, 0)
    metadata = transport.committed(settings.group, [partition]).get(partition, OffsetAndMetadata(0)).metadata
    own = settings.model_dump(include=_SECTIONS, exclude_unset=True)
    try:
        theirs = json.loads(metadata or "{}")
        merged = Settings.model_validate(
            {name: theirs.get(name, {}) | own.get(name, {}) for name in _SECTIONS}
        )
    except ValueError:
        raise StreamclfError(
            "this release does not know the workers' model settings; use the workers' release"
        ) from None
    return settings.model_copy(update={name: getattr(merged, name) for name in _SECTIONS})
