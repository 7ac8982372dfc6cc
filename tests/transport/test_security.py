"""Every way to connect, and every way to be refused, against a real secured broker."""

import logging
import socket
import time
from logging.handlers import BufferingHandler

import pytest
from confluent_kafka import admin as acls

from streamclf.errors import RetriableError, StreamclfError
from streamclf.settings.load import load_settings
from streamclf.transport import connect, remote, tokens
from streamclf.transport.protocol import Group, Topic, TopicPartition
from tests.broker.certificates import CertificateAuthority
from tests.broker.oauth import unsigned_token
from tests.broker.secured import PASSWORD
from tests.fleet.harness import until
from tests.transport.harness import Copier, values_in, write

PAYLOAD = b"a customer's own words"


@pytest.fixture
def connect_as(secured_broker, client, cleanup, monkeypatch):
    def open_transport(mode, **changes):
        environment = secured_broker.environment(mode, client=client, **changes)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return cleanup(connect(load_settings(environ=environment).kafka))

    return open_transport


@pytest.fixture(autouse=True)
def _tells_no_secret_and_makes_no_noise(caplog, capfd):
    # `caplog` would also hear loggers that never reach an application's handlers.
    caplog.set_level(logging.DEBUG)
    heard = BufferingHandler(capacity=1_000_000)
    logging.root.addHandler(heard)
    yield
    logging.root.removeHandler(heard)
    said = " ".join(f"{record.getMessage()} {record.__dict__}" for record in heard.buffer)
    # Every unsigned token begins with the last of these.
    for secret in (PASSWORD, PAYLOAD.decode(), "eyJhbGci"):
        assert secret not in said
    ours = [record for record in heard.buffer if not record.name.startswith("botocore")]
    noise = {record.getMessage() for record in ours if record.levelno > logging.DEBUG}
    # A new group must say where it starts.
    assert noise <= {"starting a topic without committed offsets"}
    assert capfd.readouterr() == ("", "")


def refusal(call):
    """The one line of a fault that no retry mends."""
    with pytest.raises(StreamclfError) as raised:
        call()
    line = str(raised.value)
    assert not isinstance(raised.value, RetriableError), line
    assert "\n" not in line
    assert PASSWORD not in line
    return line


def test_carries_records(connect_as, security_mode, pipeline_on):
    transport = connect_as("tls")
    pipeline = pipeline_on(transport, exactly_once=True, partitions=1)
    write(transport, pipeline.source, [PAYLOAD])
    pipeline.worker(transport=connect_as(security_mode)).copy(1).commit()
    assert until(lambda: values_in(transport, pipeline.target)) == [PAYLOAD]


@pytest.mark.parametrize(
    ("mode", "changes", "cause"),
    [
        ("plain", {"password": f"not {PASSWORD}", "password_file": None}, "authentication failed"),
        ("scram-sha-512", {"password": f"not {PASSWORD}", "password_file": None}, "authentication failed"),
        ("oauth-client-credentials", {"username": "mallory"}, "refused the client id"),
        ("tls", {"ca_file": None, "tls": True}, "certificate is not trusted"),
        ("mutual-tls", {"key_password": "wrong"}, "kafka.key_password is wrong"),
    ],
)
def test_a_wrong_setting_is_named(connect_as, mode, changes, cause):
    assert cause in refusal(lambda: connect_as(mode, **changes))


def test_a_certificate_from_another_authority_is_refused(connect_as, tmp_path):
    (tmp_path / "other.crt").write_bytes(CertificateAuthority("Another").certificate)
    assert "certificate is not trusted" in refusal(
        lambda: connect_as("plain", ca_file=tmp_path / "other.crt")
    )


def test_the_host_name_is_verified_unless_told_not_to(connect_as, secured_broker):
    misnamed = secured_broker.addresses["MISNAMED"]
    assert "names another host" in refusal(lambda: connect_as("tls", bootstrap=misnamed))
    assert connect_as("tls", bootstrap=misnamed, verify_hostname=False).describe(["absent"]) == {}


@pytest.mark.parametrize(
    ("mode", "changes", "hint"),
    [
        ("tls", {"ca_file": None}, "kafka.tls"),
        ("plain-without-tls", {"sasl_mechanism": "scram-sha-256"}, "kafka.sasl_mechanism"),
        ("mutual-tls", {"cert_file": None, "key_file": None}, "kafka.cert_file"),
    ],
)
def test_a_port_that_wants_more_says_what_to_check(connect_as, monkeypatch, mode, changes, hint):
    monkeypatch.setattr(remote, "CALL_TIMEOUT", 1.5)
    with pytest.raises(StreamclfError, match=hint):
        connect_as(mode, **changes)


