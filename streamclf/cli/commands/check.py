"""`streamclf check`."""

import shlex
from typing import TYPE_CHECKING

from streamclf.cli.app import app
from streamclf.cli.options import Json, with_fleet
from streamclf.errors import StreamclfError

if TYPE_CHECKING:
    from streamclf.fleet import Fleet

_STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}


@app.command()
@with_fleet
def check(fleet: "Fleet", json: Json = False) -> None:
    """Check the connection, topics and newest messages. It also lists the topics and ACLs that are needed."""
    from rich.text import Text

    from streamclf.cli.terminal import out, print_json, printable

    findings, topics, acls = report = fleet.check()
    if json:
        print_json(
            {
                "findings": [finding._asdict() for finding in findings],
                "topics": {
                    name: {
                        "partitions": topic.partitions,
                        "replication": topic.replication,
                        "config": topic.config,
                    }
                    for name, topic in topics.items()
                },
                "acls": [acl._asdict() for acl in acls],
            }
        )
    else:
        out.print("Topics that are needed, as arguments to kafka-topics --create:", style="bold")
        for name, topic in topics.items():
            config = " ".join(f"--config {key}={value}" for key, value in topic.config.items())
            size = f"--partitions {topic.partitions} --replication-factor {topic.replication}"
            out.print(f"  --topic {name} {size} {config}", soft_wrap=True)
        out.print("\nACLs that are needed, as arguments to kafka-acls --add:", style="bold")
        for acl in acls:
            operations = " ".join(f"--operation {operation}" for operation in acl.operations)
            pattern = " --resource-pattern-type prefixed" * acl.prefixed
            out.print(
                printable(f"  --{acl.resource} {shlex.quote(acl.name)}{pattern} {operations}"), soft_wrap=True
            )
        out.print("  and --operation Create on each topic that streamclf is to create itself\n")
        # The findings come last, so that they are what stays on the screen.
        for status, subject, detail in findings:
            out.print(
                Text(f"{status:<7}", _STYLES[status]), printable(f"{subject}: {detail}"), soft_wrap=True
            )
    if failed := report.failures:
        raise StreamclfError(
            f"{len(failed)} of the checks failed, the first on {failed[0].subject}: {failed[0].detail}"
        )
