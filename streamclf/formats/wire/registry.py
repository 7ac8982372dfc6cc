"""The HTTP client for the few Schema Registry calls that streamclf makes."""

import asyncio
import base64
import re
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from streamclf.errors import BadInput, RetriableError, StreamclfError
from streamclf.runtime import Backoff
from streamclf.settings.records import RegistrySettings
from streamclf.settings.secrets import reveal

T = TypeVar("T")

# This bounds one answer, and also a schema together with its references.
MAX_SCHEMA_BYTES = 4 * 1024 * 1024

# These mean no such subject, version or schema. Any other 404 comes from a wrong URL.
_NOT_FOUND = (40401, 40402, 40403)
_MAX_REFERENCES = 200
# A schema and all its references get this many times `registry.timeout`.
_TIMEOUTS_PER_SCHEMA = 15
_LONGEST_RETRY_AFTER = 300


class Forbidden(StreamclfError):
    """The registry knows the credentials, and they lack the right to this request."""


class Unavailable(RetriableError):
    """The registry gave no answer, or asked for the request to be made again later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema")
    type: str = msgspec.field(name="schemaType", default="AVRO")
    references: list[Reference] | None = None
    subject: str | None = None


class _Registered(msgspec.Struct):
    id: int


class _ErrorBody(msgspec.Struct):
    error_code: int = 0


class RegistryClient:
    """Makes blocking calls, from any thread. Each request ends within `registry.timeout`.

    A call first sleeps through any pause that the registry has asked for with `Retry-After`. It raises
    `Unavailable` if it may succeed later, and `StreamclfError` for wrong settings or credentials.
    """

    def __init__(self, settings: RegistrySettings, schema_type: str) -> None:
        if settings.url is None:
            raise StreamclfError("Avro and Protobuf need a Schema Registry; set registry.url")
        self.name = f"the Schema Registry at {settings.url}"
        self._settings = settings
        # A registry that can give Protobuf as a descriptor saves compiling its source.
        self._format = {"format": "serialized"} if schema_type == "PROTOBUF" else {}
        self._retry_after = Backoff(first=0)
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise StreamclfError(f"cannot read registry.ca_file {settings.ca_file}: {error}") from None
        # A secret that cannot be read should stop the start, not the first record.
        self._authorization()

    def schema(self, schema_id: int, subject: str) -> Schema | None:
        """Return the schema that has this id in the subject's context, or else in the default context."""
        path = f"schemas/ids/{schema_id}"
        # The subject is only a guess, since a producer may name its subjects after its record types.
        with suppress(Forbidden):
            if schema := self._call("GET", path, Schema, params=self._format | {"subject": subject}):
                return schema
        return self._call("GET", path, Schema, params=self._format)

    def references(self, schema: Schema) -> dict[str, Schema]:
        """Return all that the schema refers to, by name, each after its own references."""
        referenced: dict[str, Schema] = {}
        sizes = {"": len(schema.text)}
        deadline = time.monotonic() + _TIMEOUTS_PER_SCHEMA * self._settings.timeout

        def fetch(referrer: Schema) -> None:
            for reference in referrer.references or ():
                if reference.name in sizes:
                    continue
                if time.monotonic() > deadline:
                    raise Unavailable(f"{self.name} is too slow to give all the references of a schema")
                other = self._referenced(reference, referrer)
                sizes[reference.name] = len(other.text)
                if len(sizes) > _MAX_REFERENCES + 1 or sum(sizes.values()) > MAX_SCHEMA_BYTES:
                    raise BadInput(
                        f"its references exceed {_MAX_REFERENCES} schemas or {MAX_SCHEMA_BYTES} bytes"
                    )
                fetch(other)
                referenced[reference.name] = other

        fetch(schema)
        return referenced

    def register(self, subject: str, avro_schema: str) -> int:
        """Return the schema's id. It looks first, so a schema that is there needs no right to write."""
        path = f"subjects/{quote(subject, safe='')}"
        for attempt in (path, f"{path}/versions"):
            if registered := self._call("POST", attempt, _Registered, json={"schema": avro_schema}):
                return registered.id
        raise StreamclfError(f"{self.name} did not register the subject {subject}")

    def _referenced(self, reference: Reference, referrer: Schema) -> Schema:
        # A subject is qualified as `:.CONTEXT:NAME`. A reference without a context is in its referrer's.
        context = re.match(r":\.[^:]*:", referrer.subject or "")
        subject = reference.subject
        if context and not subject.startswith(":."):
            subject = context[0] + subject
        path = f"subjects/{quote(subject, safe='')}/versions/{reference.version}"
        schema = self._call("GET", path, Schema, params=self._format | {"deleted": "true"})
        if schema is None:
            raise BadInput(f"it refers to {subject[:200]} {reference.version}, which is not in {self.name}")
        return schema

    def _call(self, method: str, path: str, answer_type: type[T], **request: Any) -> T | None:
        """Return the decoded answer, or None if the registry has no such subject, version or schema."""
        time.sleep(self._retry_after.remaining)
        response, body = self._send(method, path, **request)
        status = response.status_code
        if status in (408, 429) or status >= 500:
            if pause := _retry_after(response):
                self._retry_after.failed(pause)
            raise Unavailable(f"{self.name} answered {status}", pause)
        if status == 401:
            raise StreamclfError(
                f"{self.name} refused the credentials; check registry.username and registry.password, "
                "or registry.token"
            )
        if status == 403:
            raise Forbidden(f"{self.name} does not allow these credentials to {method} /{path} (403)")
        if status == 409:
            raise StreamclfError(f"{self.name} holds an incompatible schema under /{path}")
        try:
            if response.is_success:
                return msgspec.json.decode(body, type=answer_type)
            code = msgspec.json.decode(body, type=_ErrorBody).error_code
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            code = 0
        if code in _NOT_FOUND:
            return None
        if code > 1000:
            raise StreamclfError(f"{self.name} refused {method} /{path} with error {code}")
        raise StreamclfError(f"{self.name} does not answer like one (status {status}); check registry.url")

    def _send(self, method: str, path: str, **request: Any) -> tuple[httpx.Response, bytes]:
        try:
            # httpx times each read alone. Only cancelling ends an answer that comes a byte at a time.
            return asyncio.run(
                asyncio.wait_for(self._exchange(method, path, request), self._settings.timeout)
            )
        except httpx.InvalidURL:
            raise StreamclfError("registry.url is not a valid URL") from None
        except TimeoutError:
            raise Unavailable(f"{self.name} does not answer within registry.timeout") from None
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamclfError(
                    f"{self.name} has an untrusted certificate, or another host's; see registry.ca_file"
                ) from None
            # Other errors may quote the request or the answer.
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise Unavailable(f"{self.name} does not answer: {cause}") from None

    async def _exchange(
        self, method: str, path: str, request: dict[str, Any]
    ) -> tuple[httpx.Response, bytes]:
        settings = self._settings
        headers = {
            "Content-Type": "application/vnd.schemaregistry.v1+json",
            # The size limit would not hold for an answer that is unpacked.
            "Accept-Encoding": "identity",
            "Authorization": self._authorization(),
            "target-sr-cluster": settings.logical_cluster,
            "Confluent-Identity-Pool-Id": settings.identity_pool,
        }
        given = {name: value for name, value in headers.items() if value}
        async with (
            httpx.AsyncClient(headers=given, verify=self._tls, timeout=None) as client,
            client.stream(method, f"{settings.url}/{path}", **request) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_SCHEMA_BYTES:
                    raise Unavailable(f"{self.name} answered with more than {MAX_SCHEMA_BYTES} bytes")
        return response, bytes(body)

    def _authorization(self) -> str | None:
        settings = self._settings
        if password := reveal(settings.password, settings.password_file, "registry.password"):
            pair = f"{settings.username}:{password}".encode(errors="replace")
            return f"Basic {base64.b64encode(pair).decode()}"
        if token := reveal(settings.token, settings.token_file, "registry.token"):
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise StreamclfError(
                    "the registry's token is empty, or holds spaces or characters beyond ASCII"
                )
            return f"Bearer {token.strip()}"
        return None


def _retry_after(response: httpx.Response) -> float:
    """Return the seconds to wait. The header holds either seconds or a date."""
    header = response.headers.get("Retry-After", "0")
    try:
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
