"""What the guarantees say that a fleet at rest must show, worked out the slow and obvious way."""

import json
import math
from collections import Counter, defaultdict

import pytest

from streamclf.classifier import Classifier
from streamclf.ids import id_hash
from streamclf.monitoring import catalogue
from streamclf.training.label_index import example_hash, text_digest
from streamclf.training.records import Rank
from streamclf.training.replay import catch_up, rebuild
from streamclf.training.snapshots import Snapshots
from streamclf.transport.protocol import partitions_of
from tests.simulation.world import CLASSES, GRACE, ROUTED, TEXTS
from tests.worker.in_memory import gauge

# These stand in for a label whose class was dropped before it was given, and after.
REFUSED, DROPPED = "(refused)", "(dropped)"


class Truth:
    """The training log, folded one record at a time."""

    def __init__(self, world):
        self.classifier = Classifier.from_settings(world.settings.model, world.settings.training)
        self.log = world.training_log()
        self.undone = _undone(self.log)
        self.examples = [(offset, record) for offset, record in self.log if "id" in record]
        self.erased = {offset for offset, example in self.examples if self._is_erased(offset, example)}
        self.refused = set()
        self.scores = {}
        # The offsets of examples that took the place of another text.
        self.replacing = []
        self._winners = {}
        delivered = set()
        for offset, example in self.examples:
            if offset in self.erased:
                continue
            if offset not in self.undone and _delivery(example) not in delivered:
                self._take(offset, example)
            if offset not in self.refused:
                delivered.add(_delivery(example))

    def figure(self, column):
        """Each class's precision (column 1) or recall (column 0)."""
        pairs = self.scores.values()
        right = Counter(actual for actual, predicted in pairs if actual == predicted)
        return {name: right[name] / n for name, n in Counter(pair[column] for pair in pairs).items() if name}

    def _is_erased(self, offset, example):
        return any(
            id_hash(example["id"]) in edit.get("id_hashes", ())
            or (offset < at and example["stamp"][1] < edit.get("before", 0))
            or (example["origin"] == "labels" and example["stamp"][1] < min(_times(edit)))
            for at, edit in self.log
        )

    def _renamed(self, label, since, given=math.inf, *, predicted=False):
        """A name means the class that last had it, but a prediction's name was that of a class then."""
        renames = [(at, one) for at, one in self.log if one["type"] in ("rename", "drop")]
        renames = [(at, one) for at, one in renames if at not in self.undone]
        later = [one for at, one in renames if at > since or given < one["issued"]]
        goes_to = {}
        for one in (
            () if predicted else (one for at, one in renames if at <= since and given >= one["issued"])
        ):
            old, new = one.get("old", one.get("name")), one.get("new", REFUSED)
            goes_to = {name: new if now == old else now for name, now in goes_to.items()}
            goes_to = {old: new} | goes_to | {new: new}
        label = goes_to.get(label, label)
        for one in later:
            label = one.get("new", DROPPED) if label == one.get("old", one.get("name")) else label
        return None if predicted and label == DROPPED else label

    def _take(self, offset, example):
        id_, text = example_hash(id_hash(example["id"]), example.get("key", 0)), example.get("text")
        given = example["stamp"][1] if example["origin"] == "labels" else math.inf
        label = self._renamed(example.get("label"), offset, given)
        stamp, content = self._winners.get(id_, ([], None))
        if example["stamp"] <= stamp and not example.get("replace"):
            return
        if example.get("by_id") and content and content[1] and content[0] != text:
            self.refused.add(offset)
            return
        if label == REFUSED:
            self.refused.add(offset)
            return
        stamp = example["stamp"]
        if label == DROPPED:
            label, stamp = None, [Rank.GUESSED, *stamp[1:]]
        if label is None:
            self.classifier.retract([id_])
            self.scores.pop(id_, None)
        elif content != (text, label):
            if self.classifier.refusals([text], [label]):
                self.refused.add(offset)
                return
            self.classifier.learn([text], [label], ids=[id_])
            if content and content[1] and content[0] != text:
                self.replacing.append(offset)
        if example.get("replace"):
            self.scores.pop(id_, None)
        if label and id_ in self.scores:
            self.scores[id_] = (label, self.scores[id_][1])
        elif label and (published := example.get("published")):
            self.scores[id_] = (
                label,
                self._renamed(published["label"], published["model_offset"], predicted=True),
            )
        self._winners[id_] = (stamp, (text, label))


