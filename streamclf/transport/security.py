"""The security settings, read and checked once for either client."""

import ssl
from dataclasses import dataclass, field

from streamclf.errors import StreamclfError
from streamclf.settings.kafka import KafkaSettings
from streamclf.settings.secrets import reveal
from streamclf.transport.tokens import TokenCache, read_token_file, request_token, sign_msk_token


@dataclass(frozen=True)
class Security:
    # The protocol and the mechanism are spelled as Kafka spells them.
    protocol: str
    mechanism: str | None
    tls: ssl.SSLContext | None
    tokens: TokenCache | None
    password: str | None = field(repr=False)
    key_password: str | None = field(repr=False)


def load_security(settings: KafkaSettings) -> Security:
    """Read the credentials. An unreadable file or a refused token fails here, where the cause is plain."""
    password = reveal(settings.password, settings.password_file, "kafka.password")
    key_password = reveal(settings.key_password, settings.key_password_file, "kafka.key_password")
    tls = _tls_context(settings, key_password) if settings.encrypted else None
    if tokens := _tokens(settings, password):
        tokens.current()
    mechanism = "oauthbearer" if tokens else settings.sasl_mechanism
    return Security(
        protocol=("SASL_" if mechanism else "") + ("SSL" if tls else "PLAINTEXT"),
        mechanism=mechanism.upper() if mechanism else None,
        tls=tls,
        tokens=tokens,
        password=password,
        key_password=key_password,
    )


def _tls_context(settings: KafkaSettings, key_password: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = settings.verify_hostname
    try:
        if settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        else:
            context.load_default_certs()
    except ssl.SSLError:
        raise StreamclfError(f"kafka.ca_file {settings.ca_file} holds no PEM certificate") from None
    except OSError as error:
        raise StreamclfError(f"cannot read kafka.ca_file {settings.ca_file}: {error.strerror}") from None
    if settings.cert_file:
        try:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(settings.cert_file, settings.key_file, key_password or "")
        except ssl.SSLError:
            raise StreamclfError(
                "kafka.cert_file and kafka.key_file are not a PEM pair, or kafka.key_password is wrong"
            ) from None
        except OSError as error:
            raise StreamclfError(f"cannot read kafka.cert_file or kafka.key_file: {error.strerror}") from None
    return context


def _tokens(settings: KafkaSettings, password: str | None) -> TokenCache | None:
    if file := settings.oauth_token_file:
        return TokenCache(lambda: read_token_file(file))
    if url := settings.oauth_token_url:
        client = (settings.username or "", password or "")
        return TokenCache(lambda: request_token(url, client, settings.oauth_scope))
    if settings.sasl_mechanism == "aws-msk-iam":
        return TokenCache(lambda: sign_msk_token(settings.aws_region or ""))
    return None
