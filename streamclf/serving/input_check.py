"""A new group commits no input until it has read one message, so a wrong field path costs no topic."""

from collections.abc import Callable

from streamclf.errors import StreamclfError
from streamclf.formats.messages import Messages
from streamclf.monitoring.offsets import OffsetMonitor
from streamclf.settings import Settings
from streamclf.transport.protocol import Batch, Record

_RECORDS = 100
_FIELDS_SHOWN = 30


class StartupInputCheck:
    """Holds back a new group's commits until one message has decoded. The loop's thread uses it."""

    def __init__(
        self, settings: Settings, offsets: OffsetMonitor, fields_of: Callable[[Record], list[str]]
    ) -> None:
        self._from_latest = settings.input.start == "latest"
        self._fields_of = fields_of
        self._offsets = offsets
        self._passed = bool(offsets.latest.committed)
        self._bad = 0
        self._fields: dict[str, None] = {}

    @property
    def allows_commit(self) -> bool:
        # Under `latest` the starting point is committed at once, or a restart would skip what came since.
        return self._proven() or (self._from_latest and not self._bad)

    def _proven(self) -> bool:
        """Say whether the settings are known to be right. A commit by another worker shows that too."""
        self._passed = self._passed or (bool(self._offsets.latest.committed) and not self._from_latest)
        return self._passed

    def check(self, batch: Batch, messages: Messages) -> None:
        # A record can be bad for its label or its id, and still prove the text field.
        self._passed = self._proven() or len(messages.bad) > messages.textless
        if self._passed:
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
        self._passed = bool(messages.rows)
