"""Forwards each classified record to the topics of its labels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from streamclf.errors import RetriableError
from streamclf.examples import Label, hashable
from streamclf.formats.dead_letters import DeadLetters, record_size
from streamclf.limits import MAX_HOPS
from streamclf.monitoring import catalogue
from streamclf.monitoring.metrics import Metrics
from streamclf.serving.routes import ABSTAINED_HEADER, LABEL_HEADER, Route, RoutingTable
from streamclf.settings.routing import RoutingSettings
from streamclf.topics import forwarding_limit, is_compacted
from streamclf.training.edits import Edits
from streamclf.training.view import VersionedPredictions
from streamclf.transport.batches import RecordBatch
from streamclf.transport.protocol import Batch, Headers, Record, Sender, Topic

# A record has this once it has been forwarded more than once, as from a department's fleet to a team's.
_HOPS_HEADER = "streamclf-hops"
_ROUTE_HEADERS = frozenset([LABEL_HEADER, ABSTAINED_HEADER, _HOPS_HEADER])
# A character of a header's name takes up to four bytes, and its lengths take up to ten.
_CHAR_BYTES, _HEADER_BYTES = 4, 10


class Outgoing(NamedTuple):
    """The records of a batch that go to one topic, by their indices, with the headers that they get."""

    topic: Topic
    rows: list[int]
    headers: list[Headers]


class Forwarder:
    """Sends with the group member's producer, so a record is forwarded in the commit of its prediction."""

    def __init__(
        self,
        settings: RoutingSettings,
        topics: Callable[[], Mapping[str, Topic]],
        sender: Sender,
        dead_letters: DeadLetters,
        metrics: Metrics,
    ) -> None:
        """`topics` returns the topics that are known to exist, without waiting for a broker."""
        self._settings, self._topics = settings, topics
        self._sender, self._dead_letters, self._metrics = sender, dead_letters, metrics
        self._table = RoutingTable(settings, Edits())
        for topic in settings.routed_topics:
            metrics.count(catalogue.FORWARDED, topic, 0)

    def forwarding(
        self, batch: Batch, rows: Sequence[int], scored: VersionedPredictions
    ) -> Callable[[], None]:
        """Return a call that forwards these records. If a topic is missing, raise `RetriableError` now."""
        if not self._settings.routed_topics:
            return lambda: None
        routes = self.routes(scored.predictions.labels, scored.predictions.reasons, scored.edits)
        prepared = self.prepare(batch, rows, routes)
        self._metrics.count(catalogue.NOT_FORWARDED, "no_topic", routes.count([]))
        return partial(self.send, batch, prepared)

    def routes(
        self, labels: Sequence[Label | None], reasons: Sequence[str | None], edits: Edits
    ) -> list[list[Route]]:
        """Return each prediction's routes."""
        if edits is not self._table.edits:
            self._table = RoutingTable(self._settings, edits)
        keys: Iterable[Any] = hashable(labels) if list in set(map(type, labels)) else labels
        return list(map(cache(self._table.routes), keys, reasons))

    def prepare(
        self, batch: Batch, rows: Iterable[int], routes: Iterable[list[Route]]
    ) -> dict[str, Outgoing]:
        """Group these records by topic. Raise `RetriableError` if one of the topics does not exist."""
        theirs = batch.headers()
        groups: dict[str, tuple[list[int], list[Headers]]] = defaultdict(lambda: ([], []))
        for row, own_routes in zip(rows, routes, strict=True):
            for topic, ours in own_routes:
                indices, headers = groups[topic]
                indices.append(row)
                headers.append(_passed_on(original) + ours if (original := theirs[row]) else ours)
        return {name: Outgoing(self._existing(name), *group) for name, group in groups.items()}

    def send(self, batch: Batch, prepared: Mapping[str, Outgoing]) -> None:
        """Send what was prepared. A record that its topic would refuse becomes a dead letter."""
        for name, (topic, rows, headers) in prepared.items():
            keys, values = ([column[row] for row in rows] for column in (batch.keys, batch.values))
            if _may_refuse(topic, keys, values, headers):
                records = [
                    batch.record(row)._replace(headers=own) for row, own in zip(rows, headers, strict=True)
                ]
                records = [record for record in records if self._admitted(name, topic, record)]
                keys, values = [one.key for one in records], [one.value for one in records]
                headers = [one.headers for one in records]
            self._sender.send(name, keys, values, headers=headers)
            self._metrics.count(catalogue.FORWARDED, name, len(values))

    def replay(self, records: list[Record], edits: Edits) -> None:
        """Try dead letters of the kind `routed` again. Their headers hold the labels that they were given."""
        table = RoutingTable(self._settings, edits)
        prepared: dict[str, Outgoing] = {}
        for row, record in enumerate(records):
            if not (routes := table.routes(_label_in(record.headers))):
                self._dead_letters.send(record, "routed", "no routed topic takes its label any more")
                self._metrics.count(catalogue.NOT_FORWARDED, "dead_lettered")
            for name, _ in routes:
                outgoing = prepared.setdefault(name, Outgoing(self._existing(name), [], []))
                outgoing.rows.append(row)
                outgoing.headers.append(record.headers)
        self.send(RecordBatch(records), prepared)

    def _existing(self, name: str) -> Topic:
        if (topic := self._topics().get(name)) is None:
            raise RetriableError(f"routed topic {name} does not exist")
        return topic

    def _admitted(self, name: str, topic: Topic, record: Record) -> bool:
        if _hops(record.headers) > MAX_HOPS:
            reason = f"it was forwarded {MAX_HOPS} times already, so topic {name} is part of a loop"
        elif record.key is None and is_compacted(topic):
            reason = f"it has no key, and topic {name} is compacted"
        elif record_size(record) > forwarding_limit(topic):
            reason = f"it is too large for topic {name}; raise its max.message.bytes"
        else:
            return True
        self._dead_letters.send(record, "routed", reason)
        self._metrics.count(catalogue.NOT_FORWARDED, "dead_lettered")
        return False


def was_forwarded(headers: Headers) -> bool:
    return any(name in _ROUTE_HEADERS for name, _ in headers)


def _passed_on(headers: Headers) -> Headers:
    """Return a record's own headers. Those of an earlier forwarding give way to a count of them."""
    kept = [header for header in headers if header[0] not in _ROUTE_HEADERS]
    if len(kept) < len(headers):
        kept.append((_HOPS_HEADER, b"%d" % (_hops(headers) + 1)))
    return kept


def _hops(headers: Headers) -> int:
    counted = dict(headers).get(_HOPS_HEADER) or b""
    return int(counted[:9]) if counted.isdigit() else 1


def _label_in(headers: Headers) -> list[str] | None:
    values = [value for name, value in headers if name == LABEL_HEADER]
    return [value.decode(errors="replace") for value in values if value] if values else None


def _may_refuse(
    topic: Topic, keys: list[bytes | None], values: list[bytes | None], headers: list[Headers]
) -> bool:
    """Say, without a look at each record, whether `_admitted` could refuse any of them."""
    size = sum(max(map(len, filter(None, column)), default=0) for column in (keys, values))
    pairs = list(chain.from_iterable(headers))
    names = set(map(itemgetter(0), pairs))
    longest_value = max(map(len, filter(None, map(itemgetter(1), pairs))), default=0)
    size += max(map(len, headers)) * (_CHAR_BYTES * max(map(len, names)) + longest_value + _HEADER_BYTES)
    return size > forwarding_limit(topic) or _HOPS_HEADER in names or (is_compacted(topic) and None in keys)
