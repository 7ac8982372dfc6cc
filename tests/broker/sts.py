"""A stand-in for AWS STS on loopback, which lets any web identity assume any role."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs

from tests.broker.local import HOST
from tests.broker.secured import AWS_ENVIRONMENT

_ANSWER = """\
<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>{AWS_ACCESS_KEY_ID}</AccessKeyId><SecretAccessKey>{AWS_SECRET_ACCESS_KEY}</SecretAccessKey>
<SessionToken>{session}</SessionToken><Expiration>{expires}</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
# Keys this short-lived are renewed each time that they are used.
_LIFETIME = timedelta(seconds=30)


class MockSts(ThreadingHTTPServer):
    """It notes each request's session name, and returns that name as the session token."""

    def __init__(self) -> None:
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.session_names: list[str] = []
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: MockSts

    def do_POST(self) -> None:
        (session,) = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())[
            "RoleSessionName"
        ]
        self.server.session_names.append(session)
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        expires = (datetime.now(UTC) + _LIFETIME).isoformat()
        self.wfile.write(_ANSWER.format(session=session, expires=expires, **AWS_ENVIRONMENT).encode())

    def log_message(self, *_: object) -> None:
        """Keep requests out of the tests' output."""
