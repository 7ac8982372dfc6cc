"""The programs that these tests drive. `.ci/install-tools` installs them."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/streamclf"


def needs(*names):
    """Return a fixture that applies `require_tool` to every test of the module that holds it."""

    @pytest.fixture(scope="module", autouse=True)
    def programs(require_tool):
        for name in names:
            require_tool(name)

    return programs


def run(name, *arguments, stdin="", check=True, **options):
    done = subprocess.run(
        [name, *map(str, arguments)], input=stdin, capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@contextmanager
def server(name, *arguments, log):
    """Run a program until the block ends, and give a function that asserts that it still runs."""
    with log.open("wb") as file:
        process = subprocess.Popen([name, *map(str, arguments)], stdout=file, stderr=file)

    def running():
        assert process.poll() is None, log.read_text()[-3000:]
        return True

    try:
        yield running
    finally:
        process.kill()
        process.wait()
