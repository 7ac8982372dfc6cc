import pytest

from streamclf.formats.files import ReadOptions, Rows, read_rows
from tests.formats.registry import MockRegistry


@pytest.fixture
def registry():
    with MockRegistry() as running:
        yield running


@pytest.fixture
def read(tmp_path):
    """Save the content under a name, and read all of it as one batch."""

    def read(content, name="rows.csv", labelled=True, on_remark=print, **columns):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        path = name if name == "-" else tmp_path / name
        batches = list(read_rows(path, ReadOptions(**columns), labelled=labelled, on_remark=on_remark))
        joined = ([cell for rows in batches for cell in rows[column]] for column in range(4))
        return Rows(*joined, sum(rows.unlabelled for rows in batches))

    return read
