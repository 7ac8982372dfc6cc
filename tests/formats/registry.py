"""A Schema Registry on loopback, with the calls that streamclf and confluent-kafka's serializers make.

with MockRegistry() as registry:
    value = registry.avro(schema, {"id": "t1", "text": "hello"})
    ...  # with registry.url as a setting
"""

import io
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro


class MockRegistry:
    def __init__(self, tls=None):
        """`tls` is a server's SSLContext."""
        self.schemas = []
        self.subjects = {}
        self.requests = []
        # The Authorization header to demand.
        self.authorization = None
        # A status to answer everything with, such as 503.
        self.failure = None
        # A status to answer some schema ids with, or "drip" for an answer that never ends.
        self.failing_ids = {}
        self.retry_after = None
        # Headers to demand, beside Authorization.
        self.headers = {}
        # For each context but the default one, another MockRegistry that holds its schemas.
        self.contexts = {}
        self.read_only = False
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema, kind="AVRO", references=()):
        """The schema's id. Protobuf is source text, or a descriptor in base64 as confluent-kafka sends it."""
        entry = _entry(schema, kind, references)
        with self._lock:
            if entry not in self.schemas:
                self.schemas.append(entry)
            schema_id = self.schemas.index(entry) + 1
            if schema_id not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(schema_id)
        return schema_id

    def avro(self, schema, record, subject="messages-value"):
        """A framed value."""
        value = io.BytesIO()
        value.write(b"\0" + self.register(subject, json.dumps(schema)).to_bytes(4))
        fastavro.schemaless_writer(value, schema, record)
        return value.getvalue()

    def answer(self, method, path, query, body):
        for name, context in self.contexts.items():
            subject = query.get("subject", [None])[0]
            if path[0] == "subjects" and path[1].startswith(f":.{name}:"):
                return context.answer(method, [path[0], path[1].split(":")[2], *path[2:]], query, body)
            if subject in context.subjects and subject not in self.subjects:
                status, answer = context.answer(method, path, query, body)
                return status, {**answer, "subject": f":.{name}:{subject}"}
        match method, path:
            case "GET", ["schemas", "ids", number]:
                if failure := self.failing_ids.get(int(number)):
                    return (200, None) if failure == "drip" else _refusal(failure * 100 + 1)
                if not 1 <= int(number) <= len(self.schemas):
                    return _refusal(40403)
                return 200, self._shown(int(number), query)
            case "GET", ["subjects", subject, "versions", version]:
                ids = self.subjects.get(subject, [])
                version = len(ids) if version == "latest" else int(version)
                if not 1 <= version <= len(ids):
                    return _refusal(40402 if ids else 40401)
                return 200, self._version(subject, ids[version - 1], query)
            case "POST", ["subjects", subject, *rest]:
                given = body["schema"], body.get("schemaType", "AVRO"), body.get("references") or ()
                if rest and self.read_only:
                    return _refusal(40301)
                if rest:
                    return 200, {"id": self.register(subject, *given)}
                for schema_id in self.subjects.get(subject, []):
                    if self.schemas[schema_id - 1] == _entry(*given):
                        return 200, self._version(subject, schema_id, {"format": ["serialized"]})
                return _refusal(40403 if subject in self.subjects else 40401)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _shown(self, schema_id, query):
        entry = self.schemas[schema_id - 1]
        is_descriptor = entry.get("schemaType") == "PROTOBUF" and ";" not in entry["schema"]
        if is_descriptor and query.get("format") != ["serialized"]:
            return {**entry, "schema": 'syntax = "proto3";'}
        return entry

    def _version(self, subject, schema_id, query):
        version = self.subjects[subject].index(schema_id) + 1
        return {**self._shown(schema_id, query), "subject": subject, "id": schema_id, "version": version}


def _entry(schema, kind, references):
    entry = {"schema": schema}
    if kind != "AVRO":
        entry["schemaType"] = kind
    if references:
        entry["references"] = list(references)
    return entry


def _refusal(code):
    return code // 100, {"error_code": code, "message": "refused"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        registry = self.server.registry
        registry.requests.append(f"{self.command} {self.path}")
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        demanded = {"Authorization": registry.authorization, **registry.headers}
        if registry.failure:
            status, answer = _refusal(registry.failure * 100 + 1)
        elif any(value and self.headers[name] != value for name, value in demanded.items()):
            status, answer = _refusal(40101)
        else:
            path = [unquote(part) for part in url.path.strip("/").split("/")]
            status, answer = registry.answer(
                self.command, path, parse_qs(url.query), json.loads(body or "{}")
            )
        content = json.dumps(answer).encode()
        self.send_response(status)
        if answer is None:
            self._drip()
            return
        if registry.retry_after and status != 200:
            self.send_header("Retry-After", registry.retry_after)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _drip(self):
        self.flush_headers()
        with suppress(OSError):
            while True:
                self.wfile.write(b"x")
                time.sleep(0.02)

    do_GET = do_POST = _serve  # noqa: N815

    def log_message(self, *_):
        pass
