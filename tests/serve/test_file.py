"""`serve FILE`: its output, and going on from it."""

import json
import signal
import subprocess
from contextlib import suppress

import httpx
import pytest
from typer.testing import CliRunner

from streamclf.background import in_background
from streamclf.cli import app
from streamclf.errors import StreamclfError
from streamclf.formats.files import ReadOptions, read_rows
from streamclf.tickets import tickets
from tests.fleet.harness import PATIENCE, STREAMCLF, until, write_rows
from tests.serve.harness import MemoryRig, ServeProcess, serving_file

TEXTS, LABELS = tickets(300, seed=1)
TRUTH = {f"t{number}": label for number, label in enumerate(LABELS)}


@pytest.fixture
def file(tmp_path):
    return write_rows(
        tmp_path / "messages.jsonl",
        [{"id": id_, "text": text} for id_, text in zip(TRUTH, TEXTS, strict=True)],
    )


@pytest.fixture
def output(tmp_path):
    return tmp_path / "labels.jsonl"


def rows_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def labels_in(path):
    rows = rows_in(path)
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: row.get("label", row.get("labels")) for row in rows}


def test_the_output_has_each_example_once_and_teach_and_evaluate_read_it(file, output):
    with serving_file(file, output) as api:
        expected = {item["id"]: TRUTH[item["id"]] for item in api.answer_queue(TRUTH, 60)}
        corrected, retracted, *_ = expected
        api.label({"id": corrected, "label": "NA"}, {"id": retracted, "retract": True})
        api.classify({"id": "new", "text": "asked over HTTP", "features": {"tier": "gold"}})
        api.label(new="a#b")
        expected |= {corrected: "NA", "new": "a#b"}
        del expected[retracted]
        assert labels_in(output) == expected
        assert rows_in(output)[-1]["features"] == {"tier": "gold"}
        assert "no message has this id" in api.label(stranger="x", status=422)["error"]
        classes = api.get("/v1/status")["classes"]
    assert output.stat().st_mode & 0o077 == 0
    with MemoryRig() as rig:
        rig.fleet.teach_rows(read_rows(output, ReadOptions(), labelled=True))
        assert rig.fleet.status().classes == classes
    assert CliRunner().invoke(app, ["evaluate", str(output)], catch_exceptions=False).exit_code == 0


def test_started_again_it_goes_on_with_its_labels_guesses_dismissals_and_estimate(file, output):
    def state(api):
        examples = api.get("/v1/examples", limit=1000)["items"]
        return (
            {one["id"]: (one["label"], one["guess"], one["time"]) for one in examples},
            {item["id"] for item in api.review(1000)},
            {one["id"] for one in api.get("/v1/suspects", limit=1000)["items"]},
            api.get("/v1/review", limit=0)["estimate"]["sample"],
        )

    with serving_file(file, output) as api:
        first, second, *_ = (item["id"] for item in api.answer_queue(TRUTH, 240, batch=10))
        api.label(**{id_: "fees" if TRUTH[id_] != "fees" else "login" for id_ in (first, second)})
        dismissed, *_ = api.get("/v1/suspects")["items"]
        api.label({name: dismissed[name] for name in ("id", "ref", "label")})
        cluster = until(lambda: api.get("/v1/clusters")["clusters"])[0]["id"]
        members = [one["id"] for one in api.get(f"/v1/clusters/{cluster}")["items"]]
        promoted = api.post(f"/v1/clusters/{cluster}/promote", label="guessed", ids=members)["sent"]
        api.edit("rename", old="refund", new="returns")
        before = state(api)
    assert dismissed["id"] not in before[2]
    assert (len(before[0]), len(before[1])) == (240 + promoted, 60)
    assert before[3] >= 5
    assert sum(sum(rows.guessed) for rows in read_rows(output, ReadOptions(), labelled=True)) == promoted > 0
    with serving_file(file, output) as api:
        assert state(api) == before


def test_forget_and_rollback_rewrite_the_output_and_outlast_a_restart(file, output):
    with serving_file(file, output) as api:
        api.label(t0="a", t1="b")
        version = api.get("/v1/status")["version"]
        api.label(t2="undone")
        api.edit("rollback", version=version)
        assert api.edit("forget", ids=["t1", "t3"])["erased"] == 1
        assert labels_in(output) == {"t0": "a"}
    assert not any(TEXTS[1].encode() in path.read_bytes() for path in output.parent.glob("*labels*"))
    with serving_file(file, output) as api:
        assert TRUTH.keys() - {item["id"] for item in api.review(1000)} == {"t0", "t1", "t3"}
        api.get("/v1/messages/t3", 404)
        api.label(t1="b", status=422)


def test_every_acknowledged_decision_outlasts_kill_9(file, output, tmp_path):
    acknowledged, in_flight = {}, {}

    def decide(api, turn):
        with suppress(httpx.TransportError):
            for number in range(10**6):
                # Every third decision corrects an earlier one, which rewrites the file.
                id_ = f"t{(turn * 100 + number - number % 3 // 2) % len(TRUTH)}"
                in_flight[id_] = label = f"class {number % 7}"
                api.label(**{id_: label})
                acknowledged[id_] = in_flight.pop(id_)

    for turn in range(3):
        with ServeProcess(tmp_path, file, "--output", output) as server:
            served = {one["id"]: one["label"] for one in server.api.get("/v1/examples", limit=1000)["items"]}
            assert served == labels_in(output)
            assert all(served[id_] in (label, in_flight.get(id_)) for id_, label in acknowledged.items())
            acknowledged, in_flight = served, {}
            if turn < 2:
                deciding = in_background(lambda turn=turn, api=server.api: decide(api, turn))
                until(lambda turn=turn: len(acknowledged) >= 15 * (turn + 1))  # noqa: B023
                server.kill()
                deciding.result()
            else:
                server.process.send_signal(signal.SIGTERM)
                assert server.process.wait(PATIENCE) == 0
    assert not list(tmp_path.glob(".partial*"))


