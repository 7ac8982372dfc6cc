"""Tokens for Amazon MSK. This module needs the `aws` extra."""

from threading import Lock

from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token_from_credentials_provider
from botocore.credentials import CredentialProvider, ReadOnlyCredentials, RefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from streamclf.errors import RetriableError, StreamclfError


class _ProcessCredentials(CredentialProvider):  # type: ignore[misc]
    """AWS's default credentials, shared by every connection and thread of the process.

    botocore names a role's session when it looks the credentials up. That name is part of the Kafka
    principal, which a broker does not let a connection change, so a role is looked up only once.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._credentials = None

    def load(self) -> ReadOnlyCredentials:
        with self._lock:
            # A role renews its own keys. Plain keys are read again, since their file may be replaced.
            if not isinstance(self._credentials, RefreshableCredentials):
                self._credentials = Session().get_credentials()
            if self._credentials is None:
                raise StreamclfError("aws-msk-iam found no AWS credentials")
            return self._credentials.get_frozen_credentials()


_CREDENTIALS = _ProcessCredentials()


def sign_token(region: str) -> tuple[str, float]:
    """Return a token, and the time at which it expires in epoch seconds."""
    try:
        value, expires_ms = generate_auth_token_from_credentials_provider(region, _CREDENTIALS)
    except (BotoCoreError, ClientError, OSError) as error:
        raise RetriableError(f"cannot load AWS credentials ({type(error).__name__})") from None
    return value, expires_ms / 1000
