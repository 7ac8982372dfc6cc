import pytest

from streamclf import Fleet
from streamclf.ids import id_hash
from streamclf.training.records import Forget, Prune

GOOD = {"id": "t1", "text": "my new card has not arrived"}


def replay(fleet, service):
    """Under the settings of this worker."""
    counts = Fleet(settings=service.settings, transport=fleet.transport).replay()
    fleet.run(2)
    return {outcome: count for outcome, count in counts._asdict().items() if count}


def test_replayed_dead_letters_are_classified_once_and_undo_no_correction(taught):
    fleet = taught(join__grace=0)
    fleet.send("messages", GOOD, {"id": "t2", "body": "the app keeps crashing"}, b"{")
    fleet.send("feedback", {"id": "t2", "label": "first"})
    fleet.run(8)
    assert fleet.count() == {"missed": 1}
    fleet.send("feedback", {"id": "t2", "text": "the app keeps crashing", "label": "second"})
    fleet.run(2)
    fleet.stop(fleet.services[0])
    mended = fleet.start(input__text_field="text,body")
    fleet.run(2)
    assert replay(fleet, mended) == {"classified": 1, "labels": 1, "still_bad": 1}
    assert replay(fleet, mended) == {"still_bad": 1}
    assert sorted(row["id"] for row in fleet.rows("predictions")) == ["t1", "t2"]
    assert mended.learning.replica.classifier.classes.keys() & {"first", "second"} == {"second"}
    assert len(fleet.records("messages")) == 3


def written(fleet):
    return [len(fleet.records(topic)) for topic in ("predictions", "join", "dead-letters")]


@pytest.mark.parametrize("text_field", ["text", "text,body"], ids=["still bad", "mended"])
def test_nothing_is_written_again_for_a_forgotten_id(taught, text_field):
    fleet = taught(topics__partitions=1)
    fleet.log.append(Forget.of([id_hash("gone"), id_hash("streamclf.messages-0-2")]))
    fleet.run(2)
    fleet.send("messages", GOOD, {"id": "gone", "body": "private"}, {"text": "private", "label": "fees"})
    fleet.send("feedback", *({"id": "gone", "text": "private", "label": label} for label in ("fees", None)))
    fleet.run(3)
    fleet.stop(fleet.services[0])
    worker, before = fleet.start(input__text_field=text_field), written(fleet)
    assert replay(fleet, worker) == {"erased": 4}
    assert written(fleet) == before


def test_a_forgotten_id_is_known_by_the_key_of_plain_text_feedback(taught):
    fleet = taught(feedback__format="text", join__grace=0)
    fleet.send("feedback", b"fees", key=b"gone")
    fleet.run(8)
    fleet.log.append(Forget.of([id_hash("gone")]))
    assert replay(fleet, fleet.services[0]) == {"erased": 1}


def test_a_pruned_label_is_passed_over_but_no_later_one_and_no_message(taught):
    fleet = taught(join__grace=0)
    fleet.send("messages", GOOD, b"{")
    fleet.send("feedback", {"id": "early", "label": "fees"})
    fleet.run(8)
    cutoff = int(fleet.now * 1000)
    fleet.send("feedback", {"id": "late", "label": "fees"})
    fleet.run(8)
    fleet.log.append([Prune(cutoff, issued=cutoff)])
    assert replay(fleet, fleet.services[0]) == {"labels": 1, "still_bad": 1, "erased": 1}


def test_an_unusable_inline_label_is_dead_lettered_alone_and_its_replay_classifies_nothing(taught):
    fleet = taught()
    fleet.send("messages", GOOD | {"label": {"name": "fees"}})
    fleet.run(2)
    assert [dict(letter.headers)["streamclf-kind"] for letter in fleet.records("dead-letters")] == [b"label"]
    assert fleet.count() == {"invalid": 1}
    assert replay(fleet, fleet.services[0]) == {"still_bad": 1}
    mended = fleet.start(input__label_field="label.name")
    assert replay(fleet, mended) == {"labels": 1}
    assert [row["id"] for row in fleet.rows("predictions")] == ["t1"]
