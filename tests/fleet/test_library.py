"""`Fleet` and the choice of dead letters, on real Kafka."""

import subprocess
import sys

from tests.fleet.harness import PATIENCE

PROGRAM = """
from streamclf import Fleet

fleet = Fleet(settings={"input.text_field": "body"})
print(fleet.replay(label="later").classified, fleet.replay(label="later").classified, end=" ")
print(*fleet.dead_letters().values(), fleet.replay().classified, fleet.dead_letters())
"""


def test_a_program_replays_some_dead_letters_and_then_the_rest_and_exits_without_closing(fleet, client):
    delivery = "exactly-once" if client == "kafka-python" else "at-least-once"
    fleet.create("dead-letters", partitions=2)
    fleet.teach(["my card has not come", "why this fee"], ["card", "fees"])
    rows = [{"id": n, "body": "a card", "label": "later" if n % 3 else "first"} for n in range(30)]
    fleet.send("messages", [{"id": "good", "text": "a fee"}, *rows])
    (worker,) = fleet.start_ready()
    fleet.tail("dead-letters").wait(30)
    assert worker.stop() == 0
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=fleet.env(kafka__delivery=delivery),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "20 0 10 10 {}\n", "")
    assert len(fleet.tail("predictions").wait(31)) == 31
