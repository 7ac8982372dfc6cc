"""Users' files of messages and examples, streamed in batches."""

from streamclf.formats.files.reading import read_rows
from streamclf.formats.files.rows import ConfiguredFields, ReadOptions, Rows

__all__ = ["ConfiguredFields", "ReadOptions", "Rows", "read_rows"]
