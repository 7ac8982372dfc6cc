"""A worker as a process: its connection, its log, its interpreter's tuning and its HTTP port."""

import gc
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from streamclf.errors import StreamclfError
from streamclf.settings import Settings
from streamclf.transport import client_name, connect
from streamclf.transport.protocol import Transport
from streamclf.worker.heap import keep_heaps_trimmed
from streamclf.worker.http import MetricsServer
from streamclf.worker.logs import log_as_json
from streamclf.worker.service import Service

logger = logging.getLogger(__name__)


def run_worker(settings: Settings, stop: threading.Event) -> None:
    with (
        closing(connect(settings.kafka, settings.group)) as transport,
        served(settings, transport) as (service, port),
    ):
        log_as_json(settings.log.level)
        details = {"client": client_name(settings.kafka), "delivery": settings.kafka.delivery, "port": port}
        logger.info("started", extra={"fleet": settings.fleet.name, **details})
        try:
            service.run(stop)
        except StreamclfError:
            raise
        except Exception:
            # Python's own report would print the exception's words, which can quote a message.
            logger.exception("stopped by a bug, with nothing more committed")
            sys.exit(1)


def tune_interpreter(*, few_cycles: bool = False) -> None:
    # Batches make many short-lived containers. With a high count, kafka-python's cycles would mean pauses.
    gc.freeze()
    gc.set_threshold(50_000 if few_cycles else 10_000, 20, 100)
    # Or each hand-over to the scoring thread, and to kafka-python's, could wait 5 ms for the GIL.
    sys.setswitchinterval(0.0003)
    keep_heaps_trimmed()


@contextmanager
def served(settings: Settings, transport: Transport) -> Iterator[tuple[Service, int]]:
    """A service that has not started yet, and the port that already answers for it."""
    with MetricsServer(settings.metrics) as server:
        # The port is part of the default transactional id, so that two workers on a host never share one.
        bound = settings.model_copy(
            update={"metrics": settings.metrics.model_copy(update={"port": server.port})}
        )
        service = Service(bound, transport)
        tune_interpreter(few_cycles=client_name(settings.kafka) == "librdkafka")
        with server.serving(
            service.metrics.page, {"/healthz": service.unhealthy, "/readyz": service.unready}
        ):
            yield service, server.port
