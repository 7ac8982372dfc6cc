"""Users' files of messages and examples, streamed in batches."""

from streamclf.formats.files.reading import read_rows
from streamclf.formats.files.rows import ReadOptions, Rows

__all__ = ["ReadOptions", "Rows", "read_rows"]
