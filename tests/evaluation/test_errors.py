"""`evaluate --errors`, and the field mapping that file commands take from the settings."""

import json
import re

import pytest

from streamclf.errors import BadInput
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.tickets import tickets

HOSTILE = "=refund <script>alert(1)</script> fee"


@pytest.fixture
def files(write):
    train = write("train.jsonl", ["refund the fee", "parcel is late"] * 10, ["fees", "post"] * 10)
    return train, "--test", write("test.jsonl", ["late parcel", HOSTILE, "the fee"], ["post", "post", "fees"])


def test_only_the_wrong_rows_of_the_scored_file_are_written(run, files, tmp_path):
    run("evaluate", *files, "--errors", tmp_path / "errors.jsonl", "--report", tmp_path / "report.html")
    row = json.loads((tmp_path / "errors.jsonl").read_text())
    assert (row["row"], row["text"], row["label"], row["guess"]) == (2, HOSTILE, "post", "fees")
    assert 0.5 <= row["confidence"] <= 1


@pytest.mark.parametrize("name", ["errors.csv", "errors.parquet", "errors.jsonl"])
@pytest.mark.parametrize("flags", [[], ["--delay", 40, "--compare"]], ids=["at once", "late"])
def test_the_errors_agree_with_the_accuracy_and_are_read_back(run, tmp_path, name, flags):
    examples = {
        f"t{n}": (f"- {text}", label) for n, (text, label) in enumerate(zip(*tickets(120)[:2], strict=True))
    }
    lines = [json.dumps({"id": id_, "text": text, "label": label}) for id_, (text, label) in examples.items()]
    scores = json.loads(
        run("evaluate", "-", "--json", "--errors", tmp_path / name, *flags, stdin="\n".join(lines))
    )
    (rows,) = read_rows(tmp_path / name, ReadOptions(), labelled=True)
    assert len(rows.ids) == round(scores["scored"] * (1 - scores["accuracy"])) > 0
    assert list(zip(rows.items, rows.labels, strict=True)) == [examples[id_] for id_ in rows.ids]


def test_errors_with_several_labels(run, write, tmp_path):
    run(
        "evaluate", write("rows.jsonl", ["one", "two"], [["a", "b"], []]), "--errors", tmp_path / "errors.csv"
    )
    assert next(read_rows(tmp_path / "errors.csv", ReadOptions(), labelled=True)).labels[0] == ["a", "b"]


def test_the_report_holds_text_only_with_errors_and_never_as_markup(run, files, tmp_path):
    report = tmp_path / "report.html"
    run("evaluate", *files, "--report", report)
    assert "refund" not in report.read_text()
    run("evaluate", *files, "--report", report, "--errors", tmp_path / "errors.csv")
    assert "=refund &lt;script&gt;alert(1)" in report.read_text()
    assert "<script" not in report.read_text()


def test_the_report_shows_a_repeated_mistake_once(run, files, write, tmp_path):
    test, report = write("repeats.jsonl", ["the fee"] * 5, ["post"] * 5), tmp_path / "report.html"
    run("evaluate", files[0], "--test", test, "--report", report, "--errors", tmp_path / "errors.csv")
    assert report.read_text().count("<bdi>the fee</bdi>") == 1


def test_the_reports_threshold_gives_its_coverage(run, write, tmp_path):
    texts, labels = tickets(400)[:2]
    train, test = write("train.jsonl", texts[:25], labels[:25]), write("test.jsonl", texts[25:], labels[25:])
    run("evaluate", train, "--test", test, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    coverage, threshold = map(
        float, re.search(r"([\d.]+)% can be kept .* threshold of (0\.\d+)", page).groups()
    )
    predictions = map(json.loads, run("classify", test, "--train", train, "--top-k", 1).splitlines())
    kept = sum(one["top"][0]["confidence"] >= threshold for one in predictions)
    assert 100 * kept / 375 == pytest.approx(coverage, abs=1)
    assert coverage < 95


def test_the_errors_may_not_overwrite_an_input(run, files):
    with pytest.raises(BadInput, match="the errors would overwrite"):
        run("evaluate", *files, "--errors", files[2])


def test_file_commands_take_the_mapping_from_the_settings(run, write, tmp_path):
    config = tmp_path / "streamclf.toml"
    config.write_text(
        '[input]\nid_field = "key"\ntext_field = ["mail.subject", "mail.body"]\n'
        '[feedback]\nlabel_field = "queue"\n'
    )
    rows = [
        {
            "key": f"k{n}",
            "mail": {"subject": word, "body": "hi"},
            "text": "same",
            "queue": word,
            "label": "other",
        }
        for n, word in enumerate(["fees", "post"] * 10)
    ]
    mapped = tmp_path / "mapped.jsonl"
    mapped.write_text("\n".join(map(json.dumps, rows)))

    def classes(*arguments):
        return set(json.loads(run("evaluate", *arguments, "--json", "--config", config))["per_class"])

    assert classes(mapped) == {"fees", "post"}
    assert classes(mapped, "--label-column", "label") == {"other"}
    assert classes(write("plain.jsonl", ["one", "two"], ["a", "b"])) == {"a", "b"}
    predictions = map(json.loads, run("classify", mapped, "--train", mapped, "--config", config).splitlines())
    assert [(one["id"], one["label"]) for one in predictions] == [(row["key"], row["queue"]) for row in rows]
