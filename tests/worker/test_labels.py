from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest

from streamclf.background import run_into
from streamclf.ids import id_hash
from streamclf.monitoring import catalogue
from streamclf.tickets import tickets
from streamclf.training.records import Forget
from tests.worker.in_memory import gauge

CRASH = {"id": "t1", "text": "the app keeps crashing, should I reinstall the app?"}
PROBES = tickets(50, seed=9)[0]


def classes(fleet):
    return fleet.services[0].follower.replica.classifier.classes


def answers(fleet):
    return fleet.services[0].follower.replica.classifier.predict(PROBES).confidences


def quality(fleet):
    measures = (catalogue.PRECISION, catalogue.RECALL, catalogue.SUPPORT, catalogue.FALLOUT)
    return [gauge(fleet.services[0], measure) for measure in measures]


def label(fleet, *labels, id_="t1"):
    for name in labels:
        fleet.send("feedback", {"id": id_, "label": name}, key=name.encode())
        fleet.run(1)


@pytest.mark.parametrize("model", ["naive-bayes", "rocchio"])
def test_a_corrected_label_leaves_what_the_last_alone_would(taught, model):
    wavering, sure = taught(2, model__name=model), taught(2, model__name=model)
    for fleet, labels in (
        (wavering, ["fees", "fees", "app_crash", "App_Crash", "app_crash"]),
        (sure, ["app_crash"]),
    ):
        fleet.send("messages", CRASH)
        label(fleet, *labels)
    assert classes(wavering) == classes(sure)
    assert answers(wavering) == answers(sure)
    assert quality(wavering) == quality(sure)
    assert quality(sure)[0] == {"app_crash": 1}
    assert wavering.count() == {"learned": 1, "corrected": 1, "duplicate": 3}


def test_a_retraction_puts_everything_back(taught):
    fleet = taught(model__name="naive-bayes")
    before = classes(fleet), answers(fleet), quality(fleet)
    fleet.send("messages", CRASH)
    label(fleet, "brand_new")
    assert classes(fleet)["brand_new"] == 1
    fleet.send("feedback", {"id": "t1", "retract": True})
    fleet.run(1)
    assert (classes(fleet), answers(fleet), quality(fleet)) == before
    assert fleet.count() == {"learned": 1, "retracted": 1}


def test_a_label_before_its_message_waits_and_holds_the_commit(taught):
    fleet = taught()
    label(fleet, "early")
    fleet.run(5)
    assert gauge(fleet.services[0], catalogue.LABELS_WAITING) == 1
    fleet.crash(fleet.services[0])
    fleet.start()
    fleet.run(3)
    fleet.send("messages", CRASH)
    fleet.run(2)
    assert classes(fleet)["early"] == 1
    assert quality(fleet)[1] == {"early": 0}


def test_a_label_is_missed_only_after_its_grace(taught):
    fleet = taught(join__grace=30)
    label(fleet, "fees", id_="never-sent")
    fleet.run(25)
    assert fleet.reasons() == []
    fleet.run(12)
    assert fleet.count() == {"missed": 1}
    assert "join window" in fleet.reasons()[0]
    assert fleet.rows("dead-letters") == [{"id": "never-sent", "label": "fees"}]


def test_a_label_outwaits_its_grace_while_its_message_is_in_the_backlog(taught):
    fleet = taught(2, join__grace=1, topics__partitions=2)
    quick, slow = sorted(
        fleet.services, key=lambda one: "streamclf.feedback" not in gauge(one, catalogue.CONSUMER_LAG)
    )
    fleet.services.remove(slow)
    ids = [f"t{number}" for number in range(40)]
    for id_ in ids:
        fleet.send("messages", CRASH | {"id": id_}, key=id_.encode())
        fleet.send("feedback", {"id": id_, "label": "late"})
    fleet.run(20)
    assert gauge(quick, catalogue.LABELS_WAITING) > 0
    assert fleet.reasons() == []
    fleet.services.append(slow)
    fleet.run(3)
    assert classes(fleet)["late"] == len(ids)