def check(world):
    truth, letters = Truth(world), defaultdict(list)
    for record in world.records("dead-letters"):
        headers = dict(record.headers)
        letters[f"{headers['streamclf-source'].decode()}@{headers['streamclf-timestamp'].decode()}"].append(
            record
        )
    _check_messages(world, letters)
    _check_forwarding(world)
    _check_versions(world)
    _check_labels(world, truth, letters)
    _check_examples(world, truth)
    _check_models(world, truth)
    _check_commits(world)
    _check_discovery(world, truth)
    _check_erasure(world, truth)


def _check_messages(world, letters):
    messages = _messages(world)
    sent = Counter(one.row["id"] for one in messages)
    predicted = Counter(row["id"] for row in world.rows("predictions"))
    assert not sent - predicted, "messages were lost"
    for one in world.sent:
        if one.stamp[0] == Rank.INLINE and one not in messages:
            assert one.source in letters, "a bad message vanished"
    if world.exactly_once:
        assert predicted == sent, "predictions were repeated"
        # Before a new group's first good message, no input is committed.
        proven = [one.source for one in world.sent if one.stamp[0] == Rank.FEEDBACK or one in messages]
        assert all(len(letters.get(source, ())) <= 1 for source in proven), "dead letters were repeated"


def _check_forwarding(world):
    copies = Counter()
    for suffix in ROUTED:
        for record in world.records(suffix):
            label = dict(record.headers).get("streamclf-label")
            assert suffix == "team" or label != CLASSES[0].encode(), "a message went to the wrong topic"
            copies[json.loads(record.value)["id"], label and label.decode()] += 1
    sent = Counter(one.row["id"] for one in _messages(world))
    assert not sent - Counter(id_ for id_, _ in copies.elements()), "messages were not forwarded"
    if world.exactly_once:
        assert copies == Counter((row["id"], row["label"]) for row in world.rows("predictions"))


def _check_versions(world):
    answers = {}
    for row in world.rows("predictions"):
        if not row["model_version"].endswith("frozen"):
            question, answer = (
                (row["model_version"], row["fields"]["text"]),
                (row["label"], row["confidence"]),
            )
            assert answers.setdefault(question, answer) == answer, "one version gave two answers"


def _check_labels(world, truth, letters):
    labels = _labels(world)
    for one in _since(world.remade["training"], labels):
        same_id = [(offset, example) for offset, example in truth.examples if example["id"] == one.row["id"]]
        own = {offset for offset, example in same_id if tuple(example["stamp"]) == one.stamp}
        outranked = any(tuple(example["stamp"]) > one.stamp for _, example in same_id) or any(
            # A worker goes by the deleted log until it notices the new one.
            old.get("id") == one.row["id"] and tuple(old["stamp"]) > one.stamp
            for old in world.deleted_log
        )
        assert own - truth.refused or outranked or one.source in letters, f"a label vanished: {one}"
        for letter in letters.get(one.source, ()):
            assert json.loads(letter.value) == one.row
            if b"join window" in dict(letter.headers)["streamclf-reason"]:
                deadline = one.time + GRACE * 1000
                in_time = [
                    m
                    for m in _since(world.remade["join"], _messages(world))
                    if m.row["id"] == one.row["id"] and m.time < deadline
                ]
                assert not in_time, f"a label was missed though its message came in time: {one}"
                assert letter.timestamp >= deadline, f"a label was missed before its grace was over: {one}"
    for one in world.sent:
        if one.stamp[0] == Rank.FEEDBACK and one not in labels:
            assert one.source in letters, "bad feedback vanished"
    outcomes = world.outcomes
    changes = outcomes["learned"] + outcomes["corrected"] + outcomes["retracted"]
    assert changes <= len(labels), "a label was counted as learned twice"


