"""The encodings of a Kafka value. Each turns bytes into documents, for `paths.follow` to read."""

from typing import Protocol

from streamclf.errors import BadInput
from streamclf.formats.cells import Faults
from streamclf.formats.paths import Cells, Document


class Codec(Protocol):
    def decode(self, values: list[bytes], faults: Faults) -> Cells:
        """One document for each value. A bad value gives an empty one, and its reason goes in `faults`.

        Raises Unavailable if a schema cannot be fetched just now.
        """


class TextCodec:
    """The whole value is one field, in UTF-8."""

    def __init__(self, field: str) -> None:
        self._field = field

    def decode(self, values: list[bytes], faults: Faults) -> list[Document]:
        documents: list[Document] = []
        for value in values:
            try:
                documents.append({self._field: utf8(value)})
            except BadInput as error:
                faults.setdefault(len(documents), str(error))
                documents.append({})
        return documents


def utf8(value: bytes) -> str:
    if value.startswith(b"\0"):
        raise BadInput("it is binary, not text")
    try:
        return value.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise BadInput(f"it is not UTF-8, at byte {error.start}") from None
