"""`model relabel`."""

import csv
import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from streamclf.cli import app
from streamclf.errors import BadInput, StreamclfError
from streamclf.fleet import StalePlan
from streamclf.tickets import tickets
from tests.classes.fleets import (
    IDS,
    LABELS,
    MERGED,
    PROBES,
    TEXTS,
    TRUTH,
    classes_of,
    from_every_source,
    model_of,
    outlook,
    restored_copy,
)
from tests.worker.in_memory import MemoryFleet

SPLIT = Counter(TRUTH)


@pytest.fixture
def cli(monkeypatch):
    def run(fleet, *arguments, answer=""):
        monkeypatch.setattr("streamclf.cli.fleet.open_fleet", fleet.client)
        return CliRunner().invoke(app, ["model", *map(str, arguments)], input=answer)

    return run


def write_csv(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def test_an_edited_export_splits_a_class_and_leaves_no_example_behind(cli, tmp_path):
    fleet = from_every_source()
    before = model_of(fleet)
    version, answers = before.version, outlook(before)
    fleet.client().export(file := tmp_path / "examples.csv")
    header, *rows = csv.reader(file.read_text(encoding="utf-8-sig").splitlines())
    assert {row[0] for row in rows if row[-1] == "mixed"} == {"labelled", "promoted"}
    write_csv(file, header, *([*row[:-1], TRUTH[IDS.index(row[1])]] for row in rows))

    declined = cli(fleet, "relabel", file, answer="n\n")
    assert f"{SPLIT[MERGED[0]]}  mixed -> {MERGED[0]}" in declined.output
    assert f"New classes: {', '.join(sorted(MERGED))}" in declined.output
    assert "mixed keeps 0 examples" in declined.output
    assert model_of(fleet).version == version

    outcome = json.loads(cli(fleet, "relabel", file, "--yes", "--json").stdout)
    assert (outcome["relabelled"], outcome["left"]) == (LABELS.count("mixed"), {"mixed": 0})
    replica = model_of(fleet)
    assert replica.classifier.classes == SPLIT
    assert set(replica.classifier.predict(PROBES).guesses) == set(SPLIT)
    assert outlook(model_of(restored_copy(fleet))) == outlook(replica)

    # Neither the old file, nor old labels that are delivered again, nor a drop of the old class undo it.
    assert fleet.client().teach(TEXTS[:40], LABELS[:40], ids=IDS[:40]).sent == 0
    fleet.stop(fleet.services[0])
    fleet.expire_offsets()
    fleet.start()
    assert classes_of(fleet) == SPLIT
    assert "Relabelled 0 examples" in cli(fleet, "relabel", file).stdout
    assert json.loads(cli(fleet, "drop", "mixed", "--yes", "--json").stdout) == {
        "name": "mixed",
        "examples": 0,
    }
    assert classes_of(fleet) == SPLIT

    fleet.client().rollback(version)
    assert outlook(model_of(fleet)) == answers


@pytest.mark.parametrize("columns", [("id", "label"), ("Label", "ID", "note"), ("id", "text", "label")])
def test_a_row_needs_only_an_id(cli, tmp_path, columns):
    fleet = from_every_source()
    cells = {"id": IDS, "label": TRUTH, "note": ["looks right to me, on the whole"] * len(IDS)}
    cells["text"] = [f" “{text.upper().replace('E', 'Ｅ')}”" for text in TEXTS]
    rows = zip(*(cells[name.lower()] for name in columns), strict=True)
    assert cli(fleet, "relabel", write_csv(tmp_path / "new.csv", columns, *rows), "--yes").exit_code == 0
    assert classes_of(fleet) == SPLIT


def test_moving_examples_to_one_class_brings_no_remark_on_too_few_classes(cli, tmp_path):
    file = write_csv(tmp_path / "new.csv", ("id", "label"), (IDS[0], "urgent"), (IDS[1], "urgent"))
    output = cli(from_every_source(), "relabel", file, "--yes").output
    assert "Relabelled 2 examples" in output
    assert "two classes" not in output


def test_a_text_names_every_example_that_has_it():
    fleet = MemoryFleet()
    fleet.teach(["same", "same", "other"], ["a", "b", "a"])
    fleet.teach(["same"], ["a"], ["with-id"])
    outcome = fleet.client().relabel(None, ["c", "c"], items=["same", "absent"])
    assert (outcome.relabelled, outcome.unmatched, outcome.left) == (3, 1, {"a": 1, "b": 0})
    assert fleet.replica().classifier.classes == {"a": 1, "c": 3}


def test_a_class_that_model_classes_has_lost_can_still_be_split():
    fleet = MemoryFleet()
    fleet.teach(TEXTS, LABELS, IDS)
    fleet.start(model__classes=list(SPLIT))
    fleet.run(2)
    fleet.client().relabel(IDS, TRUTH)
    assert fleet.client().status().classes == SPLIT


def test_a_later_label_corrects_a_relabelled_example_and_forget_erases_it():
    fleet = from_every_source()
    fleet.now += 3600
    fleet.client().relabel(IDS, TRUTH)
    fleet.send("feedback", {"id": IDS[100], "label": "later"})
    assert classes_of(fleet)["later"] == 1
    id_ = IDS[LABELS.index("mixed")]
    fleet.client().forget([id_])
    fleet.transport.cluster.clean()
    assert not any(f'"{id_}"'.encode() in (record.value or b"") for record in fleet.records("training"))
    assert fleet.client().relabel([id_, IDS[100]], ["back", "later"]).unmatched == 1


def test_rows_in_doubt_change_nothing():
    fleet = MemoryFleet(model__max_classes=3)
    fleet.start()
    fleet.send("messages", *({"id": "twice", "text": name, "label": name} for name in "ab"))
    fleet.teach(["one", "two", "three"], ["a", "b", "junk"], ["1", "2", "3"])
    fleet.client().drop("junk")
    client, version = fleet.client(), model_of(fleet).version
    for ids, labels, items, cause in [
        (["1", "1"], ["b", "c"], None, "example 1: example 0 gives its example another label"),
        (["1"], ["b"], ["two"], "the example with this id has other text"),
        (["twice"], ["c"], None, "add the text to choose one"),
        (["1", None], ["b", "b"], None, "example 1: it has neither an id nor a text"),
        (["nobody"], ["b"], None, "no row has the id or the text of an example"),
        (["2", "1"], ["a", "junk"], None, "example 1: the class 'junk' was dropped"),
        (["1", "2"], ["c", "d"], None, "model.max_classes"),
    ]:
        with pytest.raises(BadInput, match=f"{cause}.*nothing was changed"):
            client.relabel(ids, labels, items=items)
    assert model_of(fleet).version == version
    assert client.relabel(["twice"], ["b"], items=["a"]).moves == [("a", "b", 1)]

    plan = client.plan_relabel(["1"], ["b"])
    client.teach(["one"], ["c"], ids=["1"])
    with pytest.raises(StalePlan, match="one of the examples was labelled"):
        plan.apply()


def test_rows_on_standard_input_need_yes(cli):
    assert isinstance(cli(MemoryFleet(), "relabel", "-").exception, StreamclfError)


@pytest.mark.parametrize("edit", ["drop", "relabel"])
def test_inferred_examples_go_at_once(edit):
    fleet = MemoryFleet(training__unlabelled=500)
    fleet.teach(TEXTS, LABELS, IDS)
    worker = fleet.start()
    fleet.send("messages", *({"id": text, "text": text} for text in tickets(300, seed=3)[0]))
    fleet.run(20, step=1)
    fleet.stop(worker)
    client = fleet.client()
    assert client.status().inferred > 0
    client.drop("mixed") if edit == "drop" else client.relabel(IDS, TRUTH)
    assert (client.status().inferred, client.status().up_to_date) == (0, False)
    assert "mixed" not in client.classifier().predict(PROBES).guesses
