"""Records as releases have stored them. These files never change: a new format gets new ones."""

import base64
import json
from pathlib import Path

from streamclf.ids import id_hash
from streamclf.labels.blocks import Kind, read_block
from streamclf.settings import Settings
from streamclf.training.export import read_export
from streamclf.training.log import TrainingLog
from streamclf.training.records import Example, Forget, Published, Rank
from streamclf.training.replay import rebuild
from streamclf.training.writer import ExampleWriter
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.protocol import Topic
from tests.worker.in_memory import MemoryFleet

HERE = Path(__file__).parent


def stored(name):
    return [json.loads(line) for line in (HERE / name).read_bytes().splitlines()]


def message_in(block, id_):
    first = block.message(block.ids.index(id_), None, 0)
    return first.item, first.published


def assert_is_the_golden_model(replica):
    assert not replica.state.frozen
    assert replica.classifier.classes == {"card": 2, "refund": 2, "app": 3}
    assert replica.state.quality.scored() == [
        (id_hash("m2"), ["refund"], ["refund"]),
        (id_hash("m1"), ["card"], ["card"]),
        (id_hash("m4"), ["app"], []),
    ]


def test_a_training_log_in_format_1_replays():
    transport, records = MemoryTransport(), stored("training-1.jsonl")
    transport.create({"streamclf.training": Topic(1, {"cleanup.policy": "compact"})})
    writer = transport.writer()
    keys, values = ([one[part] and one[part].encode() for one in records] for part in ("key", "value"))
    writer.send("streamclf.training", keys, values)
    writer.flush(1)
    kinds = {json.loads(value)["type"] for value in values if value}
    assert kinds == {"manifest", "example", "rename", "rollback", "forget", "prune", "tick"}
    replica = rebuild(TrainingLog(transport, Settings()), Settings())
    assert_is_the_golden_model(replica)
    assert replica.state.edits.forgotten == {id_hash("gone")}


def test_an_export_in_format_1_imports():
    *examples, forgotten = [
        row for _, row in read_export((HERE / "export-1.jsonl").read_bytes().splitlines())
    ]
    assert all(isinstance(example, Example) for example in examples)
    assert forgotten == Forget([id_hash("gone")])
    fleet = MemoryFleet()
    with ExampleWriter(fleet.log, fleet.replica(), "import") as writer:
        writer.add_exported(examples)
        writer.send()
    assert_is_the_golden_model(fleet.replica())


def test_a_join_log_in_format_1_opens():
    messages, events, fences = {}, {}, []
    for record in stored("join-1.jsonl"):
        block = read_block(base64.b64decode(record["value"]))
        assert {hashed_id % 2 for hashed_id in block.hashes.tolist()} <= {record["partition"]}
        if block.kind is Kind.MESSAGES:
            opened = block.messages()
            assert block.hashes.tolist() == list(map(id_hash, opened.ids))
            messages |= {id_: message_in(opened, id_) for id_ in opened.ids}
        elif block.kind is Kind.LABELS:
            events |= {event.id: event for event in block.labels()}
        else:
            fences.append(block.fence_time())
    assert messages["m1"] == ("where is my card", Published("card", 6, audit=False))
    assert messages["m5"][0] == {"amount": 12.5, "country": "fr"}
    assert (events["m2"].stamp.rank, events["m2"].item, events["c"].label) == (
        Rank.INLINE,
        "a refund please",
        None,
    )
    assert events["m1"].source[3:] == (b"k", b'{"id": "m1", "label": "card"}', [("h", b"v")])
    assert fences[0] >= events["never sent"].routed_at
