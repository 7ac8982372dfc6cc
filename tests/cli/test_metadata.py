"""Metadata in the file commands."""

import csv
import json

import pytest
from typer.testing import CliRunner

from streamclf.cli import app
from streamclf.errors import BadInput
from streamclf.examples import TextWithMetadata
from streamclf.formats.files import ReadOptions, read_rows
from tests.models.test_metadata import escalated, tickets
from tests.worker.in_memory import MemoryFleet


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def items_in(path, **options):
    return [item for rows in read_rows(path, ReadOptions(**options), labelled=True) for item in rows.items]


@pytest.fixture
def table(tmp_path):
    texts, labels, features = tickets(500, escalated)
    with (path := tmp_path / "tickets.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", *features[0]])
        writer.writerows([*row, *one.values()] for *row, one in zip(texts, labels, features, strict=True))
    return path


def test_a_column_or_a_setting_gives_the_metadata(table, tmp_path):
    (config := tmp_path / "streamclf.toml").write_text('[input]\nmetadata_fields = ["tier", "absent"]')
    choices = [], ["--feature-column", "tier"], ["--config", config]
    plain, flagged, configured = (
        json.loads(run("evaluate", table, "--json", *flags).stdout)["accuracy"] for flags in choices
    )
    assert configured == flagged > plain + 0.03


def test_classify_names_the_column(table):
    flags = "--feature-column", "tier", "--feature-column", "ticket", "--explain"
    rows = map(json.loads, run("classify", table, "--train", table, *flags).stdout.splitlines())
    assert "tier=gold" in next(row for row in rows if row["label"] == "urgent")["words"]


def test_the_file_of_errors_keeps_the_metadata(table, tmp_path):
    run("evaluate", table, "--feature-column", "tier", "--errors", errors := tmp_path / "errors.csv")
    wrong = items_in(errors)
    assert wrong
    assert all(item in items_in(table, metadata=["tier"]) for item in wrong[:5])


@pytest.mark.parametrize("name", ["export.csv", "export.parquet", "export.jsonl"])
def test_an_export_reads_back_with_its_metadata(name, tmp_path):
    client = MemoryFleet().client()
    client.teach(["hi", "ho"], ["a", "b"], features=[{"tier": "gold", "seats": 3}, None])
    client.export(tmp_path / name)
    assert items_in(tmp_path / name) == [TextWithMetadata("hi", {"tier": "gold", "seats": 3}), "ho"]


def test_a_short_column_beside_a_long_one_is_also_a_field(tmp_path):
    body = "word " * 50 + "end"
    (path := tmp_path / "mail.csv").write_text(f"subject,body,zip,label\nHelp,{body},01234,a\nHelp,me,,b\n")
    assert items_in(path, text=["subject", "body"], metadata=["zip"]) == [
        TextWithMetadata(f"Help\n{body}", {"subject": "Help", "zip": 1234}),
        "Help\nme",
    ]


def test_with_features_only_the_named_columns_are_read(table):
    assert list(items_in(table, features=True, metadata=["tier"])[0]) == ["tier"]


@pytest.mark.parametrize(("column", "reason"), [("teir", "no column 'teir'"), ("label", "holds the label")])
def test_a_wrong_column_is_refused(table, column, reason):
    with pytest.raises(BadInput, match=reason):
        run("evaluate", table, "--feature-column", column)


def test_clustering_says_that_it_uses_the_text(table):
    assert "text alone" in run("clusters", "find", table, "--feature-column", "tier").stderr
