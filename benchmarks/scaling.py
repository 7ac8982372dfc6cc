"""Each feature through each interface, on some rows and on ten times as many. No time should grow faster."""

import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

import pandas as pd

from benchmarks import rig
from benchmarks.datasets import load
from benchmarks.mail_generator import Mailer
from benchmarks.metadata import noise
from benchmarks.results import at_most, parser_for, report
from benchmarks.routing import RULES
from streamclf import Classifier, Fleet
from streamclf.river import StreamClassifier as RiverClassifier
from streamclf.sklearn import StreamClassifier
from tests.broker import any_broker
from tests.fleet.harness import STREAMCLF, environment, until, write_rows
from tests.serve.harness import ServeProcess

INTERFACES = ("library", "commands", "served_file", "fleet")
ENCODER = "Xenova/all-MiniLM-L6-v2"
# Ten times the rows no longer fit the CPU's caches, so this much growth still counts as linear.
_MOST_GROWTH = 20
# A shorter time is mostly noise, so growth is counted from here.
_LEAST_SECONDS = 0.02
_REQUEST, _FEW_LABELS = 1000, 750


class Workload:
    """Generated rows, each two texts of one class. An interface's method yields its work, to be timed."""

    def __init__(self, data, size, fleet):
        train, rng, by_label = load(data, "clinc150", "train"), random.Random(size), defaultdict(list)
        for text, label in zip(train.items, train.labels, strict=True):
            by_label[label].append(text)
        self.ids, self.labels = list(map(str, range(size))), rng.choices(train.labels, k=size)
        self.texts = [". ".join(rng.sample(by_label[label], 2)) for label in self.labels]
        self.mails, self.records = Mailer(0).mailed(self.texts), [noise(rng) for _ in range(size)]
        self._harness, self._folder = fleet, fleet.folder

    def library(self):
        texts, labels, model = self.texts, self.labels, self._folder / "model"
        several = [[label, f"initial {label[0]}"] for label in labels]
        for kind, items, answers, more in (
            ("texts", texts, labels, {}),
            ("mail", self.mails, labels, {}),
            ("texts with metadata", texts, labels, {"features": self.records}),
            ("a data frame", pd.DataFrame(self.records).assign(text=texts), labels, {}),
            ("several labels", texts, several, {}),
        ):
            classifier = Classifier()
            yield f"learn {kind}", partial(classifier.learn, items, answers, **more)
            yield f"predict {kind}", lambda: classifier.predict(items, **more).labels  # noqa: B023
        plain = Classifier(target_precision=0.95)
        yield "test_then_learn, for a precision", lambda: plain.test_then_learn(texts, labels, ids=self.ids)
        yield "predict with top_k", lambda: plain.predict(texts, top_k=3).top
        yield "predict with explain", lambda: plain.predict(texts, explain=True).words
        yield "to_frame", lambda: plain.predict(texts).to_frame()
        yield "save", lambda: plain.save(model)
        yield "load", lambda: Classifier.load(model)
        yield "load, and learn again", lambda: Classifier.load(model, relearn=True)
        yield "retract half", lambda: plain.retract(self.ids[::2])
        yield "scikit-learn: fit, predict", lambda: StreamClassifier().fit(texts, labels).predict(texts)
        yield "River: predict_one, learn_one", self._with_river
        yield "observe, and refit", lambda: self._with_teacher(len(texts))
        yield "the same with an encoder, on a tenth", lambda: self._with_teacher(len(texts) // 10, ENCODER)

    def commands(self):
        def run(*arguments, **settings):
            command, env = [*STREAMCLF, *map(str, arguments)], self._harness.env() | environment(settings)
            return partial(subprocess.run, command, env=env, check=True, capture_output=True)

        plain, mail = self._file("plain", self.texts), self._file("mail", self.mails)
        table, folder = self._folder / "table.csv", self._folder
        pd.DataFrame(self.records).assign(text=self.texts, label=self.labels).to_csv(table, index=False)
        fields = [f"--feature-column={name}" for name in self.records[0]]
        classify = partial(run, "classify", plain, "--train", plain)
        yield "classify", classify()
        yield "classify mail", run("classify", mail, "--train", mail)
        yield "classify with metadata", run("classify", table, "--train", table, *fields)
        yield "classify with 20 rules", classify(routing__rules=json.dumps(RULES))
        yield "classify --top-k --explain", classify("--top-k", 3, "--explain")
        outputs = "--report", folder / "report.html", "--errors", folder / "errors.csv"
        yield "evaluate --report --errors", run("evaluate", plain, *outputs)
        yield "suspects", run("suspects", plain)
        yield "clusters find --report", run("clusters", "find", plain, "--report", folder / "tree.html")

    def served_file(self):
        unlabelled = [{"id": id_, "text": text} for id_, text in zip(self.ids, self.texts, strict=True)]
        arguments = (
            write_rows(self._folder / "served.jsonl", unlabelled),
            "--output",
            self._folder / "out.jsonl",
        )
        yield from self._served(partial(ServeProcess, self._folder, *arguments))

    def fleet(self):
        harness, began, export = self._harness, datetime.now(UTC), self._folder / "export.jsonl"
        settings = {name.replace("__", "."): value for name, value in harness.settings.items()}
        with Fleet(settings=settings) as fleet:
            yield "teach", lambda: fleet.teach(self.texts, self.labels, ids=[f"t{id_}" for id_ in self.ids])
            yield "status", fleet.status
            yield "classifier", fleet.classifier
            yield "suspects", fleet.suspects
            yield "export", lambda: fleet.export(export)
            tenth = [f"t{id_}" for id_ in self.ids[::10]]
            yield "relabel a tenth", lambda: fleet.relabel(tenth, ["split"] * len(tenth))
            yield "rename", lambda: fleet.rename("split", "renamed")
            yield "drop", lambda: fleet.drop("renamed")
            yield "restore", lambda: fleet.restore("renamed")
            yield "forget a tenth", lambda: fleet.forget(tenth)
            yield "import", lambda: fleet.import_(export)
            mails = [{"id": f"m{id_}", "text": mail} for id_, mail in zip(self.ids, self.mails, strict=True)]
            harness.send("messages", mails)
            yield "a worker starts, and classifies mail", self._with_worker
            yield "reclassify", lambda: fleet.reclassify(began)
        harness.start_ready(discovery__period=0)
        yield from self._served(partial(ServeProcess, self._folder, env=harness.env()), "serve: ")

    def _served(self, start, prefix=""):
        started = []
        yield f"{prefix}start", lambda: started.append(start())
        with started[0] as server:
            api, rows = server.api, list(zip(self.ids, self.texts, self.labels, strict=True))
            parts = [rows[at : at + _REQUEST] for at in range(0, len(rows), _REQUEST)]

            def classify():
                for part in parts:
                    api.classify(*({"id": f"a{id_}", "text": text} for id_, text, _ in part))

            def label():
                for part in parts[: -(-len(parts) // 2)]:
                    api.label(*({"id": f"a{id_}", "label": label} for id_, _, label in part))

            yield f"{prefix}classify", classify
            yield f"{prefix}label half", label
            for path in ("review", "classes", "suspects", "examples", "messages/a1"):
                yield f"{prefix}GET {path}", partial(api.get, f"/v1/{path}")
            yield f"{prefix}search", partial(api.get, "/v1/examples", q="my card")

    def _file(self, name, texts):
        rows = [{"text": text, "label": label} for text, label in zip(texts, self.labels, strict=True)]
        return write_rows(self._folder / f"{name}.jsonl", rows)

    def _with_river(self):
        model = RiverClassifier()
        for text, label in zip(self.texts, self.labels, strict=True):
            model.predict_one(text)
            model.learn_one(text, label)

    def _with_teacher(self, size, encoder=None):
        classifier = Classifier(encoder=encoder)
        classifier.learn(self.texts[:_FEW_LABELS], self.labels[:_FEW_LABELS])
        classifier.observe(self.texts[-size:])
        classifier.refit()

    def _with_worker(self):
        worker = self._harness.start(discovery__period=0)
        with rig.topic_size(self._harness.bootstrap, self._harness.topic("predictions")) as size:
            until(lambda: size() >= len(self.mails))
        assert worker.stop() == 0


def timed(broker, data, size, interface):
    seconds = {}
    with rig.new_fleet(broker.bootstrap) as fleet:
        for work, call in getattr(Workload(data, size, fleet), interface)():
            began = time.perf_counter()
            call()
            seconds[work] = time.perf_counter() - began
            print(f"{size:,} rows, {interface}, {work}: {seconds[work]:.2f} s", file=sys.stderr)
    return seconds


def measure(options):
    with any_broker() as broker:
        for interface in options.only:
            if interface == "library":  # This loads the kernels.
                timed(broker, options.data, _REQUEST, interface)
            small, large = (timed(broker, options.data, options.rows * n, interface) for n in (1, 10))
            for work, seconds in small.items():
                growth, detail = (
                    large[work] / max(seconds, _LEAST_SECONDS),
                    f"({seconds:.2f} s, {large[work]:.2f} s)",
                )
                yield at_most(
                    f"{interface.replace('_', ' ')}: {work}", growth, _MOST_GROWTH, "{:.1f}x", detail
                )


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=5000, help="in the smaller input")
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES)
    sys.exit(report("Time on ten times the rows", measure(parser.parse_args())))
