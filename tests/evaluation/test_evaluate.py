import json
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics

from streamclf import Classifier
from streamclf.errors import BadInput
from streamclf.evaluation.backtest import Backtest, LabelledRows
from streamclf.models import MODELS, TEXT
from tests.classics import weather
from tests.models.generated import categorical, texts

BAYES = ("--model", "naive-bayes")
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "[bold]\x1b[2J{{ 7 * 7 }}",
    "=SUM(A1)\nB",
]


@pytest.fixture
def train(write):
    return write("train.jsonl", *texts(300, on_subject=0.3))


@pytest.fixture
def held_out(write):
    return write("test.jsonl", *texts(200, seed=1, on_subject=0.3))


def test_held_out_scores_are_those_of_the_library(run, train, held_out, monkeypatch):
    monkeypatch.setenv("STREAMCLF_MODEL__TARGET_PRECISION", "0.9")
    result = json.loads(run("evaluate", train, "--test", held_out, "--json", *BAYES))
    classifier = Classifier("naive-bayes", target_precision=0.9)
    classifier.learn(*texts(300, on_subject=0.3))
    items, labels = texts(200, seed=1, on_subject=0.3)
    predictions = classifier.predict(items)
    answers, names = [label or "" for label in predictions.labels], sorted(set(labels))

    assert (result["learned"], result["scored"], sorted(result["per_class"])) == (300, 200, names)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predictions.guesses))
    assert result["coverage"] == pytest.approx(np.mean(list(map(bool, answers))))
    assert 0 < result["coverage"] < 1
    for average in ("micro", "macro"):
        expected = metrics.f1_score(labels, answers, labels=names, average=average)
        assert result[f"{average}_f1"] == pytest.approx(expected)


@pytest.mark.parametrize("delay", [0, 7])
def test_each_row_is_predicted_before_its_label_arrives(run, train, delay):
    items, labels = texts(300, on_subject=0.3)
    classifier, right = Classifier("naive-bayes"), 0
    for i, item in enumerate(items):
        right += classifier.predict([item]).guesses == [labels[i]]
        if i >= delay:
            classifier.learn([items[i - delay]], [labels[i - delay]])
    result = json.loads(run("evaluate", "-", "--json", "--delay", delay, *BAYES, stdin=train.read_bytes()))
    assert result["accuracy"] == pytest.approx(right / 300)
    assert result["abstentions"]["untrained"] > delay


def test_late_labels_are_never_early_however_the_file_is_batched():
    items, labels = texts(400)
    results = []
    for size in (400, 37):
        backtest = Backtest("naive-bayes", Classifier("naive-bayes"), delay=100)
        for start in range(0, 400, size):
            rows = slice(start, start + size)
            backtest.test_then_learn(LabelledRows(items[rows], labels[rows], range(400)[rows]))
            assert 100 <= backtest.scorecard.confusion.total - backtest.learned < 105 or not backtest.learned
        results.append(backtest.scores().per_class)
    assert results[0] == results[1]


@pytest.mark.parametrize("export_format", [1, 2])
def test_the_promoted_rows_of_an_export_are_learned_but_not_scored(run, tmp_path, export_format):
    rows = [
        {"text": text, "label": label, "streamclf": {"format": export_format, "stamp": [int(i >= 200), i, 0]}}
        for i, (text, label) in enumerate(zip(*texts(230), strict=True))
    ]
    export, promoted = tmp_path / "export.jsonl", tmp_path / "promoted.jsonl"
    export.write_text("\n".join(map(json.dumps, rows)))
    promoted.write_text("\n".join(map(json.dumps, rows[:200])))
    for flags in ((), ("--delay", 5), ("--test", export)):
        result = json.loads(run("evaluate", export, "--json", *BAYES, *flags))
        assert result["scored"] == 30
        assert result["accuracy"] > 0.7
    with pytest.raises(BadInput, match="was promoted"):
        run("evaluate", promoted, *BAYES)


def test_multi_label_files(run, write):
    (first, a), (second, b) = texts(400, on_subject=0.9), texts(400, seed=1, on_subject=0.9)
    path = write(
        "tags.jsonl", list(map("{} {}".format, first, second)), list(map(list, zip(a, b, strict=True)))
    )
    result = json.loads(run("evaluate", path, "--json"))
    assert result["multi_label"]
    assert result["micro_f1"] > 0.7
    assert sum(scores["support"] for scores in result["per_class"].values()) > 600


