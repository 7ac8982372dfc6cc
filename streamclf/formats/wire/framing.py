"""Schema Registry framing: a zero byte, the schema's id in four bytes, and then the payload."""

from collections import Counter
from collections.abc import Callable, Iterator
from operator import itemgetter

from streamclf.formats.wire import Decoded, read_each, slices
from streamclf.formats.wire.schema_cache import Compiler, Reader, SchemaCache, SchemaKey, rejecting
from streamclf.settings.records import RegistrySettings

FRAME_BYTES = 5

_frame = itemgetter(slice(FRAME_BYTES))


def frame_of(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


class FramedCodec:
    """Reads each value with the schema that wrote it, so a topic may hold any mix of versions."""

    def __init__(self, settings: RegistrySettings, kind: str, compiler: Compiler, part: str) -> None:
        """`part` is `key` or `value`, which ends the name of a topic's subject."""
        self._schemas = SchemaCache(settings, kind.upper(), compiler)
        self._part = part
        self._unframed = rejecting(
            f"not {kind} from a Schema Registry: it does not start with 0 and a schema id"
        )

    def decode(self, values: list[bytes], topics: Callable[[], list[str]]) -> Iterator[Decoded]:
        frames, names = list(map(_frame, values)), topics()
        # Most batches have one topic and one schema, and comparing is quicker than hashing.
        if values and frames.count(frames[0]) == names.count(names[0]) == len(values):
            readers = self._readers(Counter({(names[0], frames[0]): len(values)}))
            reads = [readers[names[0], frames[0]].read] * len(values)
        else:
            sources = list(zip(names, frames, strict=True))
            readers = self._readers(Counter(sources))
            reads = [readers[source].read for source in sources]
        for rows in slices(values, max((reader.expansion for reader in readers.values()), default=1)):
            yield read_each(reads[rows], values[rows])

    def _readers(self, sources: Counter[tuple[str, bytes]]) -> dict[tuple[str, bytes], Reader]:
        """Return a reader for each pair of a topic and a frame."""
        keys = {
            (topic, frame): SchemaKey(int.from_bytes(frame), f"{topic}-{self._part}")
            for topic, frame in sources
            if len(frame) == FRAME_BYTES and frame < b"\0\x80"
        }
        readers = self._schemas.readers(Counter({key: sources[source] for source, key in keys.items()}))
        return {source: readers[keys[source]] if source in keys else self._unframed for source in sources}
