"""Finding an id's message or example, with all of its text."""

from collections.abc import Collection, Sequence
from contextlib import closing

from streamclf.errors import RetriableError
from streamclf.examples import Item
from streamclf.fleet.live.views import Views
from streamclf.review.examples import StoredExample
from streamclf.review.traffic import RecentMessage, messages_in, search
from streamclf.training.records import Example
from streamclf.transport.protocol import Fetched, Record, TopicPartition

_FETCH_SECONDS = 10

Known = RecentMessage | StoredExample


def find_messages(views: Views, hashed_ids: Collection[int], seconds: float) -> dict[int, RecentMessage]:
    """Return these ids' newest messages: from memory, or else from a search of the join log."""
    found = {hashed_id: one for hashed_id in hashed_ids if (one := views.traffic.get(hashed_id))}
    if missing := [hashed_id for hashed_id in hashed_ids if hashed_id not in found]:
        found |= search(views.transport, views.join_partitions, missing, seconds)
    return {hashed_id: one for hashed_id, one in found.items() if views.traffic.may_show(one)}


def whole_items(views: Views, known: Sequence[Known]) -> list[Item | None]:
    """Return each one's item uncut, or None if its record has left its topic."""
    places = {index: _place(views, one) for index, one in enumerate(known) if not one.whole}
    records = _fetch(views, set(places.values())) if places else {}
    return [
        _item_in(views, records[places[index]], one) if index in places else one.item
        for index, one in enumerate(known)
    ]


def _place(views: Views, known: Known) -> tuple[TopicPartition, int]:
    return known.position if isinstance(known, RecentMessage) else (views.log.partition, known.offset)


def _fetch(views: Views, places: set[tuple[TopicPartition, int]]) -> Fetched:
    wanted: dict[TopicPartition, list[int]] = {}
    for partition, offset in places:
        wanted.setdefault(partition, []).append(offset)
    with closing(views.transport.fetcher()) as fetcher:
        records = fetcher.fetch(wanted, _FETCH_SECONDS)
    if len(records) < len(places):
        raise RetriableError("Kafka did not give a message's text in time")
    return records


def _item_in(views: Views, record: Record | None, known: Known) -> Item | None:
    if record is None:
        return None
    if isinstance(known, StoredExample):
        return stored.item if isinstance(stored := views.log.decode(record), Example) else None
    messages = messages_in(record, {known.hashed_id}, chars=None)
    return next((one.item for one in messages if one.digest == known.digest), None)
