"""Why brokers do not answer. Both clients only time out, and tell the cause to a log or a callback."""

import logging
import re
import time
from typing import NamedTuple

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.faults import LOGIN_REJECTED, REAUTHENTICATION

# The clients retry noisily. What matters comes back as one error, so their own words are for debugging.
client_log = logging.getLogger("streamclf.transport.client")


class _Symptom(NamedTuple):
    pattern: str
    cause: str
    # A broker that is restarting can show the others too.
    final: bool


# The most telling first. The clients' words are only matched, never repeated, as they may hold credentials.
_SYMPTOMS = [
    _Symptom(
        r"address mismatch|hostname mismatch",
        "the broker's certificate names another host",
        final=True,
    ),
    _Symptom(r"certificate has expired", "the broker's certificate has expired", final=True),
    _Symptom(
        r"certificate.verify.failed",
        "the broker's certificate is not trusted, or names another host; check kafka.ca_file",
        final=True,
    ),
    _Symptom(
        r"alert.(bad.certificate|certificate.|unknown.ca)",
        "the broker demands a client certificate that it trusts; check kafka.cert_file",
        final=True,
    ),
    _Symptom(
        r"unsupported.?sasl.?mechanism|does not support .* mechanism",
        "the broker does not offer that kafka.sasl_mechanism",
        final=True,
    ),
    _Symptom(
        r"illegal.?sasl.?state|not valid in current sasl state",
        "this port takes no SASL; check kafka.sasl_mechanism",
        final=True,
    ),
    _Symptom(
        rf"^(?!.*{REAUTHENTICATION})"
        r".*(SaslAuthenticationFailed|SASL authentication error: (?!.*(transport|timed out)))",
        LOGIN_REJECTED,
        final=True,
    ),
    # kafka-python drops the broker's verdict when the close arrives with it. By then it knows the version.
    _Symptom(
        r"node_id=bootstrap-\d+ broker_version=\(.*Connection lost.*(disconnected|reset)",
        "authentication failed: the broker hangs up; check kafka.sasl_mechanism and the password or token",
        final=True,
    ),
    _Symptom(REAUTHENTICATION, "the broker refused to renew a connection's login", final=False),
    _Symptom(r"resolv|dns|name or service", "the host name does not resolve", final=False),
    _Symptom(r"refused", "connection refused", final=False),
    _Symptom(
        r"handshake|disconnected|reset|closed|invalid (frame|response)",
        "the broker hangs up; check kafka.tls, kafka.cert_file and kafka.sasl_mechanism against this port",
        final=False,
    ),
]


class Diagnosis:
    def __init__(self) -> None:
        self._last_seen: dict[_Symptom, float] = {}

    def hear(self, complaint: str) -> None:
        client_log.debug("%s", complaint)
        for symptom in _SYMPTOMS:
            if re.search(symptom.pattern, complaint, re.IGNORECASE):
                self._last_seen[symptom] = time.monotonic()
                return

    def explain(self, bootstrap: str | None, since: float) -> StreamclfError:
        """`RetriableError`, unless a complaint heard since then shows a fault that no retry mends."""
        heard = (symptom for symptom in _SYMPTOMS if self._last_seen.get(symptom, -1) >= since)
        symptom = next(heard, _Symptom("", "no answer in time", final=False))
        kind = StreamclfError if symptom.final else RetriableError
        return kind(f"cannot connect to Kafka at {bootstrap}: {symptom.cause}")
