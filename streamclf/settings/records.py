"""How users' records are read and written."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from streamclf.settings.section import Duration, Names, Section, Share, TopicList


def _path(path: str) -> str:
    if "" in path.split("."):
        raise ValueError("expected a field's name, or names joined by dots such as ticket.body")
    return path


def _paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_path, paths))


def _id_source(source: str) -> str:
    if source.startswith(("@key", "@header")) and not re.fullmatch(r"@key(:int|\..+)?|@header:.+", source):
        raise ValueError("expected a field, @key, @key:int, @key.FIELD or @header:NAME")
    return _path(source)


def _registry_url(url: str) -> str:
    if "@" in url:
        raise ValueError("put the credentials in registry.username and registry.password, not in the URL")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as https://registry:8081")
    return url.rstrip("/")


FieldPath = Annotated[str, AfterValidator(_path)]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~]+$")]
FieldPaths = Annotated[Names, AfterValidator(_paths)]


class RecordSettings(Section):
    """Holds the settings that messages and feedback share."""

    format: Literal["json", "text", "avro", "protobuf"] = "json"
    """How values are encoded. Avro and Protobuf need `registry.url`."""
    envelope: Literal["none", "debezium"] = "none"
    """With `debezium`, field paths start in the changed row, and deletes are skipped."""
    id_field: Annotated[str, AfterValidator(_id_source)] = "id"
    """The id: a field path, `@key`, `@key:int`, `@key.FIELD` or `@header:NAME`."""
    text_field: Annotated[FieldPaths, Field(min_length=1)] = ("text",)
    """The path of the text, such as `ticket.body`. Several are joined, and a short one keeps its weight."""
    features_field: FieldPath | None = None
    """The path of an object of features, beside the text or in its place. By default `features`."""
    metadata_fields: FieldPaths = ()
    """Paths of a record's own fields to learn from beside its text, such as `customer.tier`."""
    label_field: FieldPath | None = None
    """The path of the label, or of a list of labels. By default `label`, or else `labels`."""

    @model_validator(mode="after")
    def _plain_text_has_no_fields(self) -> Self:
        mapped = (
            self.envelope != "none"
            or self.text_field != ("text",)
            or self.features_field
            or self.metadata_fields
            or self.label_field
            or not re.fullmatch(r"id|@key(:int)?|@header:.+", self.id_field)
        )
        if self.format == "text" and mapped:
            raise ValueError("plain text has no fields; only id_field applies, as @key or @header:NAME")
        return self


class InputSettings(RecordSettings):
    label_field: FieldPath | None = None
    """The path of the inline label or labels. By default `label` or `labels` on `NAME.messages`, and
    none on any other topic."""
    topics: TopicList = ()
    """The topics to classify. By default `NAME.messages`."""
    start: Literal["earliest", "latest"] | datetime = "earliest"
    """Where a first start begins: `earliest`, `latest` or a date (UTC unless it names a zone). It applies to
    a feedback topic that `topics.feedback` names too."""


class FeedbackSettings(RecordSettings):
    retract_field: FieldPath = "retract"
    """The path of the flag that takes a label back."""

    @model_validator(mode="before")
    @classmethod
    def _plain_text_goes_by_its_key(cls, given: Any) -> Any:
        plain = isinstance(given, dict) and given.get("format") == "text"
        return given | {"id_field": "@key"} if plain and given.get("id_field", "id") == "id" else given


class OutputSettings(Section):
    format: Literal["json", "avro"] = "json"
    """How predictions are encoded. Avro needs `registry.url`."""
    top_k: Annotated[int, Field(ge=0)] = 0
    """Add the best k labels to each prediction."""
    explain: bool = False
    """Add the words that decided each prediction."""
    audit_share: Share = 0.01
    """The share of predictions, chosen by id hash, that carry `"audit": true`."""
    passthrough: FieldPaths = ()
    """Paths in a message that are copied to its prediction, under `fields`."""
    headers: Names = (
        "traceparent",
        "tracestate",
        "baggage",
        "b3",
        "x-b3-*",
        "uber-trace-id",
        "x-datadog-*",
        "x-amzn-trace-id",
        "x-cloud-trace-context",
        "x-request-id",
        "x-correlation-id",
    )
    """Headers that are copied from a message to its prediction. Case is ignored, and `*` is a wildcard."""


class RegistrySettings(Section):
    url: Annotated[str, AfterValidator(_registry_url)] | None = None
    """The Schema Registry, for Avro and Protobuf."""
    username: str | None = None
    """The user, or API key, for basic authentication."""
    password: SecretStr | None = None
    """The password, or API secret, for basic authentication."""
    password_file: Path | None = None
    """A file that holds the password. It is read for each request."""
    token: SecretStr | None = None
    """A bearer token."""
    token_file: Path | None = None
    """A file that holds the bearer token. It is read for each request."""
    logical_cluster: HeaderValue | None = None
    """For OAuth on Confluent Cloud, the registry's cluster id, such as `lsrc-123`."""
    identity_pool: HeaderValue | None = None
    """For OAuth on Confluent Cloud, the identity pool's id, such as `pool-abc`."""
    ca_file: Path | None = None
    """The certificates to trust, in PEM. By default the system's."""
    timeout: Annotated[Duration, Field(gt=0)] = 2
    """How long a request may take, to the end of its answer, before it is tried again."""

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        passwords = [secret for secret in (self.password, self.password_file) if secret]
        tokens = [secret for secret in (self.token, self.token_file) if secret]
        if len(passwords + tokens) > 1:
            raise ValueError("set only one of password, password_file, token and token_file")
        if bool(self.username) != bool(passwords):
            raise ValueError("username goes with password or password_file")
        return self
