"""How to reach the cluster, and how to prove who is asking."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    StrictBool,
    StrictFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from streamclf.settings.section import Duration, Section

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?", re.ASCII)

# Text may be a secret, and stays text even where it looks like a number.
_Property = StrictBool | StrictInt | StrictFloat | SecretStr


def _table(value: object) -> object:
    """Parse a table from the environment, where it is a JSON object."""
    return json.loads(value) if isinstance(value, str) else value


class KafkaSettings(Section):
    bootstrap: str | None = None
    """Brokers, as `host:port,host:port`."""
    client: Literal["kafka-python", "librdkafka"] | None = None
    """The Kafka client. By default librdkafka where the `fast` extra is installed."""
    delivery: Literal["at-least-once", "exactly-once"] = "at-least-once"
    """With `exactly-once`, outputs and offsets are committed in one transaction."""
    session_timeout: Annotated[Duration, Field(ge=1, le=300)] | None = None
    """How long a silent worker keeps its partitions. By default the client's own."""

    tls: bool | None = None
    """Encrypt connections. By default on as soon as a certificate or a SASL mechanism is set."""
    ca_file: Path | None = None
    """PEM certificates to trust, in place of the system's."""
    verify_hostname: bool = True
    """Refuse a broker whose certificate names another host."""
    cert_file: Path | None = None
    """This client's PEM certificate, for mutual TLS."""
    key_file: Path | None = None
    """The PEM key of `cert_file`, unless that file holds it too."""
    key_password: SecretStr | None = None
    """The password of an encrypted key."""
    key_password_file: Path | None = None
    """A file that holds `key_password`."""

    sasl_mechanism: (
        Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam"] | None
    ) = None
    """How to log in."""
    username: str | None = None
    """The SASL user, or the OAuth client id."""
    password: SecretStr | None = None
    """The SASL password, or the OAuth client secret."""
    password_file: Path | None = None
    """A file that holds `password`."""
    oauth_token_file: Path | None = None
    """A file that holds a bearer token. It is read again as it is renewed."""
    oauth_token_url: str | None = None
    """The endpoint that grants tokens for client credentials."""
    oauth_scope: str | None = None
    """The scope to ask `oauth_token_url` for."""
    oauth_extensions: Annotated[dict[str, str], BeforeValidator(_table)] = Field(default_factory=dict)
    """SASL extensions to send with the token, such as Confluent Cloud's `logicalCluster`."""
    aws_region: str | None = None
    """The region of an Amazon MSK cluster."""

    properties: Annotated[dict[str, _Property], BeforeValidator(_table)] = Field(default_factory=dict)
    """Raw properties of the chosen client, by its names. Those that the guarantees rest on are refused."""

    @property
    def exactly_once(self) -> bool:
        return self.delivery == "exactly-once"

    @property
    def encrypted(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.sasl_mechanism) if self.tls is None else self.tls

    @field_validator("bootstrap")
    @classmethod
    def _addresses(cls, value: str | None) -> str | None:
        if not value:
            return None
        # Consoles show addresses with their listener's name in front, as in SASL_SSL://host:9092.
        addresses = [re.sub(r"^\w+://", "", part.strip()) for part in value.split(",")]
        for address in addresses:
            match = _ADDRESS.fullmatch(address)
            if not match or not 0 < int(match["port"] or 9092) < 65_536:
                raise ValueError("expected host:port,host:port")
        return ",".join(addresses)

    @field_validator("sasl_mechanism", mode="before")
    @classmethod
    def _as_kafka_spells_it(cls, value: object) -> object:
        return value.lower().replace("_", "-") if isinstance(value, str) else value

    @field_validator("oauth_token_url")
    @classmethod
    def _private_endpoint(cls, value: str | None) -> str | None:
        if value:
            url = urlsplit(value)
            local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
            if not (url.scheme == "https" or local) or not url.hostname or url.username:
                raise ValueError("expected an https:// address with no credentials in it")
        return value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        mechanism, password = self.sasl_mechanism, self.password or self.password_file
        token = self.oauth_token_file or self.oauth_token_url
        logs_in = self.oauth_token_url or mechanism not in (None, "oauthbearer", "aws-msk-iam")
        checks = {
            "set password or password_file, not both": self.password and self.password_file,
            "set key_password or key_password_file, not both": self.key_password and self.key_password_file,
            "key_file needs cert_file": self.key_file and not self.cert_file,
            "certificates need tls": self.tls is False and (self.ca_file or self.cert_file),
            "credentials need a sasl_mechanism": not mechanism and (self.username or password),
            "a token needs sasl_mechanism oauthbearer": token and mechanism != "oauthbearer",
            "oauthbearer needs either oauth_token_file or oauth_token_url": mechanism == "oauthbearer"
            and bool(self.oauth_token_file) == bool(self.oauth_token_url),
            f"{mechanism} needs a username and a password": logs_in and not (self.username and password),
            "aws-msk-iam needs aws_region": mechanism == "aws-msk-iam" and not self.aws_region,
        }
        if problem := next((problem for problem, found in checks.items() if found), None):
            raise ValueError(problem)
        return self
