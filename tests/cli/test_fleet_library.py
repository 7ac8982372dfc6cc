"""`Fleet`, on the in-memory transport."""

import doctest
import gc
import io
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from streamclf import BadInput, Classifier, Fleet
from streamclf.errors import StreamclfError
from streamclf.fleet import StalePlan
from streamclf.tickets import tickets
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.memory.cluster import Cluster
from tests.worker.in_memory import MemoryFleet

FUTURE = datetime(2999, 1, 1, tzinfo=UTC)
PLANS = {
    "rename": lambda fleet: fleet.plan_rename("a", "c"),
    "rollback": lambda fleet: fleet.plan_rollback(fleet.status().version),
    "import": lambda fleet: fleet.plan_import(exported(fleet)),
    "forget": lambda fleet: fleet.plan_forget(["1"]),
    "prune": lambda fleet: fleet.plan_prune(FUTURE),
    "replay": lambda fleet: fleet.plan_replay(),
}


def exported(fleet):
    fleet.export(file := io.BytesIO())
    file.seek(0)
    return file


@pytest.fixture
def fleet():
    fleet = Fleet(transport=MemoryTransport())
    fleet.teach(["one", "two", "three"], ["a", "a", "b"], ids=[1, 2, 3])
    return fleet


def test_the_examples_in_the_docs_work_and_print_nothing(monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamclf.fleet.client.connect", lambda *_: MemoryTransport())
    result = doctest.testfile(str(Path(__file__).parents[2] / "docs/fleet-library.md"), module_relative=False)
    assert capfd.readouterr() == ("", "")
    assert result.attempted > 0 == result.failed


def test_its_classifier_answers_as_the_workers_do_under_their_settings():
    workers = MemoryFleet(model__name="knn")
    workers.teach(*tickets(60))
    workers.start()
    texts = tickets(20, seed=5)[0]
    workers.send("messages", *({"id": number, "text": text} for number, text in enumerate(texts)))
    workers.run(8)
    published = sorted(workers.rows("predictions"), key=lambda row: int(row["id"]))
    classifier, version = Fleet(transport=workers.transport).versioned_classifier()
    assert classifier.predict(texts).labels == [row["label"] for row in published]
    assert {version} == {row["model_version"] for row in published}


def test_settings_come_from_the_arguments_then_a_file(tmp_path):
    (file := tmp_path / "fleet.toml").write_text("[fleet]\nname = 'file'\n[kafka]\nbootstrap = 'file:1'")
    settings = Fleet(name="given", config=str(file), settings={"join.grace": 7}).settings
    assert (settings.fleet.name, settings.kafka.bootstrap, settings.join.grace) == ("given", "file:1", 7)
    with pytest.raises(StreamclfError, match=r"in the arguments; did you mean join\.grace"):
        Fleet(settings={"join.grase": 7})


def test_it_closes_its_own_connection_but_not_while_a_plan_needs_it(fleet, monkeypatch):
    gc.collect()
    closed = []
    monkeypatch.setattr("streamclf.fleet.client.connect", lambda *_: fleet.transport.another())
    monkeypatch.setattr(MemoryTransport, "close", lambda transport: closed.append(transport))
    with fleet, Fleet() as own:
        own.status()
    assert len(closed) == 1
    plan = Fleet().plan_forget(["1"])
    gc.collect()
    assert (plan.apply().erased, len(closed)) == (1, 1)
    del plan
    gc.collect()
    assert len(closed) == 2


def test_it_teaches_what_the_library_learns(fleet):
    records = [{"size": np.float32(2), "colour": float("nan")}, {"size": 9, "open": True}]
    other = Fleet(transport=MemoryTransport())
    assert other.teach(records, np.array([0, 1])).sent == 2
    assert (other.status().frozen, other.status().classes) == (None, {"0": 1, "1": 1})


@pytest.mark.parametrize(
    ("items", "labels", "message"),
    [
        (["four", "five"], ["a", " "], "example 1: the label is empty"),
        (["four", b"five"], ["a", "a"], "example 1: "),
        (["four", "\ud800"], ["a", "a"], "example 1: .* surrogate"),
        (["four"], ["a", "a"], "1 items, 2 labels"),
        ("four", "a", "must be a list"),
    ],
)
def test_nothing_is_taught_unless_all_can_be(fleet, items, labels, message):
    with pytest.raises(BadInput, match=message):
        fleet.teach(items, labels)
    assert fleet.status().examples == 3


def test_one_id_is_not_taken_for_a_list_of_its_letters(fleet):
    with pytest.raises(BadInput, match="must be a list"):
        fleet.forget("123")


def test_an_export_goes_through_open_files_and_leaves_them_open(fleet):
    file, other = exported(fleet), Fleet(transport=MemoryTransport())
    assert (other.import_(file).sent, other.status().classes) == (3, {"a": 2, "b": 1})
    gc.collect()
    assert not file.closed


@pytest.mark.parametrize("edit", PLANS)
def test_no_plan_is_applied_to_a_log_that_was_made_again(fleet, edit):
    plan = PLANS[edit](fleet)
    vars(fleet.transport.cluster).update(vars(Cluster(lambda: 0)))
    fleet.teach(["new"], ["a"], ids=[1])
    before = fleet.status()
    with pytest.raises(StalePlan, match="made again"):
        plan.apply()
    assert fleet.status() == before


@pytest.mark.parametrize("edit", ["rename", "rollback", "import"])
def test_a_plan_is_refused_after_another_edit(fleet, edit):
    plan = PLANS[edit](fleet)
    fleet.rename("b", "c")
    with pytest.raises(StalePlan, match="another edit"):
        plan.apply()
    assert fleet.status().classes == {"a": 2, "c": 1}


def test_a_rename_holds_while_labels_arrive_unless_it_would_now_merge(fleet):
    onto_c, onto_d = fleet.plan_rename("a", "c"), fleet.plan_rename("a", "d")
    fleet.teach(["four", "five"], ["C", "a"])
    with pytest.raises(StalePlan, match="merge"):
        onto_c.apply()
    onto_d.apply()
    assert fleet.status().classes == {"d": 3, "b": 1, "C": 1}


def test_a_forget_holds_whatever_comes_between_and_counts_all_that_it_erased(fleet):
    plan = fleet.plan_forget([1, 4])
    fleet.teach(["four"], ["c"], ids=[4])
    fleet.forget([2])
    assert (plan.ids, plan.apply().erased, fleet.status().classes) == ({"1"}, 2, {"b": 1})


def test_a_prune_erases_no_more_than_it_showed_unless_allowed(fleet):
    plan = fleet.plan_prune(FUTURE)
    fleet.teach(["four"], ["c"])
    with pytest.raises(StalePlan, match="more labels"):
        plan.apply()
    assert fleet.status().examples == 4
    assert (plan.apply(allow_more=True).erased, fleet.status().examples) == (4, 0)


def test_ids_are_read_as_a_records_are(fleet):
    assert fleet.forget([np.int64(1), 2.0]).erased == 2
    with pytest.raises(BadInput, match="at index 1"):
        fleet.teach(["four", "five"], ["a", "a"], ids=["4", 4.5])


def test_its_classifier_can_be_saved(tmp_path):
    fleet = Fleet(transport=MemoryFleet().transport)
    fleet.teach(["card lost", "a fee", "another fee"], [True, 0, 1], ids=[1, None, 3])
    fleet.teach(["another fee"], [0], ids=[3])
    fleet.classifier().save(path := tmp_path / "model")
    loaded = Classifier.load(path, relearn=True)
    assert (loaded.classes, loaded.predict(["card lost"]).guesses) == ({"true": 1, "0": 2}, ["true"])
