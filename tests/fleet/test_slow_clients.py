"""Slow and numerous HTTP clients take neither the probes nor the file descriptors from a worker."""

import resource
import socket
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from streamclf.settings.fleet import MetricsSettings
from streamclf.worker import http
from tests.fleet.harness import PATIENCE, STREAMCLF, WorkerProcess, until

_CLIENTS = 1100
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def stack():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2 * _CLIENTS), limits[1]))
    with ExitStack() as opened:
        yield opened
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def connect(stack, port, request):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
    client.sendall(request)
    return client


@contextmanager
def steadily_dripping(clients):
    """Send one more byte on each connection every second, so that none is ever idle."""
    stop = threading.Event()

    def drip():
        while not stop.wait(1):
            for client in clients:
                with suppress(OSError):
                    client.send(b"a")

    with ThreadPoolExecutor(1) as thread:
        thread.submit(drip)
        try:
            yield
        finally:
            stop.set()


def serve(stack, page):
    server = stack.enter_context(http.MetricsServer(MetricsSettings(port=0)))
    stack.enter_context(server.serving(page, {"/healthz": lambda: None}))
    return server.port


def get(port, path):
    with _direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
        return response.read()


def test_a_worker_with_1024_files_answers_and_classifies_among_slow_clients(fast_fleet, stack, tmp_path):
    command = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *STREAMCLF, "run"]
    worker = WorkerProcess(command, fast_fleet.env(), tmp_path / "worker.log")
    fast_fleet.workers.append(worker)
    before = worker.wait_ready().metric("process_open_fds")
    clients = []
    with steadily_dripping(clients):
        for _ in range(_CLIENTS):
            clients.append(connect(stack, worker.port, b"GET /healthz HTTP/1.1\r\nX-Slow: "))
            time.sleep(0.001)
        assert worker.get("/healthz") == (200, "ok\n")
        assert worker.metric("process_open_fds") < before + 200
    fast_fleet.send("messages", [{"id": "during", "text": "a message"}])
    assert fast_fleet.tail("predictions").rows(1)[0]["id"] == "during"
    assert worker.stop() == 0
    assert "Traceback" not in worker.log


def test_clients_that_never_read_their_answer_make_room_for_a_probe(stack, monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 4)
    monkeypatch.setattr(http, "_PATIENCE_SECONDS", 10 * PATIENCE)
    larger_than_the_socket_buffers = bytes(50_000_000)
    port = serve(stack, lambda: larger_than_the_socket_buffers)
    threads = threading.active_count()
    for _ in range(20):
        connect(stack, port, b"GET /metrics HTTP/1.1\r\n\r\n")
    assert get(port, "/healthz") == b"ok\n"
    assert threading.active_count() < threads + 10


def test_a_request_that_drips_is_cut_off_although_it_never_pauses(stack, monkeypatch):
    monkeypatch.setattr(http, "_PATIENCE_SECONDS", 0.5)
    client = connect(stack, serve(stack, bytes), b"GET /healthz HTTP/1.1\r\nX-Slow: ")
    with pytest.raises(ConnectionError):
        until(lambda: not client.send(b"a"), "the cut", patience=20)


def test_a_request_that_is_too_long_is_dropped(stack):
    port, header = serve(stack, bytes), b"X-Long: " + b"a" * 30_000 + b"\r\n"
    assert connect(stack, port, b"GET /healthz HTTP/1.1\r\n" + header * 2 + b"\r\n").recv(100)
    with suppress(ConnectionError):
        assert not connect(stack, port, b"GET /healthz HTTP/1.1\r\n" + header * 3 + b"\r\n").recv(100)


def test_concurrent_scrapes_share_readings_and_none_gets_a_stale_one(stack):
    readings = []

    def page():
        readings.append(time.monotonic())
        time.sleep(0.2)
        return repr(readings[-1]).encode()

    def scrape(_):
        return time.monotonic() <= float(get(port, "/metrics"))

    port = serve(stack, page)
    with ThreadPoolExecutor(300) as threads:
        assert all(threads.map(scrape, range(300)))
    assert len(readings) < 100
