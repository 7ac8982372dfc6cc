import io
import os
import re
import signal
import subprocess
import threading
import urllib.request

from rich.console import Console
from typer.testing import CliRunner

from streamclf import Fleet
from streamclf.cli import app
from streamclf.cli.demo.scenario import Scenario
from streamclf.cli.demo.view import screen
from tests.fleet.harness import STREAMCLF, FleetHarness, until
from tests.serve.harness import Api
from tests.worker.in_memory import MemoryFleet

EVENTS = [
    "Taught",
    "Labels start",
    "begin to write",
    "Discovery flags",
    "are promoted",
    "now classified as phishing",
]


def test_the_demo_runs_its_whole_scenario_with_no_broker():
    command = [*STREAMCLF, "demo", "--seconds", "0", "--metrics-port", "0"]
    env = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env
    ) as demo:
        try:
            address, printed = re.search(r"http://\S+", demo.stdout.readline())[0], ""
            console = Api(re.fullmatch(r"The console is at (\S+)\n", demo.stdout.readline())[1])
            while EVENTS[-1] not in printed:
                printed += (line := demo.stdout.readline())
                assert line, printed
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
                assert re.search(rb'streamclf_recall\{label="refund"\} (0\.[6-9]|1)', page.read())
            assert "phishing" in console.get("/v1/status")["classes"]
            assert len(console.review(3)) == 3
        finally:
            demo.send_signal(signal.SIGINT)
            _, warnings = demo.communicate()
    assert (demo.returncode, warnings) == (0, "")
    assert sorted(EVENTS, key=printed.index) == EVENTS


def test_brokers_in_the_environment_get_no_generated_tickets(monkeypatch):
    played = []
    for runner in ("run_in_memory", "run_on_kafka"):
        monkeypatch.setattr(
            f"streamclf.cli.demo.runner.{runner}", lambda *_, runner=runner: played.append(runner)
        )
    monkeypatch.setattr("streamclf.worker.signals.stop_on_signals", threading.Event)
    monkeypatch.setenv("STREAMCLF_KAFKA__BOOTSTRAP", "unused")
    for arguments in (["demo"], ["demo", "--bootstrap", "unused"]):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert played == ["run_in_memory", "run_on_kafka"]


def test_the_demo_says_when_no_worker_answers(monkeypatch):
    fleet = MemoryFleet()
    scenario = Scenario(Fleet(settings=fleet.settings, transport=fleet.transport), new_subject_after=60)
    monkeypatch.setattr(Scenario, "elapsed", 6)
    scenario.step()
    assert "No worker has answered" in scenario.events[-1][1]


def test_the_live_screen_fits_a_small_terminal():
    fleet = MemoryFleet()
    fleet.start()
    scenario = Scenario(Fleet(settings=fleet.settings, transport=fleet.transport), new_subject_after=0)
    scenario.teach()
    scenario.begin()
    until(lambda: fleet.run(0.5) or scenario.step() or scenario.counts["answered"] > 100)
    console = Console(file=io.StringIO(), width=80)
    console.print(screen(scenario, "demo", "its address"))
    lines = console.file.getvalue().splitlines()
    assert len(lines) <= 24
    assert any(re.search(r"card_delivery +\d+ +\d+", line) for line in lines)


def test_the_demo_feeds_real_workers_but_never_a_real_model(broker, unique, tmp_path):
    with FleetHarness(broker.bootstrap, unique, "librdkafka", tmp_path) as fleet:
        (worker,) = fleet.start_ready()
        demo = ("demo", "--bootstrap", broker.bootstrap, "--seconds")
        fleet.cli(*demo, 4)
        until(lambda: worker.metric("streamclf_scored") > 0)
        fleet.teach(["a user's own"], ["own class"])
        assert "give the demo a --name" in fleet.cli(*demo, 1, check=False).stderr
