"""The benchmarks of speed, each in a process of its own, and then the goals. Run nothing else meanwhile."""

import json
import os
import subprocess
import sys
import tempfile

from benchmarks.goals import summarise
from benchmarks.results import GATHER_IN, Result, parser_for

SPEED = ("library", "classic_models", "commands", "worker", "latency", "api", "soak")
OTHERS = (
    "accuracy",
    "few_labels",
    "encoder",
    "metadata",
    "references",
    "mail",
    "review",
    "clustering",
    "discovery",
    "formats",
    "files",
    "transport",
    "routing",
    "label_mix",
    "main_job",
    "labels",
    "candidate",
    "scaling",
    "sizing",
    "memory",
    "chaos",
)

parser = parser_for(__doc__)
parser.add_argument("--all", action="store_true", help=f"also {', '.join(OTHERS)}")
options = parser.parse_args()
with tempfile.NamedTemporaryFile("r") as gathered:
    os.environ[GATHER_IN] = gathered.name
    failed = [
        name
        for name in SPEED + OTHERS * options.all
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", "--data", options.data]).returncode
    ]
    summarise([Result(*json.loads(line)) for line in gathered])
sys.exit(f"missed a target or failed: {', '.join(failed)}" if failed else 0)
