"""How a command ends while a librdkafka client is still in use on a daemon thread."""

import subprocess
import sys
from pathlib import Path

import pytest

# The client knows no broker. A slow exit handler in C keeps the process alive until its next token is due.
PROGRAM = """
import atexit, ctypes, sys, threading, time
import streamclf.cli
from streamclf.errors import StreamclfError


def command(prog_name):
    from confluent_kafka import Producer

    security = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER", "log_level": 0}
    client = Producer(security | {"oauth_cb": lambda _: ("token", time.time() + 1.5)})
    threading.Thread(target=lambda client: time.sleep(600), args=[client], daemon=True).start()
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc.sleep, ctypes.c_void_p(4), None)
    atexit.register(print, "cleaned up")
    print("output")
    exec(sys.argv[1])


streamclf.cli.app = command
streamclf.cli.main()
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's exit handlers and /dev/full")


def run(ending, stdout=subprocess.PIPE):
    command = [sys.executable, "-E", "-c", PROGRAM, ending]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)


@pytest.mark.parametrize(
    ("ending", "status", "error"),
    [
        ("sys.exit(0)", 0, ""),
        ("sys.exit(2)", 2, ""),
        ("raise StreamclfError('no such topic')", 1, "error: no such topic\n"),
        ("raise KeyError('a bug')", 1, "KeyError: 'a bug'\n"),
    ],
)
def test_the_status_and_all_output_are_the_commands_own(ending, status, error):
    ended = run(ending)
    assert (ended.returncode, ended.stdout) == (status, "output\ncleaned up\n")
    assert ended.stderr.endswith(error) if error else not ended.stderr


def test_output_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("w") as full:
        ended = run("sys.exit(0)", full)
    assert ended.returncode == 1
    assert "No space left on device" in ended.stderr
