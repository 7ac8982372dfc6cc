"""A child process yields to its parent, and ends with it."""

import os
import subprocess
import sys

from streamclf.child_process import ChildProcess

PARENT = """
from streamclf.child_process import ChildProcess
ChildProcess("size").run("builtins:exec", "import time; print('working', flush=True); time.sleep(600)", {})
"""


def test_a_child_ends_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == f"working{os.linesep}".encode()
        parent.kill()
        # The child holds the other end of the pipe for as long as it lives.
        assert parent.communicate(timeout=60)[0] == b""


def test_a_child_lowers_its_priority_but_not_among_the_tests(monkeypatch):
    own = os.nice(0)
    assert ChildProcess("size").run("os:nice", 0) == own
    monkeypatch.delenv("PYTHONPATH")
    assert ChildProcess("size").run("os:nice", 0) == min(own + 10, 19)
