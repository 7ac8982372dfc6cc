"""Formats whose libraries are optional."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamclf.errors import StreamclfError


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import within the block into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise StreamclfError(
            f'{purpose} needs {missing.name}; in streamclf\'s folder, run: pip install ".[{extra}]"'
        ) from None