def _check_examples(world, truth):
    """Each example holds what its user sent, and the prediction that was published for its message."""
    by_stamp = {one.stamp: one.row for one in _labels(world)}
    texts, predictions = defaultdict(list), defaultdict(list)
    for one in _messages(world):
        texts[one.row["id"]].append(one.row["text"])
    for row in world.rows("predictions"):
        predictions[row["id"]].append((row["fields"]["text"], row["label"]))
    for offset in truth.replacing:
        example = dict(truth.examples)[offset]
        sent = by_stamp.get(tuple(example["stamp"]), {})
        asked = example.get("replace") or (example["stamp"][0] == Rank.FEEDBACK and "text" in sent)
        # A rollback can bring back a text that was gone when a label was sent, and `teach` can race one.
        assert asked or truth.undone or example["origin"] == "teach", (
            f"a text was replaced unasked: {example}"
        )
    for offset, example in truth.examples:
        if example["origin"] != "labels":
            continue
        row, id_ = by_stamp[tuple(example["stamp"])], example["id"]
        assert (id_, example.get("label")) == (row["id"], row.get("label"))
        if "published" not in example:
            assert example["stamp"][0] != Rank.INLINE, "an inline label was not scored"
        elif len(set(texts[id_])) == 1 and not world.remade["join"] and not world.outputs_diverged:
            assert example["published"]["label"] == predictions[id_][0][1]
        elif not world.outputs_diverged:
            versions = [one for _, one in truth.examples if _name(one) == _name(example)]
            digests = {example.get("key"), *(text_digest(one.get("text")) for one in versions)}
            own = [label for text, label in predictions[id_] if text_digest(text) in digests]
            # An id's first example is scored against the id's first prediction in the join log of the time.
            own += _first_predictions(world, id_, predictions[id_]) * bool(own)
            assert example["published"]["label"] in (own or [label for _, label in predictions[id_]])
        if "text" in row:
            assert example["text"] == row["text"]
        elif "label" in row:
            earlier = [
                other.get("text") for at, other in truth.examples if at < offset and other["id"] == id_
            ]
            assert example["text"] in [*texts[id_], *earlier]


def _first_predictions(world, id_, predictions):
    """Return the label of the id's first prediction, and of its first since the join topic was made again."""
    since = _since(world.remade["join"] or math.inf, _messages(world))
    first_text = next((one.row["text"] for one in since if one.row["id"] == id_), None)
    return [predictions[0][1], *(label for text, label in predictions if text == first_text)]


def _check_models(world, truth):
    expected, afresh = _answers(truth.classifier), rebuild(world.log, world.settings)
    Snapshots(world.settings, world.log.manifest).save(afresh)
    restored = catch_up(world.log, world.settings)
    assert restored.restored_position == afresh.state.position
    for replica in [afresh, restored, *(pod.replica for pod in world.pods)]:
        assert replica.version == afresh.version
        assert _answers(replica.classifier) == expected
        assert replica.state.quality.counts.tables() == afresh.state.quality.counts.tables()
        assert replica.state.audit.counts.tables() == afresh.state.audit.counts.tables()
    for pod in world.pods:
        assert gauge(pod.service, catalogue.RECALL) == pytest.approx(truth.figure(0))
        assert gauge(pod.service, catalogue.PRECISION) == pytest.approx(truth.figure(1))


def _check_commits(world):
    """An offset that is stuck loses nothing at first, but it hides a label that will never be done."""
    topics = world.transport.describe([f"streamclf.{name}" for name in ("messages", "feedback", "join")])
    partitions = partitions_of(topics)
    committed = world.transport.committed("streamclf", partitions)
    for partition, (_, end) in world.transport.watermarks(partitions).items():
        if end:
            assert committed[partition].offset == end, f"{partition} is not committed to its end"
    assert [pod.service.unready() for pod in world.pods] == [None] * len(world.pods)


def _check_discovery(world, truth):
    """The fleet has rested since the last edit, so its newest run shows no message that was forgotten."""
    forgotten = {hashed for _, edit in truth.log for hashed in edit.get("id_hashes", ())}
    rows = world.rows("clusters")
    newest = [row for row in rows if row["run"]["id"] == rows[-1]["run"]["id"]]
    shown = {id_hash(example["id"]) for row in newest for example in row.get("examples", ())}
    assert not shown & forgotten, "a forgotten message is in the newest clusters"


def _check_erasure(world, truth):
    if truth.erased:
        world.now += world.settings.join.max_age
        world.run(5, step=1)
        world.cluster.clean()
        left = {record.offset for record in world.records("training")}
        assert not truth.erased & left, "erased text is still in the training log"


def _undone(log):
    undone, limit = set(), float("inf")
    for offset, record in reversed(log):
        if offset > limit:
            undone.add(offset)
        elif record["type"] == "rollback":
            limit = record["to"]
    return undone


def _times(prune):
    return prune.get("before", 0), prune.get("issued", 0)


def _name(example):
    return example["id"], example.get("key", 0)


def _delivery(example):
    return example["id"], *example["stamp"]


def _since(time, sent):
    return [one for one in sent if one.time >= time]


def _messages(world):
    return [one for one in world.sent if one.stamp[0] == Rank.INLINE and "text" in one.row]


def _labels(world):
    return [one for one in world.sent if one.row.get("label") or one.row.get("retract")]


def _answers(classifier):
    predictions = classifier.predict(TEXTS)
    return classifier.classes, predictions.labels, predictions.guesses, predictions.confidences
