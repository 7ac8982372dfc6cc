import json
import subprocess

import pytest
from sklearn.metrics import precision_recall_fscore_support

from streamclf.tickets import NEW_SUBJECT, SUBJECTS, tickets
from tests.broker.fixtures import on_each_kafka_version
from tests.fleet.harness import until, write_rows


def messages(texts, prefix):
    return [{"id": f"{prefix}{number}", "text": text} for number, text in enumerate(texts)]


def labelled(rows, labels):
    return [row | {"label": label} for row, label in zip(rows, labels, strict=True)]


@on_each_kafka_version
def test_a_fleet_classifies_learns_scores_and_holds_one_model(fleet):
    fleet.teach(*tickets(30))
    workers = fleet.start_ready(3)
    predictions = fleet.tail("predictions")

    texts, labels = tickets(600, seed=1)
    inline = labelled(messages([*texts, "qqq zzz"], "inline"), [*labels, "fees"])
    fleet.send("messages", inline)
    published = {row["id"]: row["label"] for row in predictions.rows(len(inline))}
    truth, answers = [row["label"] for row in inline], [published[row["id"]] or "" for row in inline]
    assert "" in answers
    expected = precision_recall_fscore_support(truth, answers, labels=SUBJECTS)
    for worker in workers:
        until(lambda worker=worker: worker.metric("streamclf_scored") == len(inline))
        for measure, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
            assert worker.series(f"streamclf_{measure}") == pytest.approx(
                dict(zip(SUBJECTS, values, strict=True))
            )

    texts, labels = tickets(600, seed=2)
    late = messages(texts, "late")
    fleet.send("messages", late)
    rows = predictions.rows(len(inline) + len(late))[len(inline) :]
    right = sum((row["label"] or row["guess"]) == labels[int(row["id"].removeprefix("late"))] for row in rows)
    assert right > 0.86 * len(late)
    fleet.send("feedback", labelled(late[:300], labels[:300]))
    fleet.send("feedback", labelled([{"id": row["id"]} for row in late[300:]], labels[300:]), key=None)
    until(lambda: fleet.total("streamclf_feedback_total", "learned") == len(inline) + len(late))

    workers += fleet.start_ready(1)
    until(lambda: all(worker.metric("streamclf_model_examples") == 30 + 1201 for worker in workers))
    fleet.send("messages", messages([texts[0]] * 100, "probe"))
    probes = predictions.rows(1301)[1201:]
    status = fleet.json("model", "status")
    assert {(row["model_version"], row["confidence"]) for row in probes} == {
        (status["version"], probes[0]["confidence"])
    }
    assert status["examples"] == sum(status["classes"].values()) == 1231

    file = write_rows(fleet.folder / "probe.jsonl", [{"text": texts[0]}])
    assert json.loads(fleet.cli("classify", file).stdout)["confidence"] == probes[0]["confidence"]

    assert [worker.stop() for worker in workers] == [0] * 4
    assert len({record.key() for record in predictions.read()}) == len(predictions.records) == 1301
    assert sum(fleet.committed().values()) == 1301
    for worker in workers:
        assert all(json.loads(line)["event"] for line in worker.log.splitlines())
        assert "password is" not in worker.log


def test_a_new_subject_is_announced_once_and_promoted_over_no_persons_label(fast_fleet):
    fleet = fast_fleet
    fleet.settings |= {"discovery__period": 1, "discovery__window": 2000}
    fleet.teach(*tickets(600))
    fleet.start_ready(2)
    fleet.send("messages", messages(tickets(900, seed=1)[0], "old"))
    fleet.send("messages", messages(tickets(100, seed=2, subjects=[NEW_SUBJECT])[0], "new"))
    clusters = fleet.tail("clusters")

    def about_new_subject(rows):
        return [
            row
            for row in rows
            if row["novel"] and all(one["id"].startswith("new") for one in row["examples"])
        ]

    until(lambda: about_new_subject(clusters.rows()), "the new subject")
    until(lambda: all(worker.metric("streamclf_novel_clusters") for worker in fleet.workers))
    runs = {row["run"]["id"] for row in clusters.rows()}
    assert [worker.stop() for worker in fleet.workers] == [0, 0]
    fleet.start_ready(1)
    fleet.send("messages", messages(tickets(20, seed=3)[0], "more"))
    until(lambda: {row["run"]["id"] for row in clusters.rows()} - runs, "a run after the restart")
    subject = about_new_subject(fleet.json("clusters", "list"))[0]
    history = [row["new"] for row in clusters.rows() if row["id"] == subject["id"]]
    assert len(history) > 1
    assert sum(history) == 1

    fleet.send("feedback", [{"id": subject["examples"][0]["id"], "label": "by a person"}])
    until(lambda: fleet.total("streamclf_feedback_total", "learned"))
    declined = fleet.cli("clusters", "promote", subject["id"], NEW_SUBJECT, check=False)
    assert declined.returncode == 1
    assert "will be taught as phishing" in declined.stderr
    fleet.cli("clusters", "promote", subject["id"], NEW_SUBJECT, "--yes")
    classes = fleet.json("model", "status")["classes"]
    assert classes["by a person"] == 1
    assert classes[NEW_SUBJECT] > 20
    until(lambda: fleet.workers[-1].metric("streamclf_model_classes") == len(classes))
    fleet.send("messages", [{"id": "after", "text": subject["examples"][-1]["text"]}])
    assert {row["id"]: row["label"] for row in fleet.tail("predictions").rows(1021)}["after"] == NEW_SUBJECT


def test_kcat_can_feed_it_and_read_it(fast_fleet, require_tool):
    fleet = fast_fleet
    fleet.teach(*tickets(60))
    fleet.start()
    kcat = [require_tool("kcat"), "-q", "-b", fleet.bootstrap, "-t"]
    message = b'{"id": "t1", "text": "my new card has not arrived"}\n'
    subprocess.run([*kcat, fleet.topic("messages"), "-P"], input=message, check=True, timeout=60)
    read = subprocess.run(
        [*kcat, fleet.topic("predictions"), "-C", "-c", "1"], capture_output=True, timeout=120
    )
    assert json.loads(read.stdout)["label"] == "card_delivery"
