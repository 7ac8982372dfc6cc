import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.fleet.harness import STREAMCLF

FLEET_COMMANDS = ["run", "check", "model status", "clusters list", "dead-letters list"]


def loaded_by(code):
    listing = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", listing], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_the_command_tree_loads_nothing_heavy():
    assert (
        loaded_by("import streamclf.cli") & {"numpy", "numba", "pydantic", "kafka", "confluent_kafka"}
        == set()
    )


def test_it_says_its_release():
    assert subprocess.check_output([*STREAMCLF, "--version"], text=True).strip() == version("streamclf")


def test_text_that_the_terminal_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [*STREAMCLF, "evaluate", "-", "--model", "naive-bayes"]
    assert b"\\u9000" in subprocess.check_output(command, input="text,label\nhello,退\n".encode())


def test_the_library_loads_no_kafka_client():
    loaded = loaded_by("from streamclf import Classifier; Classifier()")
    assert "streamclf.classifier" in loaded
    assert loaded & {"kafka", "confluent_kafka"} == set()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((command, "--bootstrap") for command in FLEET_COMMANDS),
        ("run --client other", "kafka.client"),
        ("run --model bayes", "naive-bayes"),
        ("run --config absent.toml", "absent.toml"),
        ("model prune --before yesterday", "not a date"),
        ("model import absent.jsonl", "cannot read absent.jsonl"),
    ],
)
def test_a_mistake_is_one_line_with_no_traceback(command, message):
    done = subprocess.run([*STREAMCLF, *command.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
