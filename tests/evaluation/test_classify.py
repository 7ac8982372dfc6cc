import json
import subprocess
import sys

import pytest

from streamclf import Classifier
from streamclf.errors import BadInput
from tests.classics import weather
from tests.models.generated import texts

BAYES = ("--model", "naive-bayes")


@pytest.fixture
def train(write):
    return write("train.jsonl", *texts(200))


def parsed(output):
    return [json.loads(line) for line in output.splitlines()]


def test_each_row_gets_the_librarys_answer(run, train, tmp_path):
    items = texts(20, seed=1)[0]
    (tmp_path / "new.csv").write_text("id,text\n" + "".join(f"t{i},{item}\n" for i, item in enumerate(items)))
    lines = parsed(run("classify", tmp_path / "new.csv", "--train", train, "--top-k", 2, "--explain", *BAYES))
    classifier = Classifier("naive-bayes")
    classifier.learn(*texts(200))
    expected = classifier.predict(items, explain=True)
    assert [line["id"] for line in lines] == [f"t{i}" for i in range(20)]
    assert [line["label"] for line in lines] == expected.labels
    assert [line["words"] for line in lines] == expected.words
    assert [line["confidence"] for line in lines] == pytest.approx(expected.confidences, abs=1e-4)
    assert {len(line["top"]) for line in lines} == {2}


def test_a_row_with_no_id_gets_a_name_of_its_own_and_an_abstention_its_reason(run, train, monkeypatch):
    monkeypatch.setenv("STREAMCLF_OUTPUT__FORMAT", "avro")
    lines = parsed(run("classify", "-", "--train", train, *BAYES, stdin="id,text\n3,\n,zzz\n"))
    assert [(line["id"], line["label"], line["reason"]) for line in lines] == [
        ("3", None, "no_known_words"),
        ("row-3", None, "no_known_words"),
    ]


def test_with_no_model_it_says_where_one_comes_from(run, train):
    with pytest.raises(BadInput, match="--train FILE, or --bootstrap"):
        run("classify", train)


def test_it_answers_a_pipe_row_by_row_and_ends_quietly_when_the_reader_leaves(train):
    command = [sys.executable, "-m", "streamclf", "classify", "-", "--train", train, *BAYES]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        for number in range(3):
            process.stdin.write(b'{"id": %d, "text": "hello"}\n' % number)
            assert json.loads(process.stdout.readline())["id"] == str(number)
        process.stdout.close()
        process.stdin.write(b'{"text": "one more"}\n')
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_the_weather_table_with_no_smoothing(run, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMCLF_MODEL__ALPHA", "0")
    (tmp_path / "weather.csv").write_text(weather.CSV)
    (tmp_path / "day.csv").write_text("outlook,temperature,humidity,windy\nrain,hot,high,FALSE\n")
    output = run(
        "classify", tmp_path / "day.csv", "--train", tmp_path / "weather.csv", "--model", "categorical-nb"
    )
    (line,) = parsed(output)
    assert (line["label"], line["confidence"]) == ("N", round(0.018286 / (0.018286 + 0.010582), 4))
