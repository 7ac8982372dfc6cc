"""kafka-python's options, its log, and the translation of its errors."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import OffsetAndMetadata as ClientOffset
from kafka import TopicPartition as ClientPartition
from kafka.errors import KafkaConfigurationError, KafkaError
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamclf.errors import StreamclfError
from streamclf.settings.kafka import KafkaSettings
from streamclf.transport import properties
from streamclf.transport.diagnosis import Diagnosis
from streamclf.transport.driver import CALL_TIMEOUT
from streamclf.transport.faults import REAUTHENTICATION, fault
from streamclf.transport.protocol import Offsets
from streamclf.transport.security import load_security
from streamclf.transport.tokens import TokenCache

CALL_TIMEOUT_MS = int(CALL_TIMEOUT * 1000)
# confluent-kafka stores a commit's metadata as a C string, and reads past the end of any other.
METADATA_TERMINATOR = "\0"

_serials = count(1)


class _ClientLog(logging.Handler):
    """Passes kafka-python's one log to each transport's diagnosis, by the client id in the thread's name."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.diagnoses: WeakValueDictionary[str, Diagnosis] = WeakValueDictionary()

    def emit(self, record: logging.LogRecord) -> None:
        client_id = (record.threadName or "").removeprefix("kafka-io-")
        self.diagnoses.get(client_id, Diagnosis()).record_error(record.getMessage())


_CLIENT_LOG = _ClientLog()


def translate_error(error: BaseException, doing: str) -> StreamclfError:
    # A producer in an error state wraps the broker's error in its own, or only quotes it.
    text = " ".join(map(str, [error, *error.args]))
    quoted = REAUTHENTICATION not in text and re.search(r"\[Error (\d+)\]", text)
    return fault(int(quoted[1]) if quoted else None, doing, type(error).__name__)


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise translate_error(error, doing) from None


def to_client_offsets(offsets: Offsets) -> dict[Any, Any]:
    return {
        ClientPartition(*partition): ClientOffset(offset, metadata + METADATA_TERMINATOR)
        for partition, (offset, metadata) in offsets.items()
    }


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: TokenCache, extensions: dict[str, str]) -> None:
        self._tokens = tokens
        self._extensions = extensions

    def token(self) -> str:
        return self._tokens.current().value

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Clients:
    """Opens kafka-python's clients with the settings that they share."""

    def __init__(self, settings: KafkaSettings, diagnosis: Diagnosis) -> None:
        # At DEBUG it logs passwords and payloads, whatever level the application asks of the root logger.
        logger = logging.getLogger("kafka")
        logger.setLevel(logging.WARNING)
        logger.addHandler(_CLIENT_LOG)
        logger.propagate = False

        self.settings = settings
        self._raw = properties.raw_properties(settings)
        for name in self._raw:
            if not any(
                name in kind.DEFAULT_CONFIG for kind in (KafkaAdminClient, KafkaConsumer, KafkaProducer)
            ):
                raise StreamclfError(f"kafka-python has no option {name}, which kafka.properties sets")
        client_id = str(self._raw.get("client_id", f"streamclf-{next(_serials)}"))
        _CLIENT_LOG.diagnoses[client_id] = diagnosis
        security = load_security(settings)
        tokens = security.tokens and _TokenProvider(security.tokens, settings.oauth_extensions)
        self._shared = {
            "bootstrap_servers": settings.bootstrap,
            "bootstrap_timeout_ms": CALL_TIMEOUT_MS,
            "client_id": client_id,
            "allow_auto_create_topics": False,
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            "metrics_enabled": False,
            "reconnect_backoff_max_ms": properties.RECONNECT_MAX_MS,
            "security_protocol": security.protocol,
            "ssl_context": security.tls,
            "ssl_check_hostname": settings.verify_hostname,
            "sasl_mechanism": security.mechanism,
            "sasl_plain_username": settings.username,
            "sasl_plain_password": security.password,
            "sasl_oauth_token_provider": tokens,
        }

    def open(self, kind: Any, **own: object) -> Any:
        options = {**self._shared, **own, **self._raw}
        with translated("connect to Kafka"):
            try:
                return kind(**{name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG})
            except (KafkaConfigurationError, TypeError, ValueError):
                if not self._raw:
                    raise
                raise StreamclfError("kafka-python refuses a value in kafka.properties") from None
