"""`streamclf run`."""

from typing import TYPE_CHECKING

from streamclf.cli.app import app
from streamclf.cli.options import FLEET, with_settings

if TYPE_CHECKING:
    from streamclf.settings import Settings


@app.command()
@with_settings(*FLEET, "metrics_port")
def run(settings: "Settings") -> None:
    """Run one worker. Start more for more throughput."""
    from streamclf.worker.signals import stop_on_signals

    # This comes first, so that a signal during the slow imports is a clean stop too.
    stop = stop_on_signals()

    from streamclf.worker.process import run_worker

    run_worker(settings, stop)