@pytest.mark.parametrize("bound", [{"join__max_age": 60}, {"join__max_entries": 30}])
def test_past_the_horizon_a_label_needs_its_text(taught, bound):
    fleet = taught(join__grace=0, **bound)
    fleet.send("messages", CRASH)
    fleet.run(70, step=5)
    for number in range(100):
        fleet.send("messages", {"id": number, "text": "my password is rejected"})
        fleet.run(0.1, step=0.1)
    assert gauge(fleet.services[0], catalogue.JOIN_HORIZON) < 11
    fleet.send("feedback", {"id": "t1", "label": "old"}, {"id": 99, "label": "recent"})
    fleet.run(8)
    assert fleet.count() == {"missed": 1, "learned": 1}
    fleet.send("feedback", CRASH | {"label": "old"})
    fleet.run(1)
    assert classes(fleet)["old"] == classes(fleet)["recent"] == 1


def test_a_block_that_kafka_has_dropped_is_a_miss(taught):
    fleet = taught(join__grace=0)
    fleet.send("messages", CRASH)
    fleet.run(1)
    filler = [
        {"id": number, "text": np.random.default_rng(number).bytes(100_000).hex()} for number in range(100)
    ]
    fleet.send("messages", *filler)
    fleet.run(3)
    first = next(record for record in fleet.records("join") if record.partition.number == id_hash("t1") % 3)
    fleet.transport.cluster.delete_before(first.partition, first.offset + 1)
    fleet.send("feedback", {"id": "t1", "label": "gone"}, {"id": 0, "label": "fetched"})
    fleet.run(8)
    assert fleet.count() == {"missed": 1, "learned": 1}


def test_a_taught_example_is_corrected_by_id_and_teaching_again_leaves_that(taught):
    fleet = taught()
    label(fleet, "mended", id_="taught-0")
    fleet.run(36)
    writer = fleet.teach(*tickets(60), ids=[f"taught-{number}" for number in range(60)])
    fleet.run(1)
    assert (writer.accepted, writer.known, writer.outranked) == (0, 59, 1)
    assert classes(fleet)["mended"] == 1
    assert sum(classes(fleet).values()) == 60
    assert fleet.count() == {"corrected": 1}
    assert gauge(fleet.services[0], catalogue.SCORED) == 0


def test_a_persons_label_outranks_a_promotion(taught):
    fleet = taught()
    fleet.send("messages", CRASH)
    label(fleet, "by_person")
    fleet.teach([CRASH["text"], "another"], ["promoted"] * 2, ids=["t1", "t2"], origin="promote")
    fleet.run(1)
    assert (classes(fleet)["by_person"], classes(fleet)["promoted"]) == (1, 1)


def test_an_id_is_scored_once_against_its_first_prediction(taught):
    fleet = taught()
    fleet.send("messages", CRASH)
    fleet.run(1)
    fleet.send(
        "messages", {"id": "t1", "text": "my password is rejected, how do I log in?", "label": "login"}
    )
    fleet.run(1)
    assert [row["label"] for row in fleet.rows("predictions")].count("login") == 1
    assert quality(fleet)[:2] == [{"app_crash": 0}, {"login": 0}]
    label(fleet, "app_crash")
    assert quality(fleet)[:2] == [{"app_crash": 1}, {"app_crash": 1}]
    assert gauge(fleet.services[0], catalogue.SCORED) == 1


def test_undefined_figures_are_absent(taught):
    fleet = taught()
    precision, recall, support, _ = quality(fleet)
    assert (precision, recall) == ({}, {})
    assert support == dict.fromkeys(classes(fleet), 0)
    assert gauge(fleet.services[0], catalogue.AVERAGE_F1) == {}


@pytest.mark.parametrize("feedback", [{"id": "t1", "label": None}, {"id": "t1"}, {"label": "fees"}, b"{"])
def test_feedback_that_says_nothing_erases_nothing(taught, feedback):
    fleet = taught()
    fleet.send("messages", CRASH | {"label": "kept"})
    fleet.send("feedback", feedback)
    fleet.run(2)
    assert classes(fleet)["kept"] == 1
    assert fleet.count() == {"learned": 1, "invalid": 1}
    assert len(fleet.reasons()) == 1


