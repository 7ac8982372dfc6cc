"""Making a request's labels durable. All are checked against the model before any is sent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import msgspec

from streamclf.errors import BadInput
from streamclf.examples import Item, Label, row_of
from streamclf.fleet.live.lookup import Known, find_messages, whole_items
from streamclf.fleet.live.views import Views
from streamclf.formats.feedback import UNMAPPED, Feedback
from streamclf.ids import id_hash
from streamclf.limits import MAX_RECORD_BYTES
from streamclf.review.activity import Audit, Decision
from streamclf.review.examples import StoredExample
from streamclf.review.traffic import RecentMessage
from streamclf.training.label_index import text_digest
from streamclf.training.records import Example, Rank, Stamp
from streamclf.transport.protocol import Record, TopicPartition

_SEARCH_SECONDS = 3
# These stand in for the offsets of records that go by no feedback topic. They rise across restarts too.
_serials = count(time.time_ns() // 1000)


@dataclass(slots=True)
class _Target:
    """A label, and the message or example that it is about, as far as that is known here."""

    given: Feedback
    hashed_id: int
    # The digest of the text that its sender was shown.
    ref: int | None
    known: Known | None = None
    # Whether the label has to carry that text, since its id alone might be taken for another or would wait.
    needs_text: bool = False


def save_labels(
    views: Views, feedback: Sequence[Feedback], refs: Sequence[int | None], *, only_known: bool
) -> int:
    """Return how many records were sent, once they are durable. With `only_known`, refuse a stranger's id."""
    targets = [_Target(one, id_hash(one.id), ref) for one, ref in zip(feedback, refs, strict=True)]
    _resolve(views, targets, only_known)
    pending = views.activity.pending(views.examples, [target.hashed_id for target in targets])
    _check(views, targets, only_known)
    needing = [target for target in targets if target.needs_text and target.known]
    texts = whole_items(views, [target.known for target in needing if target.known])
    whole = {id(target): item for target, item in zip(needing, texts, strict=True)}
    values = [_encoded(target.given, whole.get(id(target))) for target in targets]
    audits, now, position = _audits(views, targets), int(time.time() * 1000), views.examples.state.position
    views.sender.submit(lambda: _send(views, [one.id.encode() for one in feedback], values)).result()
    decisions = []
    for target in targets:
        if (digest := _digest(target, pending.get(target.hashed_id))) is not None:
            pending[target.hashed_id] = Decision(target.hashed_id, digest, target.given.label, now, position)
            decisions.append(pending[target.hashed_id])
    views.activity.record(decisions=decisions, audits=audits)
    return len(values)


def _resolve(views: Views, targets: list[_Target], search_all: bool) -> None:
    examples = [views.examples.find(target.hashed_id, target.ref) for target in targets]
    # A row that was taught may share its id with a live message, and then a label by id is the message's.
    sought = {
        target.hashed_id
        for target, example in zip(targets, examples, strict=True)
        if target.given.label is not None
        and target.given.item is None
        and (example is None if target.ref is not None else search_all or (example and not example.key))
    }
    found = find_messages(views, sought, _SEARCH_SECONDS)
    for target, example in zip(targets, examples, strict=True):
        message, given = found.get(target.hashed_id) or views.traffic.get(target.hashed_id), target.given
        if target.ref is not None:
            target.known = example or (message if message and message.digest == target.ref else None)
            target.needs_text = True
        elif message is not None and given.label is not None:
            target.known = views.examples.find(target.hashed_id, message.digest) or message
            target.needs_text = message.reused
        else:
            target.known, target.needs_text = example, target.hashed_id in sought
        target.needs_text &= given.label is not None and given.item is None and given.model_version is None


