"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path that replaces this one once it is written whole. Only its owner can read it.

    A link stays a link. A named pipe or a device has to stay what it is, so it is written in place.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    real = path.resolve()
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".partial-") as folder:
        draft = Path(folder) / path.name
        draft.touch(mode=0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(real)
