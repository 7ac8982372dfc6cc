"""librdkafka's properties, and the translation of its errors."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka import TopicPartition as ClientPartition

from streamclf.errors import RetriableError, StreamclfError
from streamclf.garbage import collector_paused
from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import properties
from streamclf.transport.diagnosis import Diagnosis
from streamclf.transport.faults import Code, fault
from streamclf.transport.protocol import Offsets
from streamclf.transport.security import load_security
from streamclf.transport.tokens import TokenCache

Client = TypeVar("Client")

_LOOKUP_TIMEOUT = 0.2
_LOCAL_CODES = {
    KafkaError._UNKNOWN_PARTITION: Code.UNKNOWN_TOPIC_OR_PARTITION,
    KafkaError._UNKNOWN_TOPIC: Code.UNKNOWN_TOPIC_OR_PARTITION,
    KafkaError._UNSUPPORTED_FEATURE: Code.UNSUPPORTED_VERSION,
}


def translate_error(error: KafkaError, doing: str) -> StreamclfError:
    return fault(_LOCAL_CODES.get(error.code(), error.code()), doing, error.name())


def translate_exception(raised: BaseException | None, doing: str) -> StreamclfError:
    # confluent-kafka wraps the error of a producer that fails for good while other callbacks are due.
    while isinstance(raised, SystemError):
        raised = raised.__cause__
    if isinstance(raised, KafkaException):
        return translate_error(raised.args[0], doing)
    return RetriableError(f"cannot {doing} just now: the client has failed")


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except (KafkaException, SystemError) as raised:
        raise translate_exception(raised, doing) from None


def to_client_offsets(offsets: Offsets) -> list[ClientPartition]:
    return [ClientPartition(*partition, *committed) for partition, committed in offsets.items()]


def prefetch_metadata(client: Consumer | Producer, topic: str, known: set[str]) -> None:
    """Fetch a new topic's metadata now. The client would wait up to a second for its next timer."""
    if topic not in known:
        known.add(topic)
        with suppress(KafkaException):
            client.list_topics(topic, _LOOKUP_TIMEOUT)


class _ClientLog(logging.Logger):
    """Passes librdkafka's log to the diagnosis. It would otherwise go to standard error."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__("librdkafka")
        self._diagnosis = diagnosis

    def handle(self, record: logging.LogRecord) -> None:
        self._diagnosis.record_error(record.getMessage())


class Clients:
    """Opens librdkafka's clients with the settings that they share."""

    def __init__(self, settings: KafkaSettings, diagnosis: Diagnosis) -> None:
        self._raw = properties.raw_properties(settings)
        self._shared = {
            "bootstrap.servers": settings.bootstrap,
            "client.id": "streamclf",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": properties.RECONNECT_MAX_MS,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "logger": _ClientLog(diagnosis),
            "error_cb": lambda error: diagnosis.record_error(error.str()),
            **_security(settings),
        }
        if settings.session_timeout:
            self._shared["session.timeout.ms"] = int(settings.session_timeout * 1000)

    def open(
        self,
        kind: Callable[[dict[str, Any]], Client],
        own: Mapping[str, object],
        fixed: Mapping[str, object] = {},
    ) -> Client:
        """The user's properties replace the client's `own`, but not those that are `fixed`."""
        try:
            return kind({**self._shared, **own, **self._raw, **fixed})
        except KafkaException as raised:
            error = raised.args[0]
            if error.code() != KafkaError._INVALID_ARG:
                raise translate_error(error, "start librdkafka") from None
            # Its text quotes the value, which may be a secret.
            named = [name for name in self._raw if re.search(rf"\b{re.escape(name)}\b", error.str())]
            raise StreamclfError(
                f"librdkafka refuses {' and '.join(named) or 'a value'} in kafka.properties"
            ) from None


def _security(settings: KafkaSettings) -> dict[str, object]:
    security = load_security(settings)
    config: dict[str, object] = {"security.protocol": security.protocol, "sasl.mechanism": security.mechanism}
    if security.tls:
        config |= {
            "ssl.ca.location": settings.ca_file or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": settings.cert_file,
            "ssl.key.location": settings.key_file or settings.cert_file,
            "ssl.key.password": security.key_password,
            "ssl.endpoint.identification.algorithm": "https" if settings.verify_hostname else "none",
        }
    if security.tokens:
        config["oauth_cb"] = _token_callback(security.tokens, settings.oauth_extensions)
    else:
        config |= {"sasl.username": settings.username, "sasl.password": security.password}
    return {name: value for name, value in config.items() if value is not None}


def _token_callback(tokens: TokenCache, extensions: dict[str, str]) -> Callable[[str], object]:
    def supply(_config: str) -> tuple[str, float, str, dict[str, str]]:
        # librdkafka aborts the process if a client is freed on its own thread.
        with collector_paused():
            token = tokens.current()
            return token.value, token.expires, "streamclf", extensions

    return supply