def _check(views: Views, targets: list[_Target], only_known: bool) -> None:
    """Raise BadInput for the first label that a worker would have to dead-letter."""
    # Labels that are on their way may take the last place for a class, or decide on several labels or one.
    earlier = views.activity.pending_labels(views.examples)
    items = {index: one.given.item or (one.known and one.known.item) for index, one in enumerate(targets)}
    stand_in = next(filter(None, items.values()), None) or views.examples.any_item()
    labelled = [index for index, target in enumerate(targets) if target.given.label is not None]
    reasons = {}
    if stand_in:
        examples = [_example(stand_in, label) for label in earlier]
        examples += [_example(items[index] or stand_in, targets[index].given.label) for index in labelled]
        refusals = views.replica.refusals(examples).items()
        reasons = {labelled[at - len(earlier)]: reason for at, reason in refusals if at >= len(earlier)}
    for index, target in enumerate(targets):
        is_stranger = target.known is None and target.given.item is None and target.given.label is not None
        if target.hashed_id in views.edits.forgotten:
            reasons[index] = "the id was forgotten, and can never be labelled again"
        elif is_stranger and target.ref is not None:
            reasons[index] = "the text that its ref names is no longer known; send the label with its text"
        elif is_stranger and only_known:
            reasons[index] = "no message has this id; send the label with its text"
    if reasons:
        raise BadInput("labels[{}]: {}; nothing was saved".format(*min(reasons.items())))


def _example(item: Item, label: Label | None) -> Example:
    example = Example("", Stamp(Rank.FEEDBACK, 0, 0, 0), "labels", label=label)
    example.item = item
    return example


def _encoded(given: Feedback, text: Item | None) -> bytes:
    if given.label is None:
        return msgspec.json.encode({"id": given.id, "retract": True})
    record = {"id": given.id, "labels" if isinstance(given.label, list) else "label": given.label}
    if given.model_version is not None:
        record["model_version"] = given.model_version
    item = given.item or text
    value = msgspec.json.encode(record | row_of(item) if item else record)
    if len(value) > MAX_RECORD_BYTES and given.item:
        raise BadInput(f"the label of {given.id} takes over {MAX_RECORD_BYTES} bytes; nothing was saved")
    return value if len(value) <= MAX_RECORD_BYTES else msgspec.json.encode(record)


def _send(views: Views, keys: list[bytes], values: list[bytes]) -> None:
    fields, topic = views.settings.feedback, views.topics.feedback
    if fields.format == "json" and fields.envelope == "none":
        views.sender.writer.send(topic, keys, values, headers=[[UNMAPPED]] * len(values))
        return
    # JSON would break that topic's other readers, so the labels go where a worker would have passed them.
    partition, now = TopicPartition(topic, -1), int(time.time() * 1000)
    views.intake.feedback(
        [Record(partition, next(_serials), now, *pair, [UNMAPPED]) for pair in zip(keys, values, strict=True)]
    )


def _digest(target: _Target, earlier: Decision | None) -> int | None:
    """Return the digest by which to tell that a label has been learned, or None if there is no telling."""
    given, known = target.given, target.known
    if given.model_version is not None:
        return None
    if given.label is None:
        return earlier.digest if earlier else known.digest if isinstance(known, StoredExample) else None
    # Features alone mend the metadata of a text.
    if given.item is not None and not (isinstance(given.item, dict) and known):
        return text_digest(given.item)
    return known.digest if known else None


def _audits(views: Views, targets: list[_Target]) -> list[Audit]:
    """Guess the labelled messages of the audit sample, before the model has learned their labels."""
    messages: list[RecentMessage] = []
    for target in targets:
        known, given = target.known, target.given
        is_first = isinstance(known, RecentMessage) or (known is not None and known.guessed)
        if is_first and given.label is not None and views.activity.reason_of(target.hashed_id) == "audit":
            messages += filter(None, [views.traffic.get(target.hashed_id)])
    if not messages:
        return []
    answers, _, model_offset, *_ = views.replica.view.predict([one.item for one in messages])
    return [
        Audit(one.hashed_id, one.digest, guess, model_offset, views.examples.by_people)
        for one, guess in zip(messages, answers.guesses, strict=True)
    ]
