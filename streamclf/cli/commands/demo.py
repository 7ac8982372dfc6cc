"""`streamclf demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import app
from streamclf.cli.options import with_settings

if TYPE_CHECKING:
    from streamclf.settings import Settings


@app.command()
@with_settings("bootstrap", "name", "client", "model", "metrics_port")
def demo(
    settings: "Settings",
    context: typer.Context,
    seconds: Annotated[
        float, typer.Option(metavar="N", min=0, help="How long to run. 0 is until Ctrl-C.")
    ] = 30,
) -> None:
    """Watch the whole loop on generated tickets, with no broker. With --bootstrap, feed real workers."""
    from streamclf.worker.signals import stop_on_signals

    stop = stop_on_signals()

    from streamclf.cli.demo.runner import run_in_memory, run_on_kafka

    # Only the flag counts. Brokers in the environment or a file are there for real traffic.
    run_demo = run_on_kafka if context.params["bootstrap"] else run_in_memory
    run_demo(settings, seconds, stop)
