import base64
import datetime
import ipaddress
import logging
import os
import socket
import ssl
import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from streamclf.errors import RetriableError, StreamclfError
from streamclf.formats.messages import MessageDecoder
from streamclf.formats.wire import waiting_for_schemas
from streamclf.settings import Settings
from streamclf.settings.load import load_settings
from tests.formats.records import AVRO_TICKET, ListBatch
from tests.formats.registry import MockRegistry

TICKET = {"id": "t1", "text": "hello", "label": None}


@pytest.fixture(autouse=True)
def _as_a_command():
    with waiting_for_schemas():
        yield


def decoder_for(url, **registry):
    return MessageDecoder(Settings(input={"format": "avro"}, registry={"url": url, **registry}))


def batch_from(registry):
    return ListBatch([registry.avro(AVRO_TICKET, TICKET)])


def fatal(decoder, batch):
    """The message of a fault that is neither retried nor a bad record."""
    with pytest.raises(StreamclfError) as raised:
        decoder.decode(batch)
    assert type(raised.value) is StreamclfError
    return str(raised.value)


@pytest.mark.parametrize("listening", [False, True], ids=["refuses", "never answers"])
def test_a_registry_that_is_down(registry, listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        decoder = decoder_for(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout="50ms")
        with pytest.raises(RetriableError, match="does not answer"):
            decoder.decode(batch_from(registry))


def test_a_wrong_url_is_no_record_s_fault(registry):
    assert "check registry.url" in fatal(decoder_for(f"{registry.url}/wrong"), batch_from(registry))


def test_basic_authentication(registry, caplog):
    caplog.set_level(logging.DEBUG)
    registry.authorization = "Basic " + base64.b64encode("me:pässword".encode()).decode()
    batch = batch_from(registry)
    assert decoder_for(registry.url, username="me", password="pässword").decode(batch).items == ["hello"]
    message = fatal(decoder_for(registry.url, username="me", password="wröng"), batch)
    assert "refused the credentials" in message
    for secret in ("wröng", "pässword", registry.authorization[6:]):
        assert secret not in message + caplog.text


def test_a_token_file_may_be_rotated(registry, tmp_path):
    registry.authorization = "Bearer new"
    (tmp_path / "token").write_text("old\n")
    decoder, batch = decoder_for(registry.url, token_file=tmp_path / "token"), batch_from(registry)
    assert "refused the credentials" in fatal(decoder, batch)
    (tmp_path / "token").write_text("new\r\n", "utf-8-sig")
    assert decoder.decode(batch).items == ["hello"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": None}, "set registry.url"),
        ({"url": "https://me:hunter2@127.0.0.1"}, "not in the URL"),
        ({"url": "127.0.0.1:8081"}, "expected a URL"),
        ({"password": "hunter2"}, "username goes with"),
        ({"token": "hunter2\nX: y"}, "holds spaces"),
        ({"token_file": "no-such-file"}, "cannot read registry.token_file"),
        ({"username": "me", "password_file": os.devnull}, "registry.password_file .* is empty"),
        ({"ca_file": "no-such-file"}, "cannot read registry.ca_file"),
    ],
)
def test_bad_settings_stop_the_start_and_show_no_secret(registry, given, message):
    flags = {f"registry.{key}": value for key, value in ({"url": registry.url} | given).items()}
    with pytest.raises(StreamclfError, match=message) as raised:
        MessageDecoder(load_settings(flags=flags | {"input.format": "avro"}))
    assert "hunter2" not in str(raised.value)


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=registry")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, unencrypted = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(
        certificate.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, unencrypted)
    )
    return path


def test_certificates_are_verified(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := self_signed(tmp_path / "registry.pem"))
    with MockRegistry(tls) as registry:
        assert "untrusted certificate" in fatal(decoder_for(registry.url), batch_from(registry))
        assert decoder_for(registry.url, ca_file=certificate).decode(batch_from(registry)).items == ["hello"]


def test_a_missing_extra_gives_the_command(registry, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamclf.formats.wire.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(StreamclfError, match=r'^Avro needs fastavro; .*pip install "\.\[avro\]"$'):
        decoder_for(registry.url)


def test_confluent_kafka_is_not_needed():
    program = (
        "import sys; sys.modules['confluent_kafka'] = None\n"
        "from streamclf.formats.wire import avro, avro_predictions, protobuf"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
