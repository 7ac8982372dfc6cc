import multiprocessing
import os
import signal

import pytest

from streamclf.background import in_background
from streamclf.discovery.topic import Subjects, member_texts
from streamclf.ids import id_hash
from streamclf.labels.recent_messages import newest_blocks, texts_in
from streamclf.monitoring import catalogue
from streamclf.tickets import tickets
from streamclf.topics import partitions_of
from streamclf.training.records import Forget
from tests.fleet.harness import until
from tests.worker.in_memory import at_once, gauge


def send_tickets(fleet, count, prefix):
    texts = tickets(count, seed=1)[0]
    fleet.send("messages", *({"id": f"{prefix}{number}", "text": text} for number, text in enumerate(texts)))
    fleet.run(1)


def test_a_stuck_run_stalls_nothing_and_a_crashed_one_is_counted_and_tried_again(taught):
    fleet = taught(0, discovery__period=5)
    spawn = [at_once]
    worker = fleet.start(spawn=lambda job: spawn[0](job))
    send_tickets(fleet, 200, "first")
    spawn[0] = in_background
    (child,) = until(lambda: fleet.run(0.25) or multiprocessing.active_children(), "the child")
    os.kill(child.pid, signal.SIGSTOP)
    send_tickets(fleet, 50, "during")
    assert len(fleet.records("predictions")) == 250
    child.kill()
    until(lambda: fleet.run(0.25) or gauge(worker, catalogue.CLUSTERS), "the next run")
    assert fleet.count(catalogue.DISCOVERY_RUNS) == {"failed": 1, "published": 1}


def test_a_run_covers_the_newest_of_the_whole_fleet_but_no_forgotten_id_and_is_not_repeated(taught):
    fleet = taught(2, discovery__period=20, discovery__window=300)
    send_tickets(fleet, 200, "old")
    fleet.log.append(Forget.of([id_hash("new0")]))
    fleet.run(2)
    send_tickets(fleet, 301, "new")
    fleet.run(70, step=1)
    assert fleet.count(catalogue.DISCOVERY_RUNS) == {"published": 1}
    subjects = Subjects().refreshed(fleet.transport, "streamclf.clusters")
    assert [gauge(worker, catalogue.CLUSTERS) for worker in fleet.services] == [len(subjects.newest)] * 2
    members = [id_ for one in subjects.newest for id_ in member_texts(fleet.transport, "streamclf.join", one)]
    assert len(members) == sum(one.cluster.size for one in subjects.newest) > 250
    assert set(members) <= {f"new{number}" for number in range(1, 301)}


@pytest.mark.parametrize("cause", ["empty texts", "all forgotten"])
def test_a_run_that_finds_nothing_replaces_the_one_before_and_keeps_its_ids(taught, cause):
    fleet = taught(discovery__period=5, discovery__window=100)
    send_tickets(fleet, 100, "first")
    fleet.run(10)
    before = Subjects().refreshed(fleet.transport, "streamclf.clusters")
    if cause == "all forgotten":
        fleet.log.append(Forget.of([id_hash(f"first{number}") for number in range(100)]))
    else:
        fleet.send("messages", *({"text": ""} for _ in range(100)))
    fleet.run(15)
    after = Subjects().refreshed(fleet.transport, "streamclf.clusters")
    assert (len(before.newest) > 1, after.newest, after.known) == (True, (), before.known)
    assert gauge(fleet.services[0], catalogue.CLUSTERS) == 0
    assert [(row["id"], row["size"]) for row in fleet.rows("clusters")[len(before.newest) :]] == [(-1, 0)]


@pytest.mark.parametrize("count", [1, 40, 1000])
def test_the_window_reaches_back_far_enough_through_blocks_of_one(taught, count):
    fleet = taught()
    for number in range(400):
        fleet.send("messages", {"id": number, "text": "words"})
        fleet.run(0.01, step=0.01)
    blocks, _ = newest_blocks(
        fleet.transport, partitions_of(fleet.transport.describe(["streamclf.join"])), count
    )
    assert list(texts_in(blocks))[-count:] == [str(number) for number in range(400)][-count:]
