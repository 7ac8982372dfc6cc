"""Faults that are not bugs. The command line prints each as one line, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamclfError(Exception):
    """Something that the user can mend. The message names the cause and holds no secret."""


class BadInput(StreamclfError, ValueError):
    """A record, row, label or argument that can never be used as it is."""


class RetriableError(StreamclfError):
    """A broker or registry does not answer just now. Nothing is lost: try again later."""


@contextmanager
def needs_package(package: str, purpose: str) -> Iterator[None]:
    """Turn a failed import within the block into one that says which package to install."""
    try:
        yield
    except ModuleNotFoundError as missing:
        message = f"{purpose} needs {package}; run: pip install {package}"
        raise ModuleNotFoundError(message, name=missing.name) from missing
