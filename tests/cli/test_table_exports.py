"""`model export` as CSV and Parquet."""

import csv
import json

import pytest

from streamclf.errors import BadInput
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.tickets import tickets
from tests.cli.test_fleet_commands import run  # noqa: F401
from tests.worker.in_memory import MemoryFleet

TEXTS = ["=1+1", "'=1+1", "'tis", " -2 ", "@you", '\ta "b",\r\nc\n', "NA", "café \0 ☕", "+44 20"]
LABELS = ["NA", "a", "b", "a#b", "[a, b]", "-1", "7.0", "a", "b"]
IDS = ["007", "7.0", "NULL", "=id", *"abcde"]
every_table = pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])


def examples_in(path):
    (rows,) = read_rows(path, ReadOptions(), labelled=True)
    return rows[:3]


@every_table
@pytest.mark.parametrize(
    "labels", [LABELS, [["a, b", "=c"], [], *([name] for name in LABELS[2:])]], ids=["one", "lists"]
)
def test_a_table_is_read_back_to_the_same_examples(run, tmp_path, name, labels):  # noqa: F811
    fleet, other = MemoryFleet(), MemoryFleet()
    fleet.teach(TEXTS[:1], labels[-1:] if labels is LABELS else [["x", "y"]], ids=IDS[:1])
    fleet.teach(TEXTS, labels, ids=IDS)
    run(fleet, "model", "export", tmp_path / name)
    assert examples_in(tmp_path / name) == (IDS, TEXTS, labels)
    run(other, "teach", tmp_path / name)
    run(other, "model", "export", tmp_path / "again.jsonl")
    assert examples_in(tmp_path / "again.jsonl") == (IDS, TEXTS, labels)
    with pytest.raises(BadInput, match=r"import needs the JSON Lines form.* `teach`"):
        run(other, "model", "import", tmp_path / name)


@every_table
def test_features_are_read_back(run, tmp_path, name):  # noqa: F811
    fleet, items = MemoryFleet(), [{"size": 1.5, "tier": "=gold"}, {"tier": "7"}]
    fleet.teach(items, ["a", "b"], ids=["1", "2"])
    run(fleet, "model", "export", tmp_path / name)
    assert examples_in(tmp_path / name) == (["1", "2"], items, ["a", "b"])


def test_no_cell_is_a_formula(run, tmp_path):  # noqa: F811
    fleet = MemoryFleet()
    fleet.teach(TEXTS, LABELS, ids=IDS)
    run(fleet, "model", "export", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert (header[1:], len(rows)) == (["id", "text", "label"], len(TEXTS))
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_promoted_rows_stay_guesses(run, tmp_path):  # noqa: F811
    fleet = MemoryFleet(discovery__period=5)
    fleet.start()
    fleet.send("messages", *({"text": text} for text in tickets(100)[0]))
    fleet.run(10)
    run(
        fleet,
        "clusters",
        "promote",
        json.loads(run(fleet, "clusters", "list", "--json"))[0]["id"],
        "new",
        "--yes",
    )
    fleet.teach(["one", "two"], ["a", "b"])
    run(fleet, "model", "export", tmp_path / "out.csv")
    scores = json.loads(run(fleet, "evaluate", tmp_path / "out.csv", "--json"))
    assert scores["learned"] > scores["scored"] == 2


def test_a_workbook_is_not_written_under_a_false_name(run, tmp_path):  # noqa: F811
    with pytest.raises(BadInput, match=r"name a \.csv file"):
        run(MemoryFleet(), "model", "export", tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
