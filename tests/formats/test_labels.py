"""Labels as labelling tools, trackers and databases export them."""

import json

import pytest

from streamclf.errors import BadInput
from streamclf.formats.files import source
from tests.formats.tables import WRITERS, delimited, json_lines

BOTH = [["fees"], ["card"], ["fees", "card"]]


def rows(cells, column="label"):
    return [{"text": f"message {number}", column: cell} for number, cell in enumerate(cells)]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "cells",
    [
        ["[fees]", "[card]", "[fees, card]"],
        ["{fees}", "{card}", '{fees,"card"}'],
        ["('fees',)", "('card',)", "('fees', 'card')"],
        ["{'fees'}", "{'card'}", "{'fees', 'card'}"],
        ["fees", "card", 'c("fees", "card")'],
        ["fees", "card", '{"choices": ["fees", "card"]}'],
        ["{'fees': 1.0, 'card': 0.0}", "{'fees': False, 'card': True}", '{"fees": 1, "card": 1}'],
        *(["fees", "card", f"fees{mark}card"] for mark in ("#", "; ", "|", ", ", "\n", " + ")),
    ],
    ids=lambda cells: cells[-1],
)
def test_lists_in_other_spellings(read, suffix, cells):
    assert read(WRITERS[suffix](rows(cells)), f"rows.{suffix}").labels == BOTH


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("cats", [{"fees": 1.0, "card": 0.0}, {"card": 1.0}, {"fees": 1.0, "card": 1.0}]),
        ("accept", BOTH),
        ("labels", [[{"id": 4, "name": name} for name in names] for names in BOTH]),
        ("annotations", [[{"result": [{"type": "choices", "value": {"choices": names}}]}] for names in BOTH]),
    ],
)
def test_lists_and_objects_under_the_tools_own_names(read, suffix, column, cells):
    assert read(WRITERS[suffix](rows(cells, column)), f"rows.{suffix}").labels == BOTH


def test_a_label_studio_export(read):
    def task(number, *choices, cancelled=False):
        results = [[{"type": "choices", "value": {"choices": [name]}}] for name in choices]
        annotations = [{"result": result, "was_cancelled": cancelled} for result in results]
        return {"id": number, "annotations": annotations, "data": {"text": f"t{number}"}}

    tasks = [task(1, "a", "a"), task(2), task(3, "b"), task(4, "b", cancelled=True)]
    assert read(json.dumps(tasks), "rows.json")[:5] == (["1", "3"], ["t1", "t3"], ["a", "b"], [1, 3], 2)
    with pytest.raises(BadInput, match=r"row 5, column 'annotations': its annotations disagree"):
        read(json.dumps([*tasks, task(5, "a", "b")]), "rows.json")


def test_a_label_that_prodigy_turned_down_is_not_learned(read):
    answers = [
        {"text": answer, "label": "fees", "answer": answer} for answer in ("accept", "reject", "ignore")
    ]
    found = read(json_lines(answers), "rows.jsonl")
    assert (found.items, found.unlabelled) == (["accept"], 2)


@pytest.mark.parametrize("header", ["Labels,Labels", "Labels,Labels.1"])
def test_a_column_that_a_tracker_repeats(read, header):
    found = read(f"text,{header}\na,fees,\nb,card,\nc,fees,card\nd,,\n")
    assert (found.labels, found.unlabelled) == (BOTH, 1)


def test_tags_with_spaces_between_them(read):
    content = delimited(rows(["fees", "card", "fees card"], "Tags"))
    assert read(content, label="tags").labels == BOTH
    assert read(content.replace(b"Tags", b"label")).labels == ["fees", "card", "fees card"]


def test_a_separator_counts_only_where_each_part_is_a_label_alone(read):
    cells = ["C", "C#", "C++", "sql", "C##sql", "sql#C#", "C+++sql", "item#7", "[deleted]"]
    assert read(delimited(rows(cells))).labels == [
        *([cell] for cell in cells[:4]),
        ["C#", "sql"],
        ["sql", "C#"],
        ["C++", "sql"],
        ["item#7"],
        ["[deleted]"],
    ]
    assert read(delimited(rows(cells[:4]))).labels == cells[:4]
    assert read(delimited(rows(cells)), literal_labels=True).labels == cells


