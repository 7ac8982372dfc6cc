"""The HTTP server for `/metrics`, `/healthz` and `/readyz`."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from streamclf.errors import StreamclfError
from streamclf.settings.fleet import MetricsSettings

# A probe returns what is wrong, or None if all is well.
Probe = Callable[[], str | None]

# Each connection takes a thread, and a file descriptor that the Kafka clients may need.
MAX_CONNECTIONS = 128
MAX_REQUEST_BYTES = 65_536
# A client has this long to send its request, and again to read the answer. It has less while others wait.
_PATIENCE_SECONDS, _CROWDED_PATIENCE_SECONDS = 10, 0.1
_POLL_SECONDS = 0.02


class MetricsServer(ThreadingHTTPServer):
    """Serves the metrics and the probes, from one thread that accepts and one more for each connection.

    At the limit of connections, the client that has kept it waiting longest is cut off to make room.
    """

    request_queue_size = socket.SOMAXCONN
    page: Callable[[], bytes]
    probes: Mapping[str, Probe]

    def __init__(self, settings: MetricsSettings) -> None:
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            super().__init__((settings.host, settings.port), _Handler)
        except OSError as error:
            raise StreamclfError(
                f"cannot serve metrics on {settings.host}:{settings.port}: {error.strerror}; "
                "choose another --metrics-port"
            ) from None
        self.port = self.server_address[1]
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        # Each connection that waits for its client has a start time and a direction here, oldest first.
        self._waiting: dict[socket.socket, tuple[float, int]] = {}
        self._waiting_lock = threading.Lock()
        self._rendered_at, self._rendered = float("-inf"), b""
        self._render_lock = threading.Lock()

    @contextmanager
    def serving(self, page: Callable[[], bytes], probes: Mapping[str, Probe]) -> Iterator[None]:
        """Answer requests in the background until the block ends. `probes` has a probe for each path."""
        self.page, self.probes = page, probes
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()

    def fresh_page(self) -> bytes:
        """Return metrics that were read after this call began. Scrapes that overlap share one reading."""
        asked_at = time.monotonic()
        with self._render_lock:
            if self._rendered_at <= asked_at:
                self._rendered_at, self._rendered = time.monotonic(), self.page()
            return self._rendered

    @contextmanager
    def waiting_for(self, connection: socket.socket, direction: int) -> Iterator[None]:
        """Within this block, a slow client has that direction of its connection shut down."""
        with self._waiting_lock:
            self._waiting[connection] = time.monotonic(), direction
        try:
            yield
        finally:
            with self._waiting_lock:
                self._waiting.pop(connection, None)

    def process_request(self, request: Any, client_address: Any) -> None:
        cut = False
        while not self._slots.acquire(timeout=_POLL_SECONDS if cut else 0):
            if not (cut := self._cut_off_slowest(_CROWDED_PATIENCE_SECONDS)):
                time.sleep(_POLL_SECONDS)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        super().close_request(request)
        self._slots.release()

    def service_actions(self) -> None:
        while self._cut_off_slowest(_PATIENCE_SECONDS):
            pass

    def _cut_off_slowest(self, patience: float) -> bool:
        """Cut off the client that has been waited for longest, if that is over `patience`, and say so."""
        with self._waiting_lock:
            slowest = next(iter(self._waiting), None)
            if slowest is None or time.monotonic() - self._waiting[slowest][0] < patience:
                return False
            with suppress(OSError):
                slowest.shutdown(self._waiting.pop(slowest)[1])
            return True


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer

    def handle(self) -> None:
        with suppress(OSError):
            # A request that has already arrived can still be read after this shutdown.
            with self.server.waiting_for(self.connection, socket.SHUT_RD):
                head = self._read_head()
            if head:
                self.rfile.close()
                self.rfile = BytesIO(head)
                super().handle()

    def _read_head(self) -> bytes | None:
        """Return the request up to its blank line, or None if it is cut short or is too long."""
        head = bytearray()
        while line := self.rfile.readline(MAX_REQUEST_BYTES - len(head)):
            head += line
            if line in (b"\r\n", b"\n"):
                return bytes(head)
        return None

    def do_GET(self) -> None:
        path, probes = self.path.partition("?")[0], self.server.probes
        if path == "/metrics":
            page = self.server.fresh_page()
            with self.server.waiting_for(self.connection, socket.SHUT_RDWR):
                self._answer(HTTPStatus.OK, page, CONTENT_TYPE_PLAIN_0_0_4)
        elif path not in probes:
            self._answer(HTTPStatus.NOT_FOUND, f"try /metrics, {', '.join(probes)}\n".encode())
        elif fault := probes[path]():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{fault}\n".encode())
        else:
            self._answer(HTTPStatus.OK, b"ok\n")

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since a line for every probe would drown the worker's own lines."""

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
