import pytest

from streamclf.formats.wire import schema_cache
from streamclf.settings.load import load_settings
from tests.fleet.harness import until
from tests.formats.records import avro_record
from tests.worker.in_memory import MemoryFleet

OLD = avro_record("Ticket", id="string", text="string")
NEW = avro_record("Ticket", text="string", id="string")


@pytest.fixture
def fleet(registry, monkeypatch):
    monkeypatch.setattr(schema_cache, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(schema_cache, "_GIVE_UP_SECONDS", 1)
    fleet = MemoryFleet(input__format="avro", registry__url=registry.url, topics__partitions=1)
    fleet.teach(["my card is late", "refund my order"], ["card", "refund"])
    return fleet


def predicted(fleet):
    fleet.run(1)
    return [row["id"] for row in fleet.rows("predictions")]


@pytest.mark.parametrize("failure", [403, 500, "drip"])
def test_a_first_start_gets_past_a_failing_id_whose_records_are_replayed_later(fleet, registry, failure):
    bad = [registry.avro(OLD, {"id": f"old-{number}", "text": "my card"}) for number in range(150)]
    registry.failing_ids[1] = failure
    fleet.send("messages", *bad, registry.avro(NEW, {"id": "new", "text": "my card"}))
    worker = fleet.start(registry__timeout=0.3)
    until(lambda: predicted(fleet) == ["new"])
    assert worker.unready() is None
    assert [registry.url in reason for reason in fleet.reasons()] == [True] * 150

    # One late answer for another id stops a replay, so a busy machine needs a long timeout here.
    commands = fleet.client(load_settings(flags=fleet.flags | {"registry.timeout": 5}))
    assert commands.replay().still_bad == 150
    registry.failing_ids.clear()
    assert commands.replay().classified == 150
    assert len(set(predicted(fleet))) == len(predicted(fleet)) == 151


def test_a_registry_that_is_down_is_named_and_waited_for(fleet, registry, caplog):
    fleet.send("messages", registry.avro(OLD, {"id": "t1", "text": "my card"}))
    registry.failure = 503
    worker = fleet.start()
    assert predicted(fleet) == []
    until(lambda: fleet.run(1) or f"{registry.url} answered 503" in str(worker.unready()))
    assert any(registry.url in getattr(record, "reason", "") for record in caplog.records)
    registry.failure = None
    until(lambda: predicted(fleet) == ["t1"])
    assert (worker.unready(), fleet.reasons()) == (None, [])
