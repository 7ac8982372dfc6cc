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


@pytest.mark.parametrize("group", ["", "model", "clusters", "dead-letters"])
def test_help_cuts_no_summary_short_on_a_narrow_terminal(group, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = subprocess.check_output([*STREAMCLF, *group.split(), "-h"], text=True).split("Commands:")[1]
    assert "..." not in commands


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("kafka:\n  bootstrap: x", "as TOML"),
        ("model = 'knn'", "is a section; under [model], set any of name, "),
        ("[fleet]\nname = 'my fleet'", "use ASCII letters and digits"),
        ("[model]\ntarget_precision = 95", "it should be less than 1"),
    ],
)
def test_a_mistake_in_the_settings_is_put_in_plain_words(tmp_path, content, message):
    (file := tmp_path / "settings.toml").write_text(content)
    assert (
        message
        in subprocess.run([*STREAMCLF, "check", "--config", file], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize(("terminal", "times"), [("1", 1), ("0", 0)])
def test_a_terminal_is_told_once_of_compiling(monkeypatch, terminal, times):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    code = """
import numba
from streamclf.cli.compiling import announce_compiling
for _ in range(2):
    announce_compiling()
    numba.njit(lambda: 1)()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr.count("Compiling") == times
