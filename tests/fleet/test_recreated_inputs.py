"""A real worker whose input and feedback topics are deleted and made again."""

import signal

from streamclf.tickets import tickets
from tests.fleet.harness import until


def test_every_record_of_the_new_topics_is_handled_once(fleet):
    fleet.settings["kafka__delivery"] = "exactly-once"
    texts, labels = tickets(250)
    messages = [{"id": f"m{number}", "text": text} for number, text in enumerate(texts)]
    feedback = [message | {"label": label} for message, label in zip(messages, labels, strict=True)]
    fleet.create("messages")
    fleet.teach(["a first example"], [labels[0]])
    (worker,) = fleet.start_ready()

    def send(rows):
        fleet.send("messages", messages[rows])
        fleet.send("feedback", feedback[rows])

    def await_first(count):
        until(lambda: worker.metric("streamclf_model_examples") == count + 1, "the labels")
        return sorted(row["id"] for row in fleet.tail("predictions").rows(count))

    send(slice(50))
    await_first(50)
    # The new topics are longer than the old positions before the worker fetches again.
    worker.process.send_signal(signal.SIGSTOP)
    try:
        fleet.recreate("messages")
        fleet.recreate("feedback")
        send(slice(50, None))
    finally:
        worker.process.send_signal(signal.SIGCONT)
    assert await_first(250) == sorted(message["id"] for message in messages)
    starts = worker.events("starting a topic without committed offsets")
    made_again = {each["topic"] for each in starts if "made again" in each["reason"]}
    assert made_again == {fleet.topic("messages"), fleet.topic("feedback")}
