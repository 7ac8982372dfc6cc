import json
import socket

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamclf.tickets import tickets
from tests.fleet.harness import until, write_rows

GOOD = {"id": "good", "text": "my new card has not arrived"}
BROKER_LIMIT = 1_048_588


def one_line(done):
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("\n") == 1
    return done.stderr


def test_a_bad_record_costs_one_dead_letter_that_fits(fleet):
    fleet.create("messages")
    fleet.create("dead-letters")
    bad = [
        b"{",
        b"\xff\xfe",
        b"[]",
        b"",
        b'{"text": {}}',
        rb'{"text": "cut \ud83d"}',
        b'{"text": "x", "more": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        json.dumps({"text": "x" * (BROKER_LIMIT - 100)}).encode(),
    ]
    fleet.send("messages", [*bad, None])
    fleet.send("messages", [GOOD], key=None)
    (worker,) = fleet.start_ready()
    assert fleet.tail("predictions").wait(1)[0].key() is None
    assert worker.stop() == 0
    letters = fleet.tail("dead-letters").wait(len(bad))
    assert [letter.value() for letter in letters[:-1]] == bad[:-1]
    assert bad[-1].startswith(letters[-1].value())
    for offset, letter in enumerate(letters):
        assert dict(letter.headers())["streamclf-source"] == f"{fleet.topic('messages')}:0:{offset}".encode()
        assert len(dict(letter.headers())["streamclf-reason"]) > 10
    assert fleet.committed() == {0: len(bad) + 2}


def test_a_restart_reports_what_aged_out_and_rebuilds_a_damaged_snapshot(fleet):
    fleet.create("messages")
    fleet.teach(*tickets(1200))
    fleet.send("messages", [GOOD])
    (worker,) = fleet.start_ready()
    fleet.tail("predictions").wait(1)
    (snapshot,) = until(lambda: list((fleet.folder / "snapshots").glob("*.npz")))
    assert worker.stop() == 0

    snapshot.write_bytes(snapshot.read_bytes()[:5000])
    fleet.send("messages", [GOOD | {"id": number} for number in range(10)])
    admin = AdminClient({"bootstrap.servers": fleet.bootstrap, "log_level": 0})
    for deletion in admin.delete_records([TopicPartition(fleet.topic("messages"), 0, 8)]).values():
        deletion.result()
    # Both logs now end in a transaction marker.
    producer = Producer({"bootstrap.servers": fleet.bootstrap, "transactional.id": f"{fleet.name}-upstream"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(fleet.topic("messages"), json.dumps(GOOD | {"id": "aborted"}))
    producer.produce(fleet.topic("training"), b"aborted", key=b"key")
    producer.flush()
    producer.abort_transaction()

    (worker,) = fleet.start_ready()
    assert sorted(row["id"] for row in fleet.tail("predictions").rows(4)) == ["7", "8", "9", "good"]
    assert worker.series("streamclf_offsets_lost_total") == {fleet.topic("messages"): 7}
    assert worker.events("offsets aged out")[0]["lost"] == 7
    assert worker.events("the snapshot is unusable")
    assert worker.metric("streamclf_model_examples") == 1200
    until(lambda: fleet.committed() == {0: 13})
    until(lambda: worker.metric("streamclf_consumer_lag") == worker.metric("streamclf_learning_lag") == 0)


def test_an_unreachable_broker_and_a_missing_topic_are_one_line_each(fleet):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        assert nowhere in one_line(fleet.cli("run", "--bootstrap", nowhere, check=False))
    assert "topic absent does not exist" in one_line(fleet.cli("run", "--input", "absent", check=False))
    assert "check --name" in one_line(fleet.cli("model", "status", check=False))


def test_a_wrong_field_is_named_by_check_and_stops_the_worker_until_it_is_mended(fast_fleet):
    fleet = fast_fleet
    fleet.settings["input__topics"] = fleet.create("tickets", 2)
    fleet.send("tickets", [{"id": number, "ticket": {"body": GOOD["text"]}} for number in range(150)])
    fleet.send("tickets", [{"id": "odd", "note": GOOD["text"]}])

    checked = fleet.cli("check", check=False)
    assert checked.returncode == 1
    assert "Fields seen: id, ticket.body" in checked.stdout
    assert "a first start would classify 151 messages" in checked.stdout
    assert f"--topic {fleet.topic('training')} --partitions 1" in checked.stdout

    stopped = fleet.cli("run", check=False)
    assert stopped.returncode == 1
    assert "ticket.body" in stopped.stderr.splitlines()[-1]
    assert "Traceback" not in stopped.stderr
    assert fleet.committed("tickets") == {}
    assert len(fleet.tail("dead-letters").read()) < 100

    fleet.settings["input__text_field"] = "ticket.body"
    assert GOOD["text"] in fleet.cli("check").stdout
    (worker,) = fleet.start_ready()
    fleet.tail("predictions").wait(150)
    assert worker.stop() == 0
    assert sum(fleet.json("dead-letters", "list").values()) >= 1
    fleet.cli("dead-letters", "replay", "--yes", input__text_field="ticket.body,note")
    assert "odd" in {row["id"] for row in fleet.tail("predictions").rows(151)}
    assert fleet.json("dead-letters", "list") == {}


def test_teach_sends_nothing_from_a_file_with_a_bad_row(fast_fleet):
    rows = [{"text": "fine", "label": label} for label in ["a", "b"] * 1500 + ["one too many"]]
    file = write_rows(fast_fleet.folder / "mixed.jsonl", rows)
    refused = fast_fleet.cli("teach", file, check=False, model__max_classes=2)
    assert "mixed.jsonl, row 3001" in one_line(refused)
    assert fast_fleet.json("model", "status")["examples"] == 0
    capped = fast_fleet.cli(
        "teach", "-", stdin="text,label\nred,a\nblue,b\ngreen,\npink,a\n", training__max_examples=2
    )
    assert "1 of the oldest examples will be pushed out" in capped.stdout
    assert "skipped 1 row with no label" in capped.stderr


def test_a_training_topic_that_would_lose_examples_is_refused(fast_fleet):
    fast_fleet.create("training")
    assert "cleanup.policy" in one_line(fast_fleet.cli("run", check=False))
