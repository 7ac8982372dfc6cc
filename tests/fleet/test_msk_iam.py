"""A worker on a real broker that, like Amazon MSK, makes IAM connections authenticate again."""

import os
import sys
from contextlib import closing
from itertools import count

import pytest

from tests.broker.fixtures import opened_or_skipped
from tests.broker.secured import AWS_ENVIRONMENT, PASSWORD, MskBroker
from tests.broker.sts import MockSts
from tests.fleet.harness import FleetHarness, WorkerProcess, until

# `streamclf run`, with tokens that last 3 seconds and not 15 minutes.
_RUN = """
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from streamclf.cli import main
MSKAuthTokenProvider.DEFAULT_TOKEN_EXPIRY_SECONDS = 3
main()
"""
_WEB_IDENTITY = "made-up-web-identity"
_REFUSAL = "Cannot change principals during re-authentication"


@pytest.fixture
def msk():
    with opened_or_skipped(lambda: MskBroker(session_seconds=2)) as broker:
        yield broker


@pytest.fixture
def fleet(msk, unique, client, tmp_path):
    with FleetHarness(msk.bootstrap, unique, client, tmp_path) as opened:
        yield opened


def start_worker(fleet, msk, **aws):
    """Start a worker that can find no AWS credentials but those that `aws` names."""
    settings = fleet.env(
        kafka__bootstrap=msk.iam_address,
        kafka__sasl_mechanism="aws-msk-iam",
        kafka__aws_region="eu-west-1",
        kafka__tls=False,
        log__level="debug",
    )
    environment = {name: value for name, value in settings.items() if not name.startswith("AWS_")}
    environment |= {name: value for name, value in AWS_ENVIRONMENT.items() if "KEY" not in name}
    environment |= {"BOTO_CONFIG": os.devnull, "no_proxy": "*", **aws}
    fleet.workers.append(
        WorkerProcess([sys.executable, "-c", _RUN, "run"], environment, fleet.folder / "log")
    )
    return fleet.workers[-1].wait_ready()


def classify_until(fleet, worker, condition):
    """Send one message after another, and see each of them answered."""
    numbers = count()

    def answered_one_more():
        number = next(numbers)
        fleet.send("messages", [{"id": number, "text": "a message"}])
        tail = fleet.tail("predictions")
        until(lambda: worker.get("/healthz") and len({row["id"] for row in tail.rows()}) > number)
        return condition()

    until(answered_one_more)
    answered_one_more()


@pytest.mark.parametrize("client", ["librdkafka"])
def test_a_web_identity_role_keeps_one_session_name(fleet, msk, tmp_path):
    (tmp_path / "identity").write_text(_WEB_IDENTITY)
    with closing(MockSts()) as sts:
        worker = start_worker(
            fleet,
            msk,
            AWS_ENDPOINT_URL=sts.url,
            AWS_ROLE_ARN="arn:aws:iam::111122223333:role/streamclf",
            AWS_WEB_IDENTITY_TOKEN_FILE=str(tmp_path / "identity"),
        )
        renewals = len(sts.session_names) + 3
        classify_until(fleet, worker, lambda: len(sts.session_names) >= renewals)
    assert len(set(sts.session_names)) == 1
    assert _REFUSAL not in msk.output()
    assert PASSWORD not in worker.log
    assert _WEB_IDENTITY not in worker.log


def test_a_refused_reauthentication_is_followed_by_a_new_connection(fleet, msk, tmp_path):
    file = tmp_path / "credentials"

    def become(principal):
        keys = {name.lower(): value for name, value in AWS_ENVIRONMENT.items() if "KEY" in name}
        lines = [f"{name}={value}" for name, value in (keys | {"aws_session_token": principal}).items()]
        (tmp_path / "next").write_text("\n".join(["[default]", *lines]))
        (tmp_path / "next").replace(file)

    become("first")
    worker = start_worker(fleet, msk, AWS_SHARED_CREDENTIALS_FILE=str(file))
    become("second")
    classify_until(fleet, worker, lambda: msk.output().count(_REFUSAL) >= 5)
    assert worker.wait_ready().stop() == 0
