import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamclf.errors import StreamclfError
from streamclf.formats.dead_letters import read_dead_letter
from streamclf.models import MODELS
from streamclf.monitoring import catalogue
from streamclf.settings.load import load_settings
from streamclf.training.replay import catch_up
from streamclf.training.shared_settings import with_shared_settings
from streamclf.transport.protocol import Topic, TopicPartition
from tests.fleet.harness import until
from tests.formats.confluent import read_avro
from tests.formats.registry import MockRegistry
from tests.worker.in_memory import MemoryFleet, gauge

GOOD = {"id": "t1", "text": "my password is rejected, how do I log in?"}
INPUTS = [TopicPartition("streamclf.messages", number) for number in range(3)]


def test_an_untrained_fleet_abstains_and_says_why():
    fleet = MemoryFleet()
    fleet.start()
    fleet.send("messages", GOOD, key=b"k", headers=[("traceparent", b"00-ab"), ("authorization", b"secret")])
    fleet.run()
    (record,) = fleet.records("predictions")
    assert (record.key, record.headers) == (b"k", [("traceparent", b"00-ab")])
    assert json.loads(record.value).items() >= {"id": "t1", "label": None, "reason": "untrained"}.items()
    assert fleet.count(catalogue.ABSTENTIONS) == {"untrained": 1}


def test_keys_and_headers_stay_with_their_message_around_a_bad_one(taught):
    fleet = taught(topics__partitions=1)
    for name, value in (("a", GOOD | {"id": "a"}), ("b", b"{"), ("c", None), ("d", GOOD | {"id": "d"})):
        fleet.send("messages", value, key=name.encode(), headers=[("traceparent", name.encode())])
    fleet.run()
    published = [
        (json.loads(one.value)["id"].encode(), one.key, one.headers[0][1])
        for one in fleet.records("predictions")
    ]
    assert published == [(b"a",) * 3, (b"d",) * 3]
    assert fleet.count(catalogue.MESSAGES) == {"classified": 2, "dead_lettered": 1, "skipped": 1}
    (letter,) = fleet.records("dead-letters")
    assert read_dead_letter(letter).original == fleet.records("messages")[1]


def test_a_dead_letter_is_cut_to_fit_its_topic():
    fleet = MemoryFleet(topics__dead_letters="small")
    fleet.transport.create({"streamclf.small": Topic(1, {"max.message.bytes": "10000"})})
    fleet.start(topics__dead_letters="streamclf.small")
    fleet.send("messages", GOOD, b"x" * 50_000, key=b"k" * 9000)
    fleet.run()
    (letter,) = fleet.records("small")
    assert dict(letter.headers)["streamclf-truncated"] == b"50000"
    assert 5000 < len(letter.value) < 10_000
    assert read_dead_letter(letter) is None


@pytest.mark.parametrize("at_a_time", [7, 500])
def test_a_wrong_field_stops_a_new_group_with_nothing_committed(taught, at_a_time):
    fleet = taught()

    def trickle():
        for _ in range(15):
            fleet.send("messages", *[{"id": 1, "ticket": {"body": "private words"}}] * at_a_time)
            fleet.run(2)

    with pytest.raises(StreamclfError, match=r"Fields seen: id, ticket\.body") as stopped:
        trickle()
    assert "private" not in str(stopped.value)
    assert fleet.transport.committed("streamclf", INPUTS) == {}
    assert len(fleet.reasons()) < 100


def test_bad_records_never_stop_a_group_that_has_read_a_good_one(taught):
    fleet = taught()
    fleet.send("messages", GOOD)
    fleet.run(2)
    fleet.stop(fleet.services[0])
    fleet.start()
    fleet.send("messages", *[{"body": "x"}] * 300)
    fleet.run()
    assert fleet.count(catalogue.MESSAGES) == {"dead_lettered": 300}
    assert sum(commit.offset for commit in fleet.transport.committed("streamclf", INPUTS).values()) == 301


def test_latest_skips_the_backlog_once_and_not_at_a_restart():
    fleet = MemoryFleet(input__start="latest")
    fleet.send("messages", GOOD | {"id": "before"})
    worker = fleet.start()
    fleet.run(3)
    fleet.stop(worker)
    fleet.send("messages", GOOD | {"id": "while down"})
    fleet.start()
    fleet.run(3)
    assert [row["id"] for row in fleet.rows("predictions")] == ["while down"]


def test_odd_labels_stay_text_on_the_metrics_page_and_out_of_the_log(taught, caplog):
    caplog.set_level(logging.DEBUG, "streamclf")
    odd = 'say "hi"\n} <script> \\'
    fleet = taught()
    fleet.send(
        "messages", {"id": "t1", "text": "confidential words", "label": odd}, {"text": ["confidential"]}
    )
    fleet.run(3)
    families = {
        one.name: one for one in text_string_to_metric_families(fleet.services[0].metrics.page().decode())
    }
    assert {sample.labels["label"]: sample.value for sample in families["streamclf_support"].samples}[
        odd
    ] == 1
    assert {metric.name.removesuffix("_total") for metric in catalogue.METRICS} <= families.keys()
    assert caplog.records
    assert "confidential" not in repr([record.__dict__ for record in caplog.records])


