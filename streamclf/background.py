"""Calls on other threads, and deadlines for those that have none of their own."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Protocol, TypeVar

from streamclf.errors import RetriableError

T = TypeVar("T")


class Spawn(Protocol):
    def __call__(self, call: Callable[[], T], /) -> Future[T]: ...


def in_background(call: Callable[[], T], /) -> Future[T]:
    """Run the call on a daemon thread. An executor's would hold up the exit while brokers are down."""
    future: Future[T] = Future()
    Thread(target=run_into, args=(future, call), daemon=True).start()
    return future


def at_once(call: Callable[[], T], /) -> Future[T]:
    """Run the call on this thread, which keeps a simulation deterministic."""
    future: Future[T] = Future()
    run_into(future, call)
    return future


def run_into(future: Future[T], call: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(call())
    except Exception as error:  # noqa: BLE001 - raised again by whoever takes the result
        future.set_exception(error)


def result_within(future: Future[T], timeout: float, doing: str) -> T:
    if not future.done() and not wait([future], max(timeout, 0)).done:
        raise RetriableError(f"Kafka did not answer in time while {doing}")
    return future.result()
