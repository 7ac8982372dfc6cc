import json
from datetime import UTC, datetime

import pytest

from streamclf.tickets import tickets
from tests.fleet.harness import FleetHarness, until, write_rows

CRASH = "the app keeps crashing, should I reinstall the app?"


def outcomes(worker):
    return {name: count for name, count in worker.series("streamclf_feedback_total").items() if count}


def figures(worker):
    return [worker.series(f"streamclf_{name}") for name in ("precision", "recall", "model_examples")]


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_labels_by_id_are_joined_corrected_retracted_or_dead_lettered(fleet, delivery):
    fleet.settings |= {"kafka__delivery": delivery, "fleet__instance": "pod-0"}
    fleet.teach(*tickets(60))
    (worker,) = fleet.start_ready()
    assert figures(worker) == [{}, {}, {(): 60}]

    fleet.send("feedback", [{"id": 7, "label": "app_crash"}], key="any key")
    until(lambda: worker.metric("streamclf_labels_waiting") == 1)
    fleet.send("messages", [{"id": id_, "text": CRASH} for id_ in ("7", "wavers", "after restart")])
    until(lambda: outcomes(worker) == {"learned": 1})

    fleet.send(
        "feedback", [{"id": "wavers", "label": label} for label in ["fees"] * 2 + ["app_crash"] * 3], key=None
    )
    until(lambda: sum(outcomes(worker).values()) == 6)
    assert figures(worker) == [{"app_crash": 1}, {"app_crash": 1}, {(): 62}]
    fleet.send("feedback", [{"id": "wavers", "retract": True}, {"id": "7", "label": None}])
    until(lambda: outcomes(worker).get("retracted") == outcomes(worker).get("invalid") == 1)
    assert worker.series("streamclf_support")["app_crash"] == 1

    assert worker.stop() == 0
    fleet.send("messages", [{"id": "backlog", "text": CRASH}])
    (worker,) = fleet.start_ready(join__grace=1)
    assert "backlog" in {row["id"] for row in fleet.tail("predictions").rows(4)}
    fleet.send("feedback", [{"id": "after restart", "label": "fees"}, {"id": "unheard of", "label": "fees"}])
    until(lambda: outcomes(worker) == {"learned": 1, "missed": 1})
    assert figures(worker) == [{"app_crash": 0.5}, {"app_crash": 1, "fees": 0}, {(): 62}]
    letters = fleet.tail("dead-letters").wait(2)
    assert [json.loads(letter.value())["id"] for letter in letters] == ["7", "unheard of"]
    assert b"join window" in dict(letters[1].headers())["streamclf-reason"]
    assert len(fleet.tail("predictions").read()) == 4


def test_the_model_commands_mend_a_running_fleet_and_move_it(fast_fleet):
    fleet = fast_fleet
    texts, labels = tickets(60)
    fleet.teach(texts, labels, ids=range(60))
    (worker,) = fleet.start_ready()
    first = fleet.json("model", "status")
    probes = write_rows(fleet.folder / "probes.jsonl", [{"text": text} for text in tickets(20, seed=5)[0]])

    def answers(asked):
        return [json.loads(line)["confidence"] for line in asked.cli("classify", probes).stdout.splitlines()]

    def after(*command):
        fleet.cli("model", *command, stdin="y\n")
        status = fleet.json("model", "status")
        until(lambda: worker.metric("streamclf_model_offset") == int(status["version"].rpartition("-")[2]))
        assert worker.metric("streamclf_model_examples") == status["examples"]
        return status

    cutoff = datetime.now(UTC).isoformat()
    fleet.teach(["later text", "later words"], ["later", "latest"])
    assert "--yes" in fleet.cli("model", "rename", "fees", "refund", check=False).stderr
    merged = after("rename", "Fees", "refund")
    assert merged["classes"]["refund"] == first["classes"]["refund"] + first["classes"]["fees"]
    assert [step["cause"] for step in merged["history"]] == ["teach", "teach", "rename"]
    assert after("forget", "3", "4")["examples"] == 60

    fleet.cli("model", "export", backup := fleet.folder / "backup.jsonl.gz")
    assert fleet.json("evaluate", backup)["per_class"].keys() == merged["classes"].keys()
    with FleetHarness(fleet.bootstrap, f"{fleet.name}-copy", "kafka-python", fleet.folder) as copy:
        copy.cli("model", "import", backup)
        assert answers(copy) == answers(fleet)
        assert copy.teach([texts[3]], [labels[3]], ids=[3])["forgotten"] == 1

    assert after("rollback", merged["history"][1]["version"])["classes"].keys() >= {"fees", "later"}
    assert after("prune", "--before", cutoff)["classes"] == {"later": 1, "latest": 1}


def test_forgotten_text_leaves_the_brokers_disk(own_broker, tmp_path):
    secret = "my card number is quite confidential"
    settings = {"join__max_age": 3, "snapshot__period": 1, "discovery__period": 1}
    with FleetHarness(own_broker.bootstrap, "erasing", "librdkafka", tmp_path, **settings) as fleet:
        fleet.teach(*tickets(30))
        (worker,) = fleet.start_ready()
        fleet.send("messages", [{"id": "t1", "text": secret}])
        fleet.send("feedback", [{"id": "t1", "label": "unmentionable"}])
        until(lambda: outcomes(worker) == {"learned": 1})

        def holders():
            """The label stands for the example: it is in snapshots too, and survives compression whole."""
            found = set()
            for path in [
                *(own_broker.folder / "data").glob("erasing*/*"),
                *(tmp_path / "snapshots").glob("*"),
            ]:
                try:
                    if any(word in path.read_bytes() for word in (b"unmentionable", b"confidential")):
                        found.add(path.parent.name.removeprefix("erasing.").partition("-")[0])
                except FileNotFoundError:
                    continue
            return found

        until(lambda: holders() >= {"training", "snapshots"})
        assert "will have left" in fleet.cli("model", "forget", "t1", "--yes").stdout
        until(lambda: not holders(), "the text to leave")
        assert worker.stop() == 0
        (worker,) = fleet.start_ready(snapshot__dir=tmp_path / "empty")
        assert worker.metric("streamclf_model_examples") == 30
