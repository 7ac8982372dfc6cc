import json
import re

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import normalized_mutual_info_score
from typer.testing import CliRunner

from streamclf.cli import app
from streamclf.cli.commands import find as command
from streamclf.cli.reports.dendrogram import Leaf, Merge, draw
from streamclf.errors import StreamclfError
from streamclf.tickets import SUBJECTS, tickets

TEXTS = tickets(300)[0]
HOSTILE = "<script>alert(1)</script> [red]zebra[/red] \x1b[2J crossing"


@pytest.fixture
def find(tmp_path):
    def invoke(rows, *flags):
        path = tmp_path / "rows.jsonl"
        rows = [row if isinstance(row, dict) else {"text": row} for row in rows]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        arguments = ["clusters", "find", *map(str, (path, *flags))]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return invoke


def test_json_has_an_assignment_for_each_row_in_order(find):
    texts = ["", *TEXTS, TEXTS[0]]
    result = json.loads(find(texts, "--json", "--clusters", 4, "--linkage", "Ward"))
    assignments = result["assignments"]
    assert (len(assignments), assignments[0], assignments[1]) == (302, -1, assignments[-1])
    assert [(one["id"], one["size"]) for one in result["clusters"]] == [
        (number, assignments.count(number)) for number in range(4)
    ]
    example = result["clusters"][2]["examples"][0]
    row = int(example["id"].removeprefix("row-")) - 1
    assert (texts[row], assignments[row]) == (example["text"], 2)
    assert result["method"].startswith("ward")
    assert hierarchy.num_obs_linkage(np.array(result["tree"]["linkage"])) == len(result["tree"]["leaves"])


def test_a_file_of_a_few_rows(find):
    texts = [
        *("my card has not arrived", "when will my card arrive", "card still not arrived"),
        *("I want a refund", "refund my money", "where is the refund"),
        *("reset my password", "forgot password", "the password is rejected"),
    ]
    for flags in ([], ["--clusters", 3]):
        assignments = json.loads(find(texts, "--json", *flags))["assignments"]
        assert sorted(assignments[i : i + 3] for i in (0, 3, 6)) == [[0] * 3, [1] * 3, [2] * 3]


def test_an_empty_file(find, tmp_path):
    result = json.loads(find([], "--json", "--report", tmp_path / "page.html"))
    assert result["assignments"] == result["clusters"] == []
    assert "No texts are alike" in (tmp_path / "page.html").read_text()


def test_min_size_comes_from_the_flag_or_the_settings(find, monkeypatch):
    texts = TEXTS + ["zebra crossing"] * 8

    def smallest(*flags):
        return json.loads(find(texts, "--json", *flags))["clusters"][-1]["size"]

    assert smallest() == 8
    monkeypatch.setenv("STREAMCLF_DISCOVERY__MIN_SIZE", "20")
    assert smallest() >= 20
    assert smallest("--min-size", 6) == 8


def test_text_stays_text_in_the_terminal_and_the_page(find, tmp_path, monkeypatch):
    monkeypatch.setattr("streamclf.cli.terminal.out.width", 250)
    rows = TEXTS + [{"id": '"><img>', "text": HOSTILE}] * 20
    printed = find(rows, "--report", tmp_path / "page.html")
    assert "[red]zebra[/red] \\x1b[2J" in printed
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<img|https?:", page)
    assert page.count("<article") == page.count("<polygon") == page.count("<path") + 1 == len(SUBJECTS) + 1


def test_the_dendrogram_has_a_row_for_each_cluster_and_none_for_leftovers():
    merges = np.array([[0, 1, 0.2, 2], [2, 3, 0.3, 2], [4, 5, 0.4, 3], [6, 7, 0.8, 5]])
    drawing = draw(merges, np.array([1, 1, 2, -1, 0]))
    assert drawing.leaves == [Leaf(0, 0), Leaf(1, 0.25), Leaf(2, 0)]
    assert drawing.merges == [Merge(0.5, (0, 0), (0.25, 1)), Merge(1, (0.5, 0.5), (0, 2))]


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (TEXTS, ["--linkage", "median"], "linkage in the command line: .*'average'"),
        (TEXTS, ["--min-size", 0], "min_size in the command line"),
        (TEXTS, ["--clusters", 2, "--height", 1], "either"),
        (TEXTS, ["--height", "nan"], "0 or more"),
        (TEXTS, ["--report", "no/such/page.html"], "no folder"),
        ([{"features": {"a": 1}}], [], "row 1 has features"),
        (TEXTS * 2, [], "more than 500 rows"),
    ],
)
def test_refusals_name_the_cause(find, monkeypatch, rows, flags, cause):
    monkeypatch.setattr(command, "MAX_CLUSTERED_ROWS", 500)
    with pytest.raises(StreamclfError, match=cause):
        find(rows, *flags)


def test_mail_is_clustered_by_its_text_however_long_its_styles(find):
    mails = [f"<style>{'p{margin:0}' * 400}</style><p>Scanned for viruses</p><p>{text}</p>" for text in TEXTS]
    mailed, plain = (json.loads(find(rows, "--json", "--clusters", len(SUBJECTS))) for rows in (mails, TEXTS))
    truth = tickets(300)[1]
    scores = [normalized_mutual_info_score(truth, result["assignments"]) for result in (mailed, plain)]
    assert scores[0] > scores[1] - 0.04
    assert not re.search("margin|viruses", str(mailed["clusters"]))
