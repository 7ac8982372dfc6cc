"""pandas as it comes, labels as they were given, and answers as a data frame."""

import copy
import io
import sys

import numpy as np
import pandas as pd
import pytest

from streamclf import BadInput, Classifier
from streamclf.fleet.teaching import checked_batches
from streamclf.formats.files.reading import read_rows
from streamclf.formats.files.rows import ReadOptions
from streamclf.settings import Settings
from tests.models.generated import answers, categorical, texts

ITEMS, LABELS = texts(60)
PROBE = texts(20, seed=1)[0]
TICKETS = """id,Summary,label
1,my card has not come yet,True
,why was I charged this fee,False
,,False
4,the card is still on its way,True
,12,False
"""


def trained(items=ITEMS, labels=LABELS, **arguments):
    classifier = Classifier()
    classifier.learn(items, labels, **arguments)
    return classifier


@pytest.mark.parametrize(
    "shape",
    [
        lambda items: pd.DataFrame({"text": items}),
        lambda items: pd.DataFrame({"Summary": items}, dtype="string"),
        lambda items: pd.DataFrame({"Unnamed: 0": range(len(items)), "ID": 7, "Body": items, "label": "x"}),
        lambda items: pd.DataFrame(items),
        lambda items: pd.DataFrame(items).to_numpy(),
        lambda items: pd.Series(items, dtype="category"),
    ],
)
def test_a_frames_column_of_prose_is_the_text(shape):
    expected = answers(trained(), PROBE)
    assert answers(trained(shape(ITEMS)), PROBE) == answers(trained(), shape(PROBE)) == expected
    assert len(trained().predict(shape(PROBE)[:0])) == 0


def test_a_frame_is_read_as_the_learned_one_was_however_short_its_text():
    frame = pd.DataFrame({"Summary": ITEMS, "tier": "gold", "queue": LABELS})
    classifier, word = trained(frame, frame["queue"]), ITEMS[0].split()[0]
    short = pd.DataFrame({"tier": ["a long way from gold"], "Summary": [word]})
    assert copy.copy(classifier).predict(short).reasons != ["no_known_words"]
    assert "queue" not in str(classifier.predict(frame, explain=True).words)


def test_a_frames_other_columns_are_its_metadata(tmp_path):
    items, subjects = texts(400, classes=2)
    records = [{"tier": ("gold", "free")[i % 2], "age": i % 7} for i in range(400)]
    labels = [f"{subject} {record['tier']}" for subject, record in zip(subjects, records, strict=True)]
    frame = pd.DataFrame(records).assign(Summary=items, label=labels)
    classifier = trained(items, labels, features=records)
    expected = classifier.predict(items, features=records)
    assert np.mean(np.array(expected.guesses) == labels) > 0.9

    trained(frame, labels).save(path := tmp_path / "model")
    for one in (
        Classifier.load(path),
        Classifier.load(path, relearn=True),
        trained(items, labels, features=frame[["tier", "age", "label"]]),
        trained(frame[["Summary", "tier"]], labels, features=frame[["age"]]),
        trained(pd.DataFrame({"text": items, "features": records}), labels),
    ):
        assert one.predict(frame).confidences == expected.confidences


@pytest.mark.parametrize("cell", ["gold", pd.Timestamp("2026-01-31"), pd.Timedelta(days=1), pd.NaT])
def test_columns_that_were_never_learned_change_no_answer(cell):
    frame = pd.DataFrame({"text": PROBE, "other": cell})
    ours, plain = (trained().predict(items, explain=True) for items in (frame, PROBE))
    assert (ours.labels, ours.words) == (plain.labels, plain.words)
    assert ours.confidences == pytest.approx(plain.confidences, abs=1e-3)


def test_a_frame_of_features_stays_one():
    items, labels = categorical(60)
    frame = pd.DataFrame(items, dtype="string")
    frame.loc[0, "a0"] = pd.NA
    del items[0]["a0"]
    classifier = trained(frame, labels)
    assert answers(classifier, frame) == answers(trained(items, labels), items)
    assert answers(classifier, frame[["a1"]]) == answers(classifier, [{"a1": item["a1"]} for item in items])