def test_multi_label_goes_from_teaching_to_the_figures():
    fleet = MemoryFleet()
    texts = ["apples and pears", "red cars", "apples in red cars", "nothing much"] * 20
    fleet.teach(texts, [["fruit"], ["cars"], ["fruit", "cars"], []] * 20)
    worker = fleet.start()
    fleet.send("messages", {"id": "both", "text": texts[2]}, {"id": "none", "text": texts[3]})
    fleet.run(3)
    fleet.send("feedback", {"id": "both", "labels": ["fruit"]}, {"id": "none", "labels": []})
    fleet.run(2)
    assert {row["id"]: sorted(row["labels"]) for row in fleet.rows("predictions")} == {
        "both": ["cars", "fruit"],
        "none": [],
    }
    assert gauge(worker, catalogue.PRECISION) == {"fruit": 1, "cars": 0}
    assert fleet.count(catalogue.PREDICTIONS) == {"fruit": 1, "cars": 1}


@pytest.mark.parametrize("model", MODELS)
def test_every_model_runs_in_a_worker(model):
    fleet = MemoryFleet(model__name=model)
    kinds = {
        "text": ["red apples", "fast cars"],
        "numeric": [{"x": 0.0, "y": 5.0}, {"x": 9.0, "y": 1.0}],
        "categorical": [{"colour": "red"}, {"colour": "grey"}],
    }
    items = next(items for kind, items in kinds.items() if kind in MODELS[model].takes)
    field = "text" if isinstance(items[0], str) else "features"
    fleet.teach(items * 20, ["a", "b"] * 20)
    fleet.start()
    fleet.send("messages", {"id": "a", field: items[0]}, {"id": "b", field: items[1]})
    fleet.run(3)
    fleet.send("feedback", {"id": "a", "label": "a"})
    fleet.run(2)
    assert [row["label"] == row["id"] for row in fleet.rows("predictions")] == [True, True]
    assert fleet.count() == {"learned": 1}


def test_probes_follow_the_model_the_brokers_and_the_loop():
    fleet = MemoryFleet()
    worker = fleet.start()
    assert worker.unready() == "loading the model"
    fleet.run(2)
    assert (worker.unready(), worker.unhealthy()) == (None, None)
    fleet.transport.cluster.down = True
    fleet.run(5)
    assert worker.unready()
    assert worker.unhealthy() is None
    fleet.transport.cluster.down = False
    fleet.run(5)
    assert worker.unready() is None
    fleet.now += 200
    assert "has not turned" in worker.unhealthy()


@pytest.mark.parametrize("leaving", ["stop", "crash", "zombie"])
def test_a_batch_that_is_still_being_scored_is_published_once(taught, leaving):
    fleet = taught(kafka__delivery="exactly-once")
    (first,) = fleet.services
    fleet.send("messages", *(GOOD | {"id": number} for number in range(3000)))
    fleet.run(0.25)
    fleet.run(0.02, step=0.01)
    assert first.worker._serving.behind
    if leaving == "zombie":
        fleet.links[first].expire_sessions()
    else:
        getattr(fleet, leaving)(first)
    fleet.start()
    fleet.run(20)
    assert sorted(int(row["id"]) for row in fleet.rows("predictions")) == list(range(3000))


def test_a_registry_outage_in_a_backlog_loses_and_repeats_nothing(taught):
    with MockRegistry() as registry:
        registry.failure = 503
        fleet = taught(registry__url=registry.url, output__format="avro")
        fleet.send("messages", *(GOOD | {"id": number} for number in range(1000)))
        fleet.run(3)
        assert fleet.records("predictions") == []
        registry.failure = None
        until(lambda: fleet.run(1) or len(fleet.records("predictions")) >= 1000)
        fleet.run(3)
        ids = [int(read_avro(registry, record.value)["id"]) for record in fleet.records("predictions")]
    assert sorted(ids) == list(range(1000))


def test_a_huge_key_is_dead_lettered_and_huge_tracing_headers_are_left_off(taught):
    fleet = taught()
    fleet.send("messages", GOOD, key=b"k" * 20_000)
    fleet.send("messages", GOOD, headers=[("baggage", b"b" * 20_000)])
    fleet.run(2)
    assert [record.headers for record in fleet.records("predictions")] == [[]]
    assert "its key is over the limit" in fleet.reasons()[0]


def test_commands_take_the_workers_model_settings_unless_given_their_own():
    fleet = MemoryFleet()
    assert with_shared_settings(fleet.settings, fleet.transport, fleet.log) == fleet.settings
    worker = fleet.start(model__name="naive-bayes", model__alpha=0.5, training__max_examples=99)
    fleet.run(2)
    adopted = with_shared_settings(fleet.settings, fleet.transport, fleet.log)
    assert catch_up(fleet.log, adopted).version == worker.follower.replica.version != fleet.replica().version
    own = with_shared_settings(load_settings(flags={"model.alpha": 2}), fleet.transport, fleet.log)
    assert (own.model.name, own.model.alpha) == ("naive-bayes", 2)


def test_a_worker_that_cannot_rejoin_its_group_fails_its_probes(taught, monkeypatch):
    fleet = taught()
    (worker,) = fleet.services
    monkeypatch.setattr(worker.worker._member, "assignment", lambda: None)
    fleet.run(20, step=1)
    assert worker.unready() is None
    fleet.run(20, step=1)
    assert (worker.unready(), worker.unhealthy()) == ("joining the group", None)
    fleet.run(400, step=5)
    assert "cannot join" in worker.unhealthy()
