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
    return "text,label\n" + "".join(f'hello,"{label}"\n' for label in labels)


@pytest.mark.parametrize("labels", [["a"] * 20 + ["b"] * 20, ["ham"] * 490 + ["spam"] * 10])
def test_scores_of_a_sorted_file_come_with_a_remark(labels, tmp_path):
    assert "grouped by label" in remarks_on(labelled(labels))
    assert remarks_on(labelled(random.Random(0).sample(labels, len(labels)))) == ""
    (held_out := tmp_path / "test.csv").write_text(labelled(labels))
    assert remarks_on(labelled(labels), "--test", str(held_out)) == ""


def test_one_class_is_in_no_order():
    assert remarks_on(labelled(["a"] * 50)) == ""


def test_a_cell_that_lists_other_labels_gets_a_remark():
    content = labelled(["billing", "login", "Billing; login"])
    assert "'Billing; login' is read as one class" in remarks_on(content)
    assert remarks_on(content, "--label-separator", ";", "--model", "auto") == ""
    assert remarks_on(labelled(["billing", "billing, other"])) == ""


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        (
            "Message,Verdict\nsee you at six,ham\n",
            "--label-column, and the one for 'text' with --text-column",
        ),
        ("text,Verdict\nsee you at six,ham\n", "'Verdict'; name the right one with --label-column"),
        ("doors,safety,class\n2,low,bad\n", "'class'; name the right one with --label-column"),
        ("see you at six,ham\nwin a prize now,spam\n", "if the file has no header, add one, or else .*"),
    ],
)
def test_one_error_names_every_column_that_is_missing(content, ending):
    with pytest.raises(BadInput, match=f"{ending}$"):
        remarks_on(content)