@pytest.mark.parametrize(
    ("items", "labels", "message"),
    [
        (pd.DataFrame({"a": ITEMS, "b": ITEMS}), LABELS, "which of the columns 'a', 'b' is the text"),
        (pd.DataFrame([["x", "y"]], columns=["a", "a"]), ["a"], "the same name"),
        (pd.DataFrame({"id": [1]}), ["a"], "no column besides"),
        (["x"], pd.DataFrame({"a": [1], "b": [0]}), "labels must be one column"),
        (["x", "y"], pd.Series(["a", None]), "example 1: the label is null"),
        (["x", "y"], pd.Series([1, None], dtype="Int64"), "example 1: the label is null"),
        (["x"], [0.5], "text or an integer, not float"),
    ],
)
def test_what_is_not_plain_is_refused(items, labels, message):
    with pytest.raises(BadInput, match=message):
        trained(items, labels)


@pytest.mark.parametrize("options", [{}, {"dtype_backend": "numpy_nullable"}, {"dtype_backend": "pyarrow"}])
def test_the_library_a_fleet_and_the_file_reader_agree(tmp_path, options):
    (path := tmp_path / "tickets.csv").write_text(TICKETS)
    (rows,) = read_rows(path, ReadOptions(), labelled=True)
    frame = pd.read_csv(io.StringIO(TICKETS), **options)
    (taught,) = checked_batches(Settings(), frame, frame["label"], frame["id"])
    assert (taught.ids, taught.items) == (rows.ids, rows.items)
    assert taught.labels == [label.lower() for label in rows.labels]
    assert set(map(type, taught.labels)) == {str}

    ours, theirs = trained(frame, frame[["label"]], ids=frame["id"]), trained(rows.items, rows.labels)
    assert ours.classes == {True: 2, False: 3}
    assert ours.predict(frame).confidences == theirs.predict(rows.items).confidences
    ours.retract(["1", 4, np.nan])
    assert ours.classes == {False: 3}


def test_ids_that_have_lost_digits_are_refused():
    with pytest.raises(BadInput, match="lost digits"):
        trained(["x", "y"], ["a", "b"], ids=pd.Series([2**60 + 1, None]))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 1], [0, 1]),
        ([False, True], [False, True]),
        ([np.False_, np.int8(3)], [False, 3]),
        (np.array([0.0, 1.0]), [0.0, 1.0]),
        (pd.Series([0, 1], dtype="category"), [0, 1]),
        (["0", "1"], ["0", "1"]),
        (pd.Series([np.array([0]), np.array([1])]), [[0], [1]]),
    ],
)
def test_labels_come_back_as_they_were_given(tmp_path, labels, expected):
    classifier = trained(["card lost", "a fee"], labels)
    classifier.save(path := tmp_path / "model")
    for one in (
        classifier,
        copy.copy(classifier),
        Classifier.load(path),
        Classifier.load(path, relearn=True),
    ):
        result = one.predict(["card lost", "a fee"], top_k=1, explain=True)
        assert repr(result.labels) == repr(result.guesses) == repr(expected)
        assert repr(list(one.classes)) == repr([top[0][0] for top in result.top])
        assert all(result.words)


def test_a_number_and_its_text_are_one_class():
    assert trained(["a", "b", "c", "d"], [1, "1", "TRUE", True]).classes == {1: 2, "TRUE": 2}


def test_predictions_as_a_frame(monkeypatch):
    result = trained(["card lost", "a fee"], [0, 1]).predict(["a fee", "zzz"], top_k=1)
    frame = result.to_frame(index=[5, 6])
    assert list(frame) == ["label", "guess", "confidence", "reason", "familiarity", "top"]
    assert repr(frame["label"].to_dict()) == "{5: 1, 6: None}"
    assert frame["confidence"].tolist() == result.confidences
    assert trained(["a", "b"], [["x", "y"], []]).predict(["a"]).to_frame()["label"].tolist() == [["x", "y"]]
    assert len(Classifier().predict([]).to_frame()) == 0
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_frame()


def test_short_reprs():
    classifier = Classifier(target_precision=0.5)
    classifier.learn(ITEMS, LABELS)
    assert repr(classifier) == "<Classifier(target_precision=0.5): 60 examples, 4 classes>"
    shown = repr(classifier.predict(["zzz"] * 1000))
    assert (
        shown
        == "<Predictions: 1,000 items, 1,000 abstained, labels [None, None, None, None, None, None, ...]>"
    )