def test_a_cell_that_is_only_partly_known_needs_a_choice(read):
    content = delimited(rows(["a", "b", "a#b", "a#rare"]))
    with pytest.raises(BadInput, match=r"'a#rare' may be one class or several; pass --label-separator '#'"):
        read(content)
    assert read(content, label_separator="#").labels[-1] == ["a", "rare"]
    assert read(content, known_classes=["rare"]).labels[-1] == ["a", "rare"]


def test_the_last_row_can_decide_how_the_first_is_read(read, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_BYTES", 64)
    remarks = []
    labels = read(delimited(rows(["a#b", *["a"] * 200, "b"])), on_remark=remarks.append).labels
    assert "multi-label because of only 1 row" in remarks[-1]
    assert (labels[0], labels[1], labels[-1]) == (["a", "b"], ["a"], ["b"])


@pytest.mark.parametrize("suffix", ["tsv", "jsonl"])
@pytest.mark.parametrize("cells", [["fees", "card"], [["fees"], ["card"]]])
def test_one_label_in_every_row_is_a_single_label(read, suffix, cells):
    assert read(WRITERS[suffix](rows(cells, "labels")), f"rows.{suffix}").labels == ["fees", "card"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("kind", [int, float, bool])
def test_one_hot_lists(read, suffix, kind):
    cells = [[kind(bit) for bit in bits] for bits in ([1, 0], [0, 1], [1, 1])]
    assert read(WRITERS[suffix](rows(cells)), f"rows.{suffix}").labels == [["0"], ["1"], ["0", "1"]]


def test_lists_of_class_numbers_are_not_one_hot(read):
    assert read(json_lines(rows([[1], [0, 1]])), "rows.jsonl").labels == [["1"], ["0", "1"]]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_column_for_each_class(read, suffix):
    table = [{"text": "t", "fees": fees, "card": card} for fees, card in ((1, 0), (0, 1), (1, 1), (0, 0))]
    with pytest.raises(BadInput, match="if each of 'fees', 'card' is a class, repeat --label-column"):
        read(WRITERS[suffix](table), f"rows.{suffix}")
    assert read(WRITERS[suffix](table), f"rows.{suffix}", label=["fees", "card"]).labels == [*BOTH, []]


def test_several_columns_of_names(read):
    assert read("text,one,two\na,fees,\nb,,card\nc,fees,card\n", label=["one", "two"]).labels == BOTH


@pytest.mark.parametrize("null", ["NA", "N/A", "<NA>", "null", "#REF!"])
def test_a_spelling_of_nothing_is_skipped_and_named(read, null):
    content, remarks = delimited(rows(["fees", null, null])), []
    found = read(content, on_remark=remarks.append)
    assert (found.labels, found.unlabelled) == (["fees"], 2)
    assert f"{null!r} is read as no label in 2 rows" in remarks[0]
    assert read(content, literal_labels=True).labels == ["fees", null, null]


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("2024-03-{} 10:00", "dates"),
        ("0.{}", "measurements"),
        ("10{}", "ids"),
        ("SUP-{}", "ids"),
        ("user{}@example.com", "addresses"),
        ("we have sent you reply number {}", "free text"),
    ],
)
def test_a_column_that_holds_no_classes(read, form, kind):
    cells = [form.format(number) for number in range(10, 30)]
    with pytest.raises(BadInput, match=f"column 'label' holds [a-z ]*{kind}.* --literal-labels"):
        read(delimited(rows(cells)))
    assert read(delimited(rows(cells)), literal_labels=True).labels == cells
    assert read(delimited(rows(cells[:4] * 5))).labels == cells[:4] * 5


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([[0, 4, "PERSON"]], "mark spans"),
        ([{"start": 0, "end": 4, "label": "PERSON"}], "mark spans"),
        ([["hardware", "printer"]], "lists within a list"),
        ({"fees": 0.8, "card": 0.2}, "a score for each class"),
        ([0.8, 0.2], "a list of scores"),
        ({"team": "fees"}, "by its path"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_form_with_no_plain_meaning_is_refused(read, suffix, cell, message):
    with pytest.raises(BadInput, match=f"column 'label': .*{message}"):
        read(WRITERS[suffix](rows([cell])), f"rows.{suffix}")
