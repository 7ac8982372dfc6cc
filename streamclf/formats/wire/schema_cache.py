"""Looks up schema ids in the background, so that trouble with one id does not hold up the others.

A failed look-up is followed by a probe, which asks for another id. If the probe fails too, the whole registry
is down and batches wait. If probes are answered while the id keeps failing, its records are bad input.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from threading import Event
from typing import NamedTuple

from streamclf.background import in_background
from streamclf.errors import BadInput, RetriableError, StreamclfError
from streamclf.formats.paths import Document
from streamclf.formats.wire import SCHEMA_ERROR, waits_for_schemas
from streamclf.formats.wire.registry import MAX_SCHEMA_BYTES, Forbidden, RegistryClient, Schema, Unavailable
from streamclf.runtime import Backoff
from streamclf.settings.records import RegistrySettings

logger = logging.getLogger(__name__)

# An id is given up after this many attempts, or after two that took this many seconds.
_ATTEMPTS, _GIVE_UP_SECONDS = 5, 10
_FIRST_PAUSE = 0.25
_RECHECK_SECONDS = 60
# Once this many ids have failed within `_RECHECK_SECONDS`, each batch gets only one more failed look-up.
_FLOOD = 32
_CONCURRENT_LOOKUPS = 16
_MAX_CACHED = 1000
_MAX_CACHED_BYTES = 4 * MAX_SCHEMA_BYTES
_UNUSED_ID = 2**31 - 1


class SchemaKey(NamedTuple):
    """An id is unique only within a context, and the subject tells the registry which context that is."""

    id: int
    subject: str


class Reader(NamedTuple):
    """A compiled schema."""

    # This takes a whole value, frame included, and raises `BadInput` if the value does not fit the schema.
    read: Callable[[bytes], Document]
    # A byte of a value takes at most about this many bytes of memory once it is decoded.
    expansion: int = 1


# A compiler takes a schema and its references by name. It raises `BadInput` if they are not valid.
Compiler = Callable[[Schema, dict[str, Schema]], Reader]


def rejecting(reason: str) -> Reader:
    """Return a reader for which every value is bad input."""

    def read(value: bytes) -> Document:
        raise BadInput(reason)

    return Reader(read)


class _Lookup(NamedTuple):
    # The result is the reader, and the size of the schema's text.
    future: Future[tuple[Reader, int]]
    first_attempt_over: Event


class _Failure(NamedTuple):
    reader: Reader
    recheck: Backoff


class SchemaCache:
    """Holds the readers of one codec. Its owner's thread calls `readers`, and each look-up has a thread."""

    def __init__(self, settings: RegistrySettings, schema_type: str, compiler: Compiler) -> None:
        self._registry = RegistryClient(settings, schema_type)
        self._timeout = settings.timeout
        self._type = schema_type
        self._compiler = compiler
        self._readers: dict[SchemaKey, Reader] = {}
        self._cached_bytes = 0
        self._failures: dict[SchemaKey, _Failure] = {}
        self._failure_times: deque[float] = deque(maxlen=_FLOOD)
        self._lookups: dict[SchemaKey, _Lookup] = {}
        # How many more look-ups may fail for the batch in hand. None means that no batch is being retried.
        self._failures_left: int | None = None
        self._outage = Backoff()
        self._outage_reason = ""
        self._probe_turn = 0
        self._last_answered: deque[SchemaKey] = deque(maxlen=3)
        self._unasked = rejecting(
            f"{SCHEMA_ERROR} not looked up, since {self._registry.name} just failed to give {_FLOOD} others"
        )

    def readers(self, keys: Counter[SchemaKey]) -> dict[SchemaKey, Reader]:
        """Return a reader for each key of a batch, given the number of records that have it.

        It waits at most `registry.timeout`, and only for look-ups that it starts. While any is undecided,
        it raises `RetriableError`.
        """
        if self._failures_left is None:
            self._begin_batch(list(keys))
        deadline = time.monotonic() + self._timeout
        self._collect(keys)
        while unknown := [key for key in keys if key not in self._readers and key not in self._failures]:
            if self._outage.remaining:
                raise RetriableError(self._outage_reason)
            # In a flood of bad ids, a real one is likely to be the commonest, or else the lowest.
            unknown.sort(key=lambda key: (-keys[key], key))
            if not self._look_up(unknown, deadline):
                break
            self._collect(keys)
        self._failures_left = None
        failed = {key: self._failures[key].reader for key in keys if key in self._failures}
        return {key: self._readers.get(key) or failed.get(key, self._unasked) for key in keys}

    def _begin_batch(self, keys: Sequence[SchemaKey]) -> None:
        """Evict only here. A batch that lost its schemas between retries might never get through."""
        if len(self._readers) > _MAX_CACHED or self._cached_bytes > _MAX_CACHED_BYTES:
            self._readers, self._cached_bytes = {}, 0
        for key in list(self._failures)[:-_MAX_CACHED]:
            del self._failures[key]
        recent = sum(time.monotonic() - failed_at < _RECHECK_SECONDS for failed_at in self._failure_times)
        self._failures_left = max(1, _FLOOD - recent)
        for key in keys:
            # Nobody waits for a recheck, so a bad id holds up a batch only when it is first seen.
            if key in self._failures and not self._failures[key].recheck.remaining and not self._lookups:
                self._start(key, attempts=1)

    def _look_up(self, unknown: list[SchemaKey], deadline: float) -> bool:
        """Start look-ups and wait for some to end. Return False if this batch may have no more of them."""
        patient, left = waits_for_schemas.get(), self._failures_left or 0
        if not any(key in self._lookups for key in unknown):
            if left <= 0 and not patient:
                return False
            room = _CONCURRENT_LOOKUPS - len(self._lookups)
            started = [
                self._start(key, _ATTEMPTS if patient or left > 1 else 1)
                for key in unknown[: room if patient else min(room, left)]
            ]
            for lookup in started:
                lookup.first_attempt_over.wait(max(0, deadline - time.monotonic()))
        awaited = [self._lookups[key].future for key in unknown if key in self._lookups]
        if patient:
            wait(awaited or [lookup.future for lookup in self._lookups.values()])
        elif not any(future.done() for future in awaited) or time.monotonic() > deadline:
            waiting = f"waiting for {self._registry.name} to give schema id {unknown[0].id}"
            raise RetriableError(self._outage_reason or waiting)
        return True

    def _start(self, key: SchemaKey, attempts: int) -> _Lookup:
        first_attempt_over = Event()
        future = in_background(lambda: self._fetch_with_retries(key, attempts, first_attempt_over))
        future.add_done_callback(lambda _: first_attempt_over.set())
        self._lookups[key] = _Lookup(future, first_attempt_over)
        return self._lookups[key]

    def _collect(self, needed: Counter[SchemaKey]) -> None:
        """Take the outcomes of the look-ups that have ended."""
        outage: StreamclfError | None = None
        for key in [key for key, lookup in self._lookups.items() if lookup.future.done()]:
            try:
                self._readers[key], size = self._lookups.pop(key).future.result()
            except BadInput as error:
                self._note_failure(key, str(error))
            except StreamclfError as error:
                if key in self._failures:
                    self._failures[key].recheck.failed()
                elif key in needed:
                    outage = error
                continue
            else:
                self._cached_bytes += size
                self._failures.pop(key, None)
                self._last_answered.appendleft(key)
            self._outage.succeeded()
            self._outage_reason = ""
        if isinstance(outage, RetriableError | Forbidden):
            self._outage.failed()
            self._outage_reason = str(outage)
            self._probe_turn += 1
            raise RetriableError(self._outage_reason)
        if outage:
            raise outage

    def _note_failure(self, key: SchemaKey, cause: str) -> None:
        if key not in self._failures:
            self._failure_times.append(time.monotonic())
            self._failures_left = (self._failures_left or 0) - 1
            if self._failures_left > 0:
                logger.warning(
                    "the records of a schema id are dead-lettered", extra={"id": key.id, "reason": cause}
                )
        known = self._failures.get(key)
        recheck = known.recheck if known else Backoff(first=2, most=_RECHECK_SECONDS)
        recheck.failed()
        self._failures[key] = _Failure(rejecting(f"{SCHEMA_ERROR} {key.id}: {cause}"), recheck)

    def _fetch_with_retries(
        self, key: SchemaKey, attempts: int, first_attempt_over: Event
    ) -> tuple[Reader, int]:
        """Run on a look-up's thread. `BadInput` blames the id, and any other error the whole registry."""
        backoff, give_up_at = Backoff(first=_FIRST_PAUSE), time.monotonic() + _GIVE_UP_SECONDS
        while True:
            try:
                return self._fetch(key)
            except BadInput:
                raise
            except StreamclfError as error:
                retry_after = error.retry_after if isinstance(error, Unavailable) else 0
                if retry_after:
                    first_attempt_over.set()
                self._probe(key)
                # Under a rate limit, the probe has used up what the pause earned.
                backoff.failed(retry_after)
                if backoff.failures >= (attempts if time.monotonic() < give_up_at else min(attempts, 2)):
                    raise BadInput(f"{error}, though it answers for other ids") from None
            first_attempt_over.set()
            time.sleep(backoff.remaining)

    def _probe(self, failed: SchemaKey) -> None:
        """Raise unless the registry answers for another id. That it has no such schema is an answer.

        The credentials may lack the right to any one id, so after each failure the next candidate is tried.
        """
        guesses = [SchemaKey(id_, failed.subject) for id_ in (_UNUSED_ID, failed.id - 1, failed.id + 1)]
        others = [key for key in list(self._last_answered) if key.id != failed.id] or guesses
        self._registry.schema(*others[self._probe_turn % len(others)])

    def _fetch(self, key: SchemaKey) -> tuple[Reader, int]:
        schema = self._registry.schema(*key)
        if schema is None:
            raise BadInput(f"it is not in {self._registry.name}")
        if schema.type != self._type:
            reason = f"its schema is {schema.type[:20]}, but the format is set to {self._type.lower()}"
            return rejecting(reason), 0
        referenced = self._registry.references(schema)
        size = sum(len(one.text) for one in (schema, *referenced.values()))
        return self._compiler(schema, referenced), size
