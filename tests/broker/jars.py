"""Apache Kafka's jars, fetched once from Maven Central into the user's cache folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

KAFKA_VERSION = "4.4.0"
OLDEST_KAFKA_VERSION = "3.6.2"


class NoBroker(Exception):
    """This machine lacks what a broker needs."""


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise NoBroker(f"a local Kafka broker needs Java 17 and Maven, and `{name}` is not on the PATH")


def kafka_jars(version: str = KAFKA_VERSION) -> Path:
    """Return the folder that holds the jars of this version of Kafka."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamclf-tests"
    jars = cache / f"kafka-{version}"
    if not jars.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            _download(Path(folder), version)
            # Another process may have got there first.
            with suppress(OSError):
                (Path(folder) / "libs").rename(jars)
    return jars


def _download(folder: Path, version: str) -> None:
    artifacts = [
        ("org.apache.kafka", "kafka_2.13", version),
        ("org.apache.kafka", "kafka-tools", version),
        ("org.slf4j", "slf4j-simple", "1.7.36"),
    ]
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{release}</version></dependency>"
        for group, name, release in artifacts
    )
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>broker</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    command = [program("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise NoBroker(f"Maven could not fetch Kafka {version}: {(done.stdout or done.stderr)[:500]}")
    # Kafka 3 brings log4j bindings, which would swallow the line that says the broker has started.
    for binding in [*folder.glob("libs/slf4j-log4j12-*"), *folder.glob("libs/slf4j-reload4j-*")]:
        binding.unlink()


def compile_java(source: Path, classes: Path, version: str = KAFKA_VERSION) -> None:
    """Compile a broker plugin against Kafka's jars into the folder `classes`."""
    command = [program("javac"), "-proc:none", "-cp", kafka_jars(version) / "*", "-d", classes, source]
    subprocess.run(command, check=True)
