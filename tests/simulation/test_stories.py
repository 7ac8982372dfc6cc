"""Sequences that a short random search would seldom find."""

import pytest

from streamclf.ids import id_hash
from streamclf.training.records import Forget, Prune, Rollback
from tests.simulation.oracle import check
from tests.simulation.pods import FAULTS, STEPS
from tests.simulation.world import CLASSES, TEXTS, World


@pytest.fixture(params=["at-least-once", "exactly-once"])
def world(request):
    """One worker, which has classified one message."""
    with World(kafka__delivery=request.param, topics__partitions=1, model__name="naive-bayes") as opened:
        opened.start()
        opened.post("messages", {"id": "first", "text": TEXTS[0]})
        opened.run(2)
        yield opened


def post_a_label_that_waits(world):
    """It holds back the commit, so the next owner takes up every later label again."""
    world.post("feedback", {"id": "unknown", "label": CLASSES[0]})


def recover_and_check(world):
    world.recover()
    check(world)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("step", "passes"), [(step, 0) for step in STEPS] + [("flush", 1), ("flushed", 1)])
def test_each_fault_at_each_step_of_a_commit(world, fault, step, passes):
    pod = world.pods[0]
    pod.link.hold_sends = True
    world.post("feedback", {"id": "first", "label": CLASSES[0]})
    for number in range(12):
        world.post("messages", {"id": f"t{number}", "text": TEXTS[number], "label": CLASSES[number % 3]})
        world.post("feedback", {"id": f"t{number + 1}", "label": CLASSES[number % 4]})
        if number == 5:
            pod.arm(fault, step, passes)
        if number == 6:
            world.start()
        world.run(0.5)
    recover_and_check(world)


def test_a_label_that_is_delivered_again_after_a_prune_stays_pruned(world):
    post_a_label_that_waits(world)
    world.post("feedback", {"id": "first", "label": CLASSES[0]})
    world.run(3)
    assert world.replica().classifier.examples == 1
    world.log.append([Prune(before=2**62, issued=int(world.now * 1000))])
    world.start()
    world.post("feedback", {"id": "later", "label": CLASSES[1], "text": TEXTS[1]})
    recover_and_check(world)
    assert world.replica().classifier.classes == {CLASSES[1]: 1}


def test_a_label_that_is_delivered_again_after_a_rollback_stays_undone(world):
    post_a_label_that_waits(world)
    world.post("feedback", {"id": "first", "label": CLASSES[0]})
    world.run(3)
    assert world.replica().classifier.examples == 1
    world.log.append([Rollback(0)])
    world.start()
    recover_and_check(world)
    assert world.replica().classifier.examples == 0


@pytest.mark.parametrize("held", ["fetch", "append"])
def test_a_label_by_id_takes_a_text_that_is_replaced_while_it_is_joined(world, held):
    (pod,) = world.pods
    world.post("feedback", {"id": "other", "label": CLASSES[0], "text": TEXTS[1]})
    world.run(3)
    pod.jobs_held = True
    world.post("feedback", {"id": "other", "label": CLASSES[1]})
    world.run(1)
    if held == "append":
        pod.run_jobs()
        world.run(1)
    world.try_to_teach("other", TEXTS[2], CLASSES[2], replace=True)
    world.run(1)
    recover_and_check(world)
    assert world.replica().classifier.classes == {CLASSES[1]: 1}
    texts = [record["text"] for _, record in world.training_log() if record.get("by_id")]
    assert texts == [TEXTS[1]] * (held == "append") + [TEXTS[2]]


def test_a_refusal_behind_a_waiting_label_is_not_repeated_under_exactly_once(world):
    world.log.append([Forget([id_hash("first")])])
    post_a_label_that_waits(world)
    world.post("feedback", {"id": "first", "label": CLASSES[0]})
    world.run(3)
    world.start()
    recover_and_check(world)


def test_a_worker_that_starts_during_an_unfinished_transaction_waits_for_it(world):
    world.pods[0].arm("crash", "offsets-sent")
    world.post("messages", {"id": "second", "text": TEXTS[1]})
    world.run(1)
    world.start()
    recover_and_check(world)


def send_a_label_as_far_as_the_writer(world):
    """Its example is queued, and reaches the training log once the pod's background jobs run."""
    pod = world.pods[0]
    world.post("feedback", {"id": "first", "label": CLASSES[0]})
    pod.jobs_held = True
    while not pod.service.worker.drain_labels():
        pod.service.worker.commit()
        pod.step()
    return pod


def test_an_example_that_is_lost_on_its_way_is_appended_again(world):
    pod = send_a_label_as_far_as_the_writer(world)
    pod.link.hold_sends = True
    pod.arm("lose-sends", "flush")
    pod.run_jobs()
    recover_and_check(world)


def test_a_session_that_is_lost_between_two_commits_takes_its_transaction_along(world):
    pod = world.pods[0]
    world.run(1, step=1)
    world.post("messages", {"id": "second", "text": TEXTS[1]})
    pod.step()
    pod.link.expire_sessions()
    world.run(2)
    recover_and_check(world)


def test_a_label_that_was_appended_during_a_freeze_is_finished_after_the_rollback(world):
    pod = send_a_label_as_far_as_the_writer(world)
    world.poison()
    pod.jobs_held = False
    world.run(3)
    assert pod.replica.state.frozen
    world.log.append([Rollback(0)])
    recover_and_check(world)


def test_a_label_that_was_compacted_away_before_its_worker_saw_it_is_finished(world):
    send_a_label_as_far_as_the_writer(world).run_jobs()
    world.log.append([Forget([id_hash("first")])])
    assert world.log.erase() == 1
    world.compact()
    recover_and_check(world)
