"""The few Schema Registry calls that are needed."""

import base64
import re
import ssl
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from streamclf.errors import BadInput, RetriableError, StreamclfError
from streamclf.settings.records import RegistrySettings
from streamclf.settings.secrets import reveal

T = TypeVar("T")

# No such subject, version or schema. Any other 404 is from a wrong URL, which is no record's fault.
_NOT_FOUND = (40401, 40402, 40403)


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema")
    type: str = msgspec.field(name="schemaType", default="AVRO")
    references: list[Reference] | None = None


class _Registered(msgspec.Struct):
    id: int


class _Refusal(msgspec.Struct):
    error_code: int = 0


class Registry:
    """Calls raise Unavailable if it is down, and StreamclfError for wrong settings or credentials."""

    def __init__(self, settings: RegistrySettings) -> None:
        if settings.url is None:
            raise StreamclfError("Avro and Protobuf need a Schema Registry; set registry.url")
        self._settings = settings
        self._name = f"the Schema Registry at {settings.url}"
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise StreamclfError(f"cannot read registry.ca_file {settings.ca_file}: {error}") from None
        # A secret that cannot be read should stop the start, not the first record.
        self._authorization()

    def schema(self, schema_id: int, *, serialized: bool) -> Schema:
        """Raises BadInput if there is none. `serialized` asks for Protobuf as a descriptor, not as source."""
        query = {"format": "serialized"} if serialized else {}
        schema = self._call("GET", f"schemas/ids/{schema_id}", Schema, params=query)
        if schema is None:
            raise BadInput("it is not in the registry")
        return schema

    def referenced(self, reference: Reference, *, serialized: bool) -> Schema:
        query = {"deleted": "true"} | ({"format": "serialized"} if serialized else {})
        path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
        schema = self._call("GET", path, Schema, params=query)
        if schema is None:
            raise BadInput(
                f"it refers to {reference.subject} {reference.version}, which is not in the registry"
            )
        return schema

    def register(self, subject: str, avro_schema: str) -> int:
        """Look first, so that a schema which an administrator registered needs no right to write."""
        path = f"subjects/{quote(subject, safe='')}"
        for attempt in (path, f"{path}/versions"):
            if registered := self._call("POST", attempt, _Registered, json={"schema": avro_schema}):
                return registered.id
        raise StreamclfError(f"{self._name} did not register the subject {subject}")

    def _call(self, method: str, path: str, shape: type[T], **request: Any) -> T | None:
        response = self._send(method, path, **request)
        status = response.status_code
        if status in (408, 429) or status >= 500:
            raise RetriableError(f"{self._name} answered {status}")
        if status == 401:
            raise StreamclfError(
                f"{self._name} refused the credentials; check registry.username and registry.password, "
                "or registry.token"
            )
        if status == 403:
            raise StreamclfError(f"{self._name} does not allow these credentials to {method} /{path}")
        if status == 409:
            raise StreamclfError(f"{self._name} holds an incompatible schema under /{path}")
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=shape)
            code = msgspec.json.decode(response.content, type=_Refusal).error_code
        except (msgspec.DecodeError, UnicodeDecodeError):
            code = 0
        if code in _NOT_FOUND:
            return None
        if code > 1000:
            raise StreamclfError(f"{self._name} refused {method} /{path} with error {code}")
        raise StreamclfError(f"{self._name} does not answer like one (status {status}); check registry.url")

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json", **self._authorization()}
        url = f"{self._settings.url}/{path}"
        try:
            return httpx.request(
                method, url, headers=headers, verify=self._tls, timeout=self._settings.timeout, **request
            )
        except httpx.InvalidURL:
            raise StreamclfError("registry.url is not a valid URL") from None
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise StreamclfError(
                    f"{self._name} has an untrusted certificate, or another host's; see registry.ca_file"
                ) from None
            # Other errors may quote the request or the answer.
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise RetriableError(f"{self._name} does not answer: {cause}") from None

    def _authorization(self) -> dict[str, str]:
        settings = self._settings
        if password := reveal(settings.password, settings.password_file, "registry.password"):
            pair = f"{settings.username}:{password}".encode(errors="replace")
            return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
        if token := reveal(settings.token, settings.token_file, "registry.token"):
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise StreamclfError(
                    "the registry's token is empty, or holds spaces or characters beyond ASCII"
                )
            return {"Authorization": f"Bearer {token.strip()}"}
        return {}
