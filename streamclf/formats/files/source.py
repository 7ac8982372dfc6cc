"""A file or standard input, gzipped or not, as bytes, text or lines."""

import codecs
import gzip
import io
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

from streamclf.errors import BadInput
from streamclf.limits import MAX_ROW_CHARS

_CHUNK_BYTES = 256 * 1024
_SIGNATURE_BYTES = 4


class InputFile:
    """Opens a file or standard input, and unpacks it if it is gzipped."""

    def __init__(self, path: Path | str, closing: ExitStack) -> None:
        self._closing = closing
        if str(path) == "-":
            self._raw = cast(io.BufferedReader, sys.stdin.buffer)
        else:
            self._raw = closing.enter_context(Path(path).open("rb"))  # noqa: SIM115
        self.suffix = Path(str(path).lower().removesuffix(".gz")).suffix
        self._size = _size_of(self._raw)
        # From a pipe, read1 takes what there is, so that rows come through as they are written.
        self._read = self._raw.read1
        self.head = self._first_bytes()
        self._gzipped = self.head.startswith(b"\x1f\x8b")
        if self._gzipped:
            unzipped = closing.enter_context(gzip.GzipFile(fileobj=_PrefixedStream(self.head, self._raw)))  # type: ignore[call-overload]
            self._read = unzipped.read
            self.head = self._first_bytes()

    def share_read(self) -> float | None:
        """Return the share of the file that has been read, or None for a pipe."""
        return self._raw.tell() / self._size if self._size else None

    def seekable(self) -> IO[bytes]:
        """Return the content as a seekable stream, for formats that keep their index at the end."""
        if self._size and not self._gzipped:
            self._raw.seek(0)
            return self._raw
        copy = self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(self.head)
        copy.writelines(self._rest())
        copy.seek(0)
        return copy

    def text(self, encoding: str) -> Iterator[str]:
        """Yield the text. Invalid bytes become surrogates, so that their row and column can be named."""
        decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        yield decoder.decode(self.head).removeprefix("\ufeff")
        yield from map(decoder.decode, self._rest())
        yield decoder.decode(b"", final=True)

    def _rest(self) -> Iterator[bytes]:
        while chunk := self._read(_CHUNK_BYTES):
            yield chunk

    def _first_bytes(self) -> bytes:
        head = b""
        while len(head) < _SIGNATURE_BYTES and (chunk := self._read(_CHUNK_BYTES)):
            head += chunk
        return head


def lines_of(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Yield the whole lines of each chunk, with their endings, which are LF, CRLF or CR."""
    rest = ""
    for chunk in chunks:
        lines = io.StringIO(rest + chunk, newline="").readlines()
        # A final CR may be half of a CRLF.
        rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        if lines:
            yield lines
        if len(rest) > MAX_ROW_CHARS:
            raise BadInput(f"a line has more than {MAX_ROW_CHARS} characters, which is the limit")
    if rest:
        yield [rest]


def _size_of(stream: IO[bytes]) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except io.UnsupportedOperation:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


class _PrefixedStream:
    """Puts the bytes that were already read from a stream back in front of it."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._stream = stream

    def read(self, size: int) -> bytes:
        data = self._head.read(size)
        return data + self._stream.read(size - len(data))
