"""Reuses clients between requests."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from streamclf.background import in_background


class ClientPool:
    """Lends each client to one request at a time, on any thread, and drops it after an error.

    After an outage a client can wait for ever, or keep asking a coordinator that has moved. Neither holds up
    a later request.
    """

    def __init__(self, open_client: Callable[[], Any]) -> None:
        self._open_client = open_client
        self._idle: list[Any] = []
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._open_client()
        reusable = False
        try:
            yield client
            reusable = not self._closed
        finally:
            if reusable:
                self._idle.append(client)
            else:
                in_background(client.close)

    def close(self) -> list[Future[Any]]:
        """Begin to close the idle clients. Each lent client is closed when it comes back."""
        self._closed, idle, self._idle = True, self._idle, []
        return [in_background(client.close) for client in idle]
