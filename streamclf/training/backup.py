"""The training log as JSON Lines. docs/storage.md describes the format.

Every step that made the model is a row, in order, since `auto` depends on the order. Only an id's final
label is in `label`, so other tools read the file as a plain labelled set.
"""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec

from streamclf.errors import BadInput, StreamclfError
from streamclf.examples import Features, Label, clean_label
from streamclf.settings import Settings
from streamclf.training.log import TrainingLog
from streamclf.training.records import Example, Forget, Published, Stamp
from streamclf.training.replay import rebuild
from streamclf.training.replica import Applied

FORMAT = 1


class _Bookkeeping(msgspec.Struct, omit_defaults=True):
    format: int
    stamp: Stamp | None = None
    published: Published | None = None
    superseded_label: Label | None = None
    forgotten: list[int] | None = None
    # By its absence, a file shows that it was cut short.
    last: bool = False


class _Row(msgspec.Struct, omit_defaults=True, kw_only=True):
    id: str | None = None
    text: str | None = None
    features: Features | None = None
    label: str | None = None
    labels: list[str] | None = None
    streamclf: _Bookkeeping


_decode = msgspec.json.Decoder(_Row).decode
_decode_spooled = msgspec.json.Decoder(tuple[int, int, Example]).decode


def write_backup(log: TrainingLog, settings: Settings, file: IO[bytes]) -> int:
    """Says how many ids have a label."""
    labelled, rows = 0, _rows(log, settings)
    following = next(rows, None)
    while (row := following) is not None:
        following = next(rows, None)
        row.streamclf.last = following is None
        labelled += row.label is not None or row.labels is not None
        file.write(msgspec.json.encode(row) + b"\n")
    return labelled


def read_backup(lines: Iterable[bytes]) -> Iterator[tuple[int, Example | Forget]]:
    """Each row with its number. Only the end shows whether the file is whole, so act on none before it."""
    whole = False
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = _decode(line)
                yield number, _stored(row)
            except (ValueError, RecursionError) as fault:
                raise BadInput(
                    f"row {number} is damaged, or not from `model export` ({fault}); "
                    "for other files use `teach`"
                ) from None
            whole = row.streamclf.last
    if not whole:
        raise BadInput("the export is cut short, since it lacks the row that is marked as its last")


def _rows(log: TrainingLog, settings: Settings) -> Iterator[_Row]:
    """At least one."""
    last_offset: dict[int, int] = {}
    with tempfile.TemporaryFile() as spool:

        def keep(applied: list[Applied]) -> None:
            for one in applied:
                if one.outcome not in ("outranked", "refused"):
                    last_offset[one.hashed_id] = one.record.offset
                    spool.write(msgspec.json.encode((one.hashed_id, one.record.offset, one.example)) + b"\n")

        replica = rebuild(log, settings, keep)
        if replica.frozen:
            raise StreamclfError(f"the export would be incomplete: {replica.frozen}")
        spool.seek(0)
        for line in spool:
            hashed_id, offset, example = _decode_spooled(line)
            yield _row(example, final=offset == last_offset[hashed_id])
    if replica.edits.forgotten or not last_offset:
        for edit in Forget.of(sorted(replica.edits.forgotten)) or [Forget([])]:
            yield _Row(streamclf=_Bookkeeping(FORMAT, forgotten=edit.id_hashes))


def _row(example: Example, final: bool) -> _Row:
    # The offset means nothing in another log, where every rename comes after it.
    published = example.published and msgspec.structs.replace(example.published, model_offset=-1)
    row = _Row(
        id=example.id,
        text=example.text,
        features=example.features,
        streamclf=_Bookkeeping(FORMAT, example.stamp, published),
    )
    if not final:
        row.streamclf.superseded_label = example.label
    elif isinstance(example.label, list):
        row.labels = example.label
    else:
        row.label = example.label
    return row


def _stored(row: _Row) -> Example | Forget:
    kept = row.streamclf
    if kept.format != FORMAT:
        raise BadInput(f"it is in format {kept.format}, and this release reads format {FORMAT}")
    if kept.forgotten is not None:
        return Forget(kept.forgotten)
    if row.id is None or kept.stamp is None:
        raise BadInput("it has no id or no stamp")
    label = next(
        (given for given in (row.label, row.labels, kept.superseded_label) if given is not None), None
    )
    example = Example(
        row.id, kept.stamp, "import", text=row.text, features=row.features, published=kept.published
    )
    if label is not None:
        if example.item is None:
            raise BadInput("it has a label but neither text nor features")
        example.label = clean_label(label)
    return example
