"""Schema Registry framing: a zero byte, the schema's id in four, then the payload."""

import time
from collections.abc import Callable

from streamclf.errors import BadInput, RetriableError
from streamclf.formats.cells import Faults
from streamclf.formats.paths import Document
from streamclf.formats.wire.registry import Registry, Schema
from streamclf.settings.records import RegistrySettings

FRAME_BYTES = 5

# Takes a whole value, frame included. Raises BadInput.
Reader = Callable[[bytes], Document]
# Takes a schema, and those that it refers to by name, each after its own references. Raises BadInput.
Compiler = Callable[[Schema, dict[str, Schema]], Reader]

# A schema that was missing may be restored, so the registry is asked again after this many seconds.
_REFUSAL_SECONDS = 60
_MAX_CACHED = 1000
_MAX_REFERENCES = 200


def frame_of(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


class FramedCodec:
    """Reads each value with the schema that wrote it, so a topic may hold any mix of versions."""

    def __init__(self, settings: RegistrySettings, kind: str, compiler: Compiler) -> None:
        self._registry = Registry(settings)
        self._timeout = settings.timeout
        self._kind = kind
        self._compiler = compiler
        self._readers: dict[bytes, Reader] = {}
        self._refused: dict[bytes, str] = {}
        self._forget_at = time.monotonic() + _REFUSAL_SECONDS
        self._interrupted = False
        self._patience = 0.0

    def decode(self, values: list[bytes], faults: Faults) -> list[Document]:
        # A batch that is being retried keeps all that was fetched for it, or it might never get through.
        if not self._interrupted:
            self._forget()
        self._interrupted = True
        self._patience = self._timeout
        documents: list[Document] = []
        for value in values:
            frame = value[:FRAME_BYTES]
            try:
                documents.append((self._readers.get(frame) or self._reader_for(frame))(value))
            except BadInput as error:
                faults.setdefault(len(documents), str(error))
                documents.append({})
        self._interrupted = False
        return documents

    def _forget(self) -> None:
        if time.monotonic() > self._forget_at:
            self._refused.clear()
            self._forget_at = time.monotonic() + _REFUSAL_SECONDS
        if len(self._readers) > _MAX_CACHED:
            self._readers.clear()

    def _reader_for(self, frame: bytes) -> Reader:
        if len(frame) < FRAME_BYTES or frame[0] != 0 or frame[1] > 0x7F:
            raise BadInput(
                f"not {self._kind} from a Schema Registry: it does not start with 0 and a schema id"
            )
        if frame not in self._refused:
            if self._patience <= 0:
                raise RetriableError("the Schema Registry is still being asked for this batch's schemas")
            schema_id, started = int.from_bytes(frame), time.monotonic()
            try:
                self._readers[frame] = self._compile(schema_id)
            except BadInput as error:
                self._refused[frame] = f"schema id {schema_id}: {error}"
            self._patience -= time.monotonic() - started
        if frame in self._refused:
            raise BadInput(self._refused[frame])
        return self._readers[frame]

    def _compile(self, schema_id: int) -> Reader:
        serialized = self._kind == "Protobuf"
        schema = self._registry.schema(schema_id, serialized=serialized)
        if schema.type != self._kind.upper():
            raise BadInput(f"it is {schema.type[:20]}, but the format is set to {self._kind.lower()}")
        referenced: dict[str, Schema] = {}
        seen: set[str] = set()

        def fetch_references(referrer: Schema) -> None:
            for reference in referrer.references or ():
                if reference.name not in seen:
                    seen.add(reference.name)
                    if len(seen) > _MAX_REFERENCES:
                        raise BadInput(f"it refers to more than {_MAX_REFERENCES} others")
                    other = self._registry.referenced(reference, serialized=serialized)
                    fetch_references(other)
                    referenced[reference.name] = other

        fetch_references(schema)
        return self._compiler(schema, referenced)
