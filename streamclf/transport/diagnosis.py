"""Finds out why brokers do not answer. Both clients only time out, and log the cause."""

import logging
import re
import time

from streamclf.errors import RetriableError, StreamclfError
from streamclf.transport.faults import LOGIN_REJECTED, REAUTHENTICATION

# The clients retry noisily. What matters comes back as one error, so their own words are for debugging.
client_log = logging.getLogger("streamclf.transport.client")


_SASL_FAILED = r"(SaslAuthenticationFailed|SASL authentication error: (?!.*(transport|timed out)))"
# These map patterns in the clients' errors to causes, the most telling first. The clients' own words are
# never repeated, since they may hold credentials.
_FINAL = {
    r"address mismatch|hostname mismatch": "the broker's certificate names another host",
    r"certificate has expired": "the broker's certificate has expired",
    r"certificate.verify.failed": (
        "the broker's certificate is not trusted, or names another host; check kafka.ca_file"
    ),
    r"alert.(bad.certificate|certificate.|unknown.ca)": (
        "the broker demands a client certificate that it trusts; check kafka.cert_file"
    ),
    r"unsupported.?sasl.?mechanism|does not support .* mechanism": (
        "the broker does not offer that kafka.sasl_mechanism"
    ),
    r"illegal.?sasl.?state|not valid in current sasl state": (
        "this port takes no SASL; check kafka.sasl_mechanism"
    ),
    rf"^(?!.*{REAUTHENTICATION}).*{_SASL_FAILED}": LOGIN_REJECTED,
    # kafka-python drops the broker's verdict when the close arrives with it. By then it knows the version.
    r"node_id=bootstrap-\d+ broker_version=\(.*Connection lost.*(disconnected|reset)": (
        "authentication failed: the broker hangs up; check kafka.sasl_mechanism and the password or token"
    ),
}
# A broker that is restarting can show these too.
_PASSING = {
    REAUTHENTICATION: "the broker refused to renew a connection's login",
    r"resolv|dns|name or service": "the host name does not resolve",
    r"refused": "connection refused",
    r"handshake|disconnected|reset|closed|invalid (frame|response)": (
        "the broker hangs up; check kafka.tls, kafka.cert_file and kafka.sasl_mechanism against this port"
    ),
}
_CAUSES = _FINAL | _PASSING


class Diagnosis:
    """Collects the errors that a transport's clients report from their threads, to explain a timeout."""

    def __init__(self) -> None:
        self._last_seen: dict[str, float] = {}

    def record_error(self, message: str) -> None:
        client_log.debug("%s", message)
        if pattern := next((each for each in _CAUSES if re.search(each, message, re.IGNORECASE)), None):
            self._last_seen[pattern] = time.monotonic()

    def explain(self, bootstrap: str | None, since: float) -> StreamclfError:
        """Return a `RetriableError`, unless an error since then shows a fault that no retry mends."""
        pattern = next((each for each in _CAUSES if self._last_seen.get(each, -1) >= since), "")
        kind = StreamclfError if pattern in _FINAL else RetriableError
        return kind(f"cannot connect to Kafka at {bootstrap}: {_CAUSES.get(pattern, 'no answer in time')}")