def test_a_line_that_a_crash_cut_short_is_dropped_and_other_programs_fields_are_kept(file, output):
    output.write_text('{"id": "t0", "text": "%s", "label": "a", "by": "Ana"}\n{"id":"t1","te' % TEXTS[0])  # noqa: UP031
    with serving_file(file, output) as api:
        api.label(t0="b", t2="c")
        output.unlink()
        api.label(t3="d")
    assert labels_in(output) == {"t0": "b", "t2": "c", "t3": "d"}
    assert rows_in(output)[0]["by"] == "Ana"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.csv", None, "JSON Lines"),
        ("absent/labels.jsonl", None, "cannot write"),
        ("messages.jsonl", None, "being read"),
        ("labels.jsonl", "text,label\nhello,a\n", "line 1"),
        ("labels.jsonl", '{"text": "a", "label": "x"}\n{"text": "no label"}\n', "no label"),
        ("export.jsonl", '{"text": "a", "label": "x"}\n{"streamclf": {"last": true}}\n', "no label"),
        ("labels.jsonl", '{"text": "a", "label": "x"}\n{"id":"b\n{"text": "c", "label": "x"}\n', "line 2"),
        ("labels.jsonl", '{"text": "a", "label": "x", "streamclf": {"format": 9}}\n', "format 9"),
    ],
)
def test_an_output_that_is_something_else_is_refused_and_left_alone(file, name, content, cause):
    output = file.parent / name
    if content:
        output.write_text(content)
    with pytest.raises(StreamclfError, match=cause), serving_file(file, output):
        pass
    assert not content or output.read_text() == content


def test_two_servers_cannot_share_an_output(file, output):
    with serving_file(file, output) as api:
        api.label(t0="a")
        api.label(t0="b")
        with pytest.raises(StreamclfError, match="another"), serving_file(file, output):
            pass


def test_a_decision_that_cannot_be_written_is_not_acknowledged(file, output, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with serving_file(file, output) as api:
        api.label(t0="a")
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", full)
            assert "No space" in api.label(t1="b", status=503)["error"]
        api.label(t1="b", t2="c")
    assert labels_in(output) == {"t0": "a", "t1": "b", "t2": "c"}


def test_a_table_with_no_ids_starts_from_its_own_labels_and_may_be_sorted_later(tmp_path, output):
    file = tmp_path / "tickets.csv"
    lines = ["my card is late,cards", "why this fee,", "reset my password,", ",", "why this fee,"]
    file.write_text("\n".join(["body,team", *lines]))
    columns = ReadOptions(text=["body"], label="team")
    with serving_file(file, output, columns) as api:
        items = api.review(10)
        assert sorted(item["text"] for item in items) == ["reset my password", "why this fee", "why this fee"]
        api.label(**{item["id"]: "login" for item in items if "password" in item["text"]})
        api.label({"id": rows_in(output)[0]["id"], "retract": True})
    file.write_text("\n".join(["body,team", *reversed(lines)]))
    with serving_file(file, output, columns) as api:
        assert sorted(item["text"] for item in api.review(10)) == ["my card is late", *["why this fee"] * 2]


def test_rows_that_share_an_id_are_told_apart(tmp_path, output):
    rows = [{"id": 1, "text": text} for text in ("my card is late", "why this fee", "my card is late")]
    with serving_file(write_rows(tmp_path / "rows.jsonl", rows), output) as api:
        api.label(**{item["id"]: item["text"] for item in api.review(10)})
    assert len(labels_in(output)) == 2
    assert all(row["label"] == row["text"] for row in rows_in(output))


def test_several_labels_can_come_after_single_ones(file, output):
    with serving_file(file, output) as api:
        api.label(t0="a", t1="b")
        last_edit = api.get("/v1/overview")["last_edit"]
        api.label({"id": "t2", "labels": ["a", "b"]})
        assert api.get("/v1/overview")["last_edit"] == last_edit
        api.label({"id": "t3", "labels": []}, t4="c")
        assert api.get("/v1/overview")["multi_label"]
    expected = {"t0": ["a"], "t1": ["b"], "t2": ["a", "b"], "t3": [], "t4": ["c"]}
    assert labels_in(output) == expected
    with serving_file(file, output) as api:
        assert {one["id"]: one["label"] for one in api.get("/v1/examples")["items"]} == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to serve"),
        (["messages.jsonl"], "--output"),
        (["messages.jsonl", "--output", "labels.jsonl", "--host", "0.0.0.0"], "needs a token"),
        (["absent.csv", "--output", "labels.jsonl", "--port", "0"], "no file absent.csv"),
    ],
)
def test_a_mistake_at_the_start_is_one_line_and_writes_nothing(file, arguments, cause):
    done = subprocess.run([*STREAMCLF, "serve", *arguments], cwd=file.parent, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (1, True)
    assert not (file.parent / "labels.jsonl").exists()
