"""A local broker with a listener for each way to connect, and ACLs.

Every mode logs in as a super user. The PLAIN user `bob` may do only what a test grants.
"""

import os
from pathlib import Path

from tests.broker.certificates import CertificateAuthority
from tests.broker.local import HOST, LocalBroker, free_ports
from tests.broker.oauth import TokenEndpoint, unsigned_token

PASSWORD = "s3cret+Pa55"
MODES = [
    "tls",
    "mutual-tls",
    "plain",
    "plain-without-tls",
    "scram-sha-256",
    "scram-sha-512",
    "oauth-token-file",
    "oauth-client-credentials",
    "aws-msk-iam",
]
# These keys are made up, and the other variables keep AWS's libraries from looking elsewhere.
AWS_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "MADEUPKEYID",
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
_PROTOCOLS = {
    "TLS": "SSL",
    "MTLS": "SSL",
    "MISNAMED": "SSL",
    "SASL": "SASL_SSL",
    "MSK": "SASL_SSL",
    "BARE": "SASL_PLAINTEXT",
}
_SECURITY = "org.apache.kafka.common.security"
_PLAIN = f'{_SECURITY}.plain.PlainLoginModule required user_alice="{PASSWORD}" user_bob="{PASSWORD}";'
_SCRAM = f"{_SECURITY}.scram.ScramLoginModule required;"
_OAUTH = f'{_SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
_PROPERTIES = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS;User:alice;User:CN=client",
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": "broker.pem",
    "ssl.truststore.type": "PEM",
    "ssl.truststore.location": "ca.crt",
    "listener.name.mtls.ssl.client.auth": "required",
    "listener.name.misnamed.ssl.keystore.location": "misnamed.pem",
    "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
    "listener.name.sasl.plain.sasl.jaas.config": _PLAIN,
    "listener.name.sasl.scram-sha-256.sasl.jaas.config": _SCRAM,
    "listener.name.sasl.scram-sha-512.sasl.jaas.config": _SCRAM,
    "listener.name.sasl.oauthbearer.sasl.jaas.config": _OAUTH,
    "listener.name.bare.sasl.enabled.mechanisms": "PLAIN",
    "listener.name.bare.plain.sasl.jaas.config": _PLAIN,
    "listener.name.msk.sasl.enabled.mechanisms": "OAUTHBEARER",
    "listener.name.msk.oauthbearer.sasl.jaas.config": _OAUTH,
    "listener.name.msk.oauthbearer.sasl.server.callback.handler.class": "MskTokenCheck",
}
_MSK_PLUGIN = Path(__file__).with_name("MskTokenCheck.java")


class MskBroker(LocalBroker):
    """A broker that takes IAM tokens at `iam_address`, and makes connections there re-authenticate often."""

    def __init__(self, session_seconds: int) -> None:
        super().__init__(classpath=[_MSK_PLUGIN])
        self.iam_address = f"{HOST}:{free_ports(1)[0]}"
        self.properties["listeners"] += f",MSK://{self.iam_address}"
        self.properties |= {name: value for name, value in _PROPERTIES.items() if ".msk." in name}
        self.properties |= {
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MSK:SASL_PLAINTEXT",
            "connections.max.reauth.ms": str(session_seconds * 1000),
        }


class SecuredBroker(LocalBroker):
    """A broker whose plaintext listener is `bootstrap`, and whose secured ones are in `addresses`."""

    def __init__(self) -> None:
        super().__init__(classpath=[_MSK_PLUGIN])
        ports = free_ports(len(_PROTOCOLS))
        self.addresses = {name: f"{HOST}:{port}" for name, port in zip(_PROTOCOLS, ports, strict=True)}
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **_PROTOCOLS}
        self.properties |= _PROPERTIES
        self.properties["listeners"] += "".join(f",{name}://{at}" for name, at in self.addresses.items())
        self.properties["listener.security.protocol.map"] = ",".join(map(":".join, protocols.items()))
        self.token_endpoint = TokenEndpoint("alice", PASSWORD)

    def __exit__(self, *details: object) -> None:
        self.token_endpoint.close()
        super().__exit__(*details)

    def prepare(self, *format_options: str) -> None:
        authority = CertificateAuthority("Test authority")
        client_key, client_certificate = authority.issue("client", HOST, PASSWORD)
        files = {
            "ca.crt": authority.certificate,
            "broker.pem": b"".join(authority.issue("broker", HOST)),
            "misnamed.pem": b"".join(authority.issue("another broker", "127.0.0.2")),
            "client.key": client_key,
            "client.crt": client_certificate,
            "password": f"{PASSWORD}\n".encode(),
            "token": f"{unsigned_token('alice')}\n".encode(),
        }
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name=alice,password={PASSWORD}]" for bits in (256, 512)]
        super().prepare(*users, *format_options)

    def environment(self, mode: str, **changes: object) -> dict[str, str]:
        """Return the variables that connect in one of `MODES`. A setting of None in `changes` is unset."""
        folder, at = self.folder, self.addresses
        alice = {"bootstrap": at["SASL"], "username": "alice", "password_file": folder / "password"}
        oauth = {"bootstrap": at["SASL"], "sasl_mechanism": "oauthbearer"}
        identity = {
            "cert_file": folder / "client.crt",
            "key_file": folder / "client.key",
            "key_password": PASSWORD,
        }
        modes = {
            "tls": {"bootstrap": at["TLS"]},
            "mutual-tls": {"bootstrap": at["MTLS"], **identity},
            "plain": {**alice, "sasl_mechanism": "PLAIN"},
            "plain-without-tls": {
                **alice,
                "sasl_mechanism": "plain",
                "bootstrap": at["BARE"],
                "tls": False,
                "ca_file": None,
            },
            "scram-sha-256": {**alice, "sasl_mechanism": "SCRAM-SHA-256"},
            "scram-sha-512": {**alice, "sasl_mechanism": "scram-sha-512"},
            "oauth-token-file": {**oauth, "oauth_token_file": folder / "token"},
            "oauth-client-credentials": {**alice, **oauth, "oauth_token_url": self.token_endpoint.url},
            "aws-msk-iam": {
                "bootstrap": at["MSK"],
                "sasl_mechanism": "aws-msk-iam",
                "aws_region": "eu-west-1",
            },
        }
        settings = {"ca_file": folder / "ca.crt", **modes[mode], **changes}
        variables = {
            f"STREAMCLF_KAFKA__{name.upper()}": str(value)
            for name, value in settings.items()
            if value is not None
        }
        return variables | (AWS_ENVIRONMENT if mode == "aws-msk-iam" else {})