def test_compare_runs_the_models_that_suit_the_file(run, train):
    result = json.loads(run("evaluate", train, "--compare", "--json", *BAYES))
    assert {each["model"] for each in result["models"]} == {
        name for name in MODELS if TEXT in MODELS[name].takes
    }
    alone = json.loads(run("evaluate", train, "--json", "--model", "rocchio"))
    assert [each["per_class"] for each in result["models"] if each["model"] == "rocchio"] == [
        alone["per_class"]
    ]
    assert result["model"] == "naive-bayes"


def test_the_table_shows_labels_as_text(run, write):
    items, labels = texts(200)
    path = write("odd.jsonl", items, [HOSTILE[int(label[-1])] for label in labels])
    output = run("evaluate", path, "--beta", 2, *BAYES)
    assert "\x1b" not in output
    for shown in ("Accuracy", "F2", "Most confused", HOSTILE[0], r"[bold]\x1b[2J", r"=SUM(A1)\nB"):
        assert shown in output


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_shows_labels_as_text(run, write, tmp_path):
    items, labels = texts(200, on_subject=0.3)
    path = write("<i>.jsonl", items, [HOSTILE[int(label[-1])] for label in labels])
    run("evaluate", path, "--report", tmp_path / "report.html", *BAYES)
    page = Page(tmp_path / "report.html")
    assert page.tags.count("svg") == 3
    assert not {"script", "img", "link", "i"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    for shown in (
        *HOSTILE,
        "<i>.jsonl",
        "Learning curve",
        "Most confused",
        "Calibration",
        "Precision against coverage",
    ):
        assert shown in page.text


def test_a_report_changes_no_score(run, train, held_out, tmp_path):
    plain, reported = (
        json.loads(run("evaluate", train, "--test", held_out, "--json", *BAYES, *flags))
        for flags in ([], ["--report", tmp_path / "report.html"])
    )
    assert plain | {"seconds": 0} == reported | {"seconds": 0}


@pytest.mark.parametrize("count", [1, 2])
def test_a_report_on_next_to_nothing(run, write, tmp_path, count):
    run("evaluate", write("tiny.jsonl", *texts(count)), "--report", tmp_path / "report.html", *BAYES)
    assert Page(tmp_path / "report.html").tags.count("svg") == 3


def test_mistakes_are_named(run, write, train, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMCLF_MODEL__MAX_CLASSES", "5")
    for arguments, message in [
        ([write("empty.jsonl", [], [])], "empty.jsonl has no labelled rows"),
        ([write("junk.jsonl", ["a"] * 9, list("abcdefghi"))], "junk.jsonl, row 6: .* limit of 5"),
        ([write("table.jsonl", *categorical(3))], "row 1: the naive-bayes model takes text"),
        ([train, "--test", tmp_path / "absent.csv"], "there is no file"),
        (["-", "--test", "-"], "only one"),
        ([train, "--test", train, "--delay", 5], "leave out --test"),
        ([train, "--rules"], "--model tree"),
        ([train, "--beta", "nan"], "--beta must"),
        ([train, "--report", train], "would overwrite"),
        ([train, "--report", tmp_path / "absent" / "report.html"], "no folder"),
    ]:
        with pytest.raises(BadInput, match=message):
            run("evaluate", *arguments, *BAYES)


def test_the_weather_table_gives_its_rules_everywhere(run, tmp_path):
    path, report = tmp_path / "weather.csv", tmp_path / "report.html"
    path.write_text(weather.CSV)
    assert run("evaluate", path, "--model", "tree", "--rules").splitlines()[-5:] == weather.RULES
    result = json.loads(
        run("evaluate", path, "--test", path, "--model", "tree", "--rules", "--json", "--report", report)
    )
    assert (result["accuracy"], result["rules"]) == (1, weather.RULES)
    assert weather.RULES[0] in Page(report).text


def test_one_row_is_all_missed(run, write):
    scores = json.loads(run("evaluate", write("one.jsonl", ["hello"], ["a"]), "--json"))
    assert scores["accuracy"] == scores["micro_break_even"] == scores["macro_break_even"] == 0
