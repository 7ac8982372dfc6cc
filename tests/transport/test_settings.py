"""Kafka settings that are refused before any broker is asked."""

import time

import pytest

from streamclf.errors import RetriableError, StreamclfError
from streamclf.settings.kafka import KafkaSettings
from streamclf.settings.load import load_settings
from streamclf.transport import connect
from streamclf.transport.properties import raw_properties
from streamclf.transport.security import load_security
from streamclf.transport.tokens import Token, TokenCache

SECRET = "hunter2"


def kafka_settings(**given):
    return load_settings(
        environ={f"STREAMCLF_KAFKA__{name.upper()}": value for name, value in given.items()}
    ).kafka


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"bootstrap": f"alice:{SECRET}@broker:9092"}, "expected host:port"),
        ({"bootstrap": "broker:99999"}, "expected host:port"),
        ({"password": SECRET, "username": "alice"}, "need a sasl_mechanism"),
        ({"sasl_mechanism": "plain", "password": SECRET}, "needs a username and a password"),
        ({"sasl_mechanism": "oauthbearer"}, "oauth_token_file or oauth_token_url"),
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "needs aws_region"),
        ({"oauth_token_url": "http://login.example/token"}, "https://"),
        ({"tls": "false", "ca_file": "ca.crt"}, "certificates need tls"),
        ({"properties": f'{{"sasl.password": "{SECRET}"'}, "kafka.properties"),
    ],
)
def test_an_incomplete_or_unsafe_setting_is_named(given, cause):
    with pytest.raises(StreamclfError, match=cause) as raised:
        kafka_settings(**given)
    assert SECRET not in str(raised.value)


def test_addresses_are_taken_as_consoles_show_them():
    assert (
        kafka_settings(bootstrap="SASL_SSL://a.example:9092, [::1]:9093").bootstrap
        == "a.example:9092,[::1]:9093"
    )


def test_a_password_travels_over_tls_by_default_and_is_never_shown():
    settings = kafka_settings(
        sasl_mechanism="PLAIN", username="alice", password=SECRET, properties=f'{{"x": "{SECRET}"}}'
    )
    security = load_security(settings)
    assert (security.protocol, security.tls.check_hostname) == ("SASL_SSL", True)
    assert SECRET not in f"{settings!r} {settings.model_dump_json()} {security!r}"


@pytest.mark.parametrize("setting", ["ca_file", "cert_file", "key_password_file"])
@pytest.mark.parametrize("content", [None, b"\xff not what it should be"])
def test_a_missing_or_garbled_file_is_named(tmp_path, setting, content):
    if content:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(StreamclfError, match=f"kafka.{setting}"):
        load_security(KafkaSettings(**{setting: tmp_path / "file"}))


def test_raw_text_stays_text():
    settings = kafka_settings(properties='{"ssl.key.password": "007", "linger.ms": 1}')
    assert raw_properties(settings) == {"ssl.key.password": "007", "linger.ms": 1}


def test_no_brokers_set():
    with pytest.raises(StreamclfError, match="--bootstrap"):
        connect(KafkaSettings())


@pytest.mark.parametrize(
    "name", ["acks", "topic.acks", "enable.auto.commit", "isolation_level", "partitioner"]
)
def test_raw_properties_cannot_break_the_guarantees(connect_to, broker, client, name):
    with pytest.raises(StreamclfError, match=f"may not set {name}"):
        connect_to(broker.bootstrap, client, properties={name: 0})


def test_an_unknown_raw_property_is_named_without_its_value(connect_to, broker, client):
    with pytest.raises(StreamclfError, match="pasword") as raised:
        connect_to(broker.bootstrap, client, properties={"pasword": SECRET})
    assert SECRET not in str(raised.value)


def test_a_token_outlasts_an_outage_of_its_source_until_it_expires(monkeypatch):
    grants = [Token("first", expires=100)]

    def fetch():
        if not grants:
            raise RetriableError("down")
        return grants.pop()

    tokens = TokenCache(fetch)
    for now in (0, 60, 99):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert tokens.current().value == "first"
    monkeypatch.setattr(time, "time", lambda: 100)
    with pytest.raises(RetriableError):
        tokens.current()
    grants.append(Token("second", expires=200))
    assert tokens.current().value == "second"
