"""The `streamclf` command."""

import atexit
import gc
import importlib
import io
import os
import sys

from streamclf.cli.app import app
from streamclf.errors import StreamclfError

# `--help` lists the commands in this order.
_COMMAND_MODULES = (
    "demo",
    "serve",
    "evaluate",
    "classify",
    "suspects",
    "check",
    "teach",
    "run",
    "model",
    "edits",
    "classes",
    "find",
    "clusters",
    "dead_letters",
    "reclassify",
)
for _module in _COMMAND_MODULES:
    importlib.import_module(f"streamclf.cli.commands.{_module}")


def main() -> None:
    status = 1
    # Handlers run in reverse order, so this one comes after all those that the command registers.
    atexit.register(lambda: _exit_without_teardown(status))
    # Loading numba makes many objects that all stay, and looking for cycles would add a tenth to its time.
    gc.set_threshold(10_000)
    # After each product, OpenBLAS's threads would spin on the cores that the encoder needs next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Users' text may not fit the terminal's encoding. Standard error does this already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamclf")
    except StreamclfError as error:
        from streamclf.cli.terminal import printable

        sys.exit(f"error: {printable(error)}")
    except SystemExit as ended:
        # Every command that succeeds ends here. A message in place of a number means failure.
        status = 1 if isinstance(ended.code, str) else int(ended.code or 0)
        raise


def _exit_without_teardown(status: int) -> None:
    """End the process while the interpreter is whole.

    A librdkafka client that waits for a broker cannot be closed. Its threads would crash the teardown, by
    asking Python for a token or by using OpenSSL. Taking numba's modules apart is also slow.
    """
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError as error:
        status = status or 1
        print(f"error: cannot write the output: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)