def test_labels_past_the_class_cap_are_dead_lettered_and_series_stay_bounded(taught):
    fleet = taught(2, model__max_classes=10)
    fleet.send(
        "feedback", *({"id": number, "text": "junk", "label": f"junk {number}"} for number in range(200))
    )
    fleet.run(3)
    assert fleet.count() == {"learned": 4, "invalid": 196}
    assert all("max_classes" in reason for reason in fleet.reasons())
    assert len(gauge(fleet.services[1], catalogue.SUPPORT)) == 10
    assert len(fleet.records("training")) < 80


def test_a_forgotten_id_stays_forgotten(taught):
    fleet = taught()
    fleet.log.append(Forget.of([id_hash("t1")]))
    fleet.run(2)
    fleet.send("feedback", CRASH | {"label": "again"})
    fleet.run(2)
    assert fleet.teach([CRASH["text"]], ["again"], ids=["t1"]).forgotten == 1
    assert "again" not in classes(fleet)
    assert "forgotten" in fleet.reasons()[0]
    assert not any(b'"t1"' in record.value for record in fleet.records("training"))


def test_coverage_and_the_audit_sample_survive_a_restart(taught):
    fleet = taught(output__audit_share=0.25)
    texts, labels = tickets(400, seed=3)
    fleet.send("messages", *({"id": number, "text": text} for number, text in enumerate(texts)))
    fleet.run(2)
    flagged = [row for row in fleet.rows("predictions") if row.get("audit")]
    assert 70 < len(flagged) < 130
    fleet.send("feedback", *({"id": row["id"], "label": labels[int(row["id"])]} for row in flagged))
    fleet.run(2)
    fleet.stop(fleet.services[0])
    worker = fleet.start()
    fleet.run(3)
    right = sum(row["label"] == labels[int(row["id"])] for row in flagged)
    assert gauge(worker, catalogue.LABEL_COVERAGE) == len(flagged) / 400
    assert gauge(worker, catalogue.AUDIT_SCORED) == len(flagged)
    assert gauge(worker, catalogue.AUDIT_RECALL) == right / len(flagged)


def test_with_a_share_kept_flagged_and_inline_labelled_messages_still_join(taught):
    fleet = taught(join__share=0.1, output__audit_share=0.2)
    fleet.send("messages", *(CRASH | {"id": number} for number in range(300)), CRASH | {"label": "app_crash"})
    fleet.run(2)
    flagged = {row["id"] for row in fleet.rows("predictions") if row.get("audit")} | {"t1"}
    assert gauge(fleet.services[0], catalogue.JOIN_ENTRIES) == len(flagged)
    assert gauge(fleet.services[0], catalogue.SCORED) == 1


def test_messages_go_on_while_a_label_waits_for_its_fetch(taught, monkeypatch):
    monkeypatch.setattr("streamclf.labels.joiner._CACHE_BYTES", 0)
    fleet, held = taught(workers=0), []

    def spawn(call):
        future = Future()
        held.append(partial(run_into, future, call))
        if "BackgroundFetcher" not in call.__qualname__:
            held.pop()()
        return future

    fleet.start(spawn)
    fleet.send("messages", CRASH)
    fleet.run()
    label(fleet, "new")
    fleet.send("messages", CRASH | {"id": "t2"})
    fleet.run()
    assert (len(fleet.rows("predictions")), "new" in classes(fleet)) == (2, False)
    (fetch,) = held
    fetch()
    fleet.run()
    assert classes(fleet)["new"] == 1


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_under_a_backlog_labels_are_learned_about_once_a_second(taught, monkeypatch, delivery):
    monkeypatch.setattr("streamclf.serving.pipeline._LARGEST_BATCH", 64)
    fleet = taught(kafka__delivery=delivery)
    fleet.send("messages", *(CRASH | {"id": number} for number in range(64 * 90)))
    fleet.run(0.2, step=0.05)
    counts = []
    for number in range(80):
        fleet.send("feedback", {"id": f"l{number}", "text": f"new words {number}", "label": "new"})
        fleet.run(0.05, step=0.05)
        counts.append(classes(fleet).get("new", 0))
    assert len(fleet.rows("predictions")) < 64 * 90
    assert 3 <= len(set(counts) - {0}) <= 5
    assert counts[-1] >= 50
