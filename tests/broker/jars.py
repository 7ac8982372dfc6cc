"""Apache Kafka's jars, fetched once from Maven Central into the user's cache folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

KAFKA_VERSION = "4.4.0"


class NoBroker(Exception):
    """This machine lacks what a broker needs."""


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise NoBroker(f"a local Kafka broker needs Java 17 and Maven, and `{name}` is not on the PATH")


def kafka_jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamclf-tests"
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if not jars.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            _download(Path(folder))
            # Another process may have got there first.
            with suppress(OSError):
                (Path(folder) / "libs").rename(jars)
    return jars


def _download(folder: Path) -> None:
    artifacts = [
        ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
        ("org.apache.kafka", "kafka-tools", KAFKA_VERSION),
        ("org.slf4j", "slf4j-simple", "1.7.36"),
    ]
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, name, version in artifacts
    )
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>broker</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    command = [program("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise NoBroker(f"Maven could not fetch Kafka {KAFKA_VERSION}: {(done.stdout or done.stderr)[:500]}")
