"""What a command says of a file that is not saved as it expects."""

import random

import pytest
from typer.testing import CliRunner

from streamclf.cli import app
from streamclf.errors import BadInput


def remarks_on(content, *flags):
    command = ["evaluate", "-", "--model", "naive-bayes", *flags]
    return CliRunner().invoke(app, command, input=content, catch_exceptions=False).stderr


def labelled(labels):
    return "text,label\n" + "".join(f'hello {n},"{label}"\n' for n, label in enumerate(labels))


@pytest.mark.parametrize("labels", [["a"] * 20 + ["b"] * 20, ["ham"] * 490 + ["spam"] * 10])
def test_scores_of_a_sorted_file_come_with_a_remark(labels, tmp_path):
    assert "grouped by label" in remarks_on(labelled(labels))
    assert remarks_on(labelled(random.Random(0).sample(labels, len(labels)))) == ""
    (held_out := tmp_path / "test.csv").write_text(labelled(labels))
    assert remarks_on(labelled(labels), "--test", str(held_out)) == ""


def test_one_class_is_in_no_order():
    (remark,) = remarks_on(labelled(["a", "A"] * 25)).splitlines()
    assert "every row has the label 'a'" in remark


def test_a_cell_that_may_list_other_labels_gets_a_remark():
    content = labelled(["billing", "login", "Billing/login"])
    assert "'Billing/login' is read as one class" in remarks_on(content)
    assert remarks_on(content, "--label-separator", "/", "--model", "auto") == ""
    assert remarks_on(labelled(["billing", "billing, other"])) == ""


@pytest.mark.parametrize("twin", ["shipping.", "Ship ping", "shípping", "shippings", "shiping", "shippnig"])
def test_near_twins_are_named(twin):
    assert f"'shipping' (4) and {twin!r} (1)" in remarks_on(labelled(["shipping", "fees"] * 4 + [twin]))


@pytest.mark.parametrize(
    "names", [["C", "C#", "C++"], ["-1", "1", "1.5", "15"], ["tier 1", "tier 2"], ["car", "card"]]
)
def test_names_that_differ_on_purpose_get_no_remark(names):
    assert remarks_on(labelled(names + names[:1] * 4)) == ""


def test_a_text_under_two_labels_is_named():
    remarks = remarks_on("text,label\nlate again,card\nother,fees\nother,Fees\nlate again,fees\n")
    assert (
        "1 text came under different labels: 'late again' is 'card' in row 2 and 'fees' in row 5" in remarks
    )


def test_a_placeholder_that_may_be_a_class_is_named():
    assert "'None' is read as a class in 2 rows" in remarks_on(labelled(["card", "None", "None"]))


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        (
            "Subject,Message,Verdict\nabout our plans tonight,see you at six,ham\n",
            "--label-column, and the one for 'text' with --text-column",
        ),
        ("text,Verdict\nsee you at six,ham\n", "'Verdict'; name the right one with --label-column"),
        ("doors,safety,class\n2,low,bad\n", "'class'; name the right one with --label-column"),
        (
            "see you at six,ham\nwin a prize now,spam\n",
            "--no-header --text-column 1 --label-column 2, or else .*",
        ),
    ],
)
def test_one_error_names_every_column_that_is_missing(content, ending):
    with pytest.raises(BadInput, match=f"{ending}$"):
        remarks_on(content)