def test_a_closed_port_is_worth_a_retry(connect_to, client, monkeypatch):
    monkeypatch.setattr(remote, "CALL_TIMEOUT", 1)
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{never_listens.getsockname()[1]}"
        with pytest.raises(RetriableError, match=f"{address}: connection refused"):
            connect_to(address, client)


def test_a_token_file_is_read_again(connect_as, tmp_path, monkeypatch, unique):
    monkeypatch.setattr(tokens, "_FILE_LIFETIME", 1.0)
    file = tmp_path / "token"
    file.write_text(unsigned_token("alice", lifetime=-60))
    assert "authentication failed" in refusal(lambda: connect_as("oauth-token-file", oauth_token_file=file))

    file.write_text(unsigned_token("alice"))
    transport = connect_as("oauth-token-file", oauth_token_file=file)
    transport.create({unique: Topic(1, {})})
    (tmp_path / "renewed").write_text(unsigned_token("bob"))
    (tmp_path / "renewed").replace(file)
    time.sleep(0.6)
    assert "not authorized" in refusal(lambda: write(transport, unique, [PAYLOAD]))


def test_one_token_with_its_scope_serves_every_connection(connect_as, secured_broker, unique):
    transport = connect_as("oauth-client-credentials", oauth_scope=unique, oauth_extensions='{"pool": "a"}')
    transport.create({unique: Topic(1, {})})
    write(transport, unique, [PAYLOAD])
    asked = [form for form in secured_broker.token_endpoint.requests if form.get("scope") == [unique]]
    assert asked == [{"grant_type": ["client_credentials"], "scope": [unique]}]


def test_each_missing_acl_is_named_until_the_documented_ones_suffice(
    connect_as, secured_broker, pipeline_on, cleanup, unique
):
    admin = acls.AdminClient({"bootstrap.servers": secured_broker.bootstrap, "log_level": 0})
    owner, bob = connect_as("plain"), connect_as("plain", username="bob")
    pipeline = pipeline_on(owner, partitions=1)
    source, target = pipeline.source, pipeline.target
    write(owner, source, [PAYLOAD])

    def grant(kind, name, operation):
        binding = acls.AclBinding(kind, name, "LITERAL", "User:bob", "*", operation, "ALLOW")
        admin.create_acls([binding])[binding].result()
        query = acls.AclBindingFilter(kind, name, "LITERAL", "User:bob", "*", operation, "ALLOW")
        until(lambda: admin.describe_acls(query).result())

    def copy(transactional_id=None):
        worker = cleanup(Copier(bob, Group(unique, [source], [], {}, transactional_id, [target]), target))
        try:
            worker.copy(1).commit()
        finally:
            worker.close()

    topic_denied = "not authorized by the topic's ACLs"
    assert (
        refusal(lambda: bob.create({f"{unique}.new": Topic(1, {})}))
        == f"cannot create topic {unique}.new: {topic_denied} (Authorization failed.)"
    )
    assert refusal(copy) == f"cannot describe topic {source}: {topic_denied}"
    grant("TOPIC", source, "DESCRIBE")
    bob.create({source: Topic(1, {})})
    assert bob.describe([source])[source][:2] == (1, {})
    assert f"group {unique}: not authorized by the consumer group's ACLs" in refusal(copy)
    grant("GROUP", unique, "READ")
    assert refusal(copy) == f"cannot read topic {source}: {topic_denied}"
    grant("TOPIC", source, "READ")
    assert f"topic {target}: {topic_denied}" in refusal(copy)
    grant("TOPIC", target, "DESCRIBE")
    assert refusal(lambda: write(bob, target, [PAYLOAD])).startswith(
        f"cannot write to topic {target}: not authorized"
    )
    assert (
        refusal(lambda: copy(unique))
        == f"cannot look for open transactions in topic {target}: {topic_denied}"
    )
    grant("TOPIC", target, "READ")
    assert f"transactional id {unique}: not authorized" in refusal(lambda: copy(unique))
    grant("TRANSACTIONAL_ID", unique, "WRITE")
    assert f"topic {target}: {topic_denied}" in refusal(lambda: copy(unique))
    grant("TOPIC", target, "WRITE")
    copy(unique)
    assert until(lambda: values_in(owner, target)) == [PAYLOAD]
    assert bob.committed(unique, [TopicPartition(source, 0)])[TopicPartition(source, 0)].offset == 1
