"""A real Schema Registry on loopback: Apicurio, fetched once from Maven Central into the cache folder."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.broker.jars import NoBroker, program
from tests.broker.local import HOST, free_ports

VERSION = "2.3.1.Final"
_START_SECONDS = 120


def _runner_jar():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamclf-tests"
    app = cache / f"apicurio-{VERSION}"
    if not app.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = [program("mvn"), "-q", "-B", "dependency:unpack", artifact, "-DoutputDirectory=app"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise NoBroker(f"Maven could not fetch Apicurio: {(done.stdout or done.stderr)[:500]}")
            # Another process may have got there first.
            with suppress(OSError):
                (Path(folder) / "app").rename(app)
    return app / f"apicurio-registry-app-{VERSION}-runner.jar"


class Apicurio:
    """Runs the registry in memory, as a context manager. `url` is its Confluent-compatible API."""

    def __enter__(self):
        (port,) = free_ports(1)
        self.url = f"http://{HOST}:{port}/apis/ccompat/v6"
        java = [program("java"), "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        address = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen([*java, *address, "-jar", _runner_jar()], stdout=log, stderr=log)
            deadline = time.monotonic() + _START_SECONDS
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{self.url}/subjects").is_success:
                        return self
                time.sleep(0.2)
            self.__exit__()
            log.seek(0)
            raise NoBroker(f"Apicurio did not start: {log.read().decode(errors='replace')[-2000:]}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def register(self, subject, schema, kind="AVRO", references=()):
        body = {"schema": schema, "schemaType": kind, "references": list(references)}
        response = httpx.post(f"{self.url}/subjects/{subject}/versions", json=body, timeout=60)
        return response.raise_for_status().json()["id"]
