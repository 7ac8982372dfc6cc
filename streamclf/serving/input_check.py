"""A new group commits no input until it has read one message, so a wrong field path costs no topic."""

from collections.abc import Callable

from streamclf.errors import StreamclfError
from streamclf.formats.messages import Messages
from streamclf.monitoring.offsets import ClusterOffsets
from streamclf.settings import Settings
from streamclf.transport.protocol import Batch, Record

_RECORDS = 100
_FIELDS_SHOWN = 30


class StartupInputCheck:
    def __init__(
        self, settings: Settings, first: ClusterOffsets, fields_of: Callable[[Record], list[str]]
    ) -> None:
        self._from_latest = settings.input.start == "latest"
        self._fields_of = fields_of
        self._over = bool(first.committed)
        self._bad = 0
        self._fields: dict[str, None] = {}

    @property
    def allows_commit(self) -> bool:
        # Under `latest` the starting point is committed at once, or a restart would skip what came since.
        return self._over or (self._from_latest and not self._bad)

    def consider(self, survey: ClusterOffsets) -> None:
        """A commit by another worker proves the settings too."""
        self._over = self._over or (bool(survey.committed) and not self._from_latest)

    def check(self, batch: Batch, messages: Messages) -> None:
        # A record can be bad for its label or its id, and still prove the text field.
        self._over = self._over or len(messages.bad) > messages.textless
        if self._over:
            return
        first_good = messages.rows[0] if messages.rows else len(batch.values)
        leading = [
            (index, reason) for index, reason in messages.decodable_bad[:_RECORDS] if index < first_good
        ]
        self._bad += len(leading)
        for index, _ in leading:
            self._fields |= dict.fromkeys(self._fields_of(batch.record(index)))
        if self._bad >= _RECORDS:
            seen = ", ".join(list(self._fields)[:_FIELDS_SHOWN]) or "none"
            raise StreamclfError(
                f"none of the first {_RECORDS} records of {batch.record(leading[0][0]).partition.topic} "
                f"can be classified ({leading[0][1]}). Fields seen: {seen}. Set input.text_field or "
                "input.format; no input was committed"
            )
        self._over = bool(messages.rows)
