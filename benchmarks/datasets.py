"""Labelled sets on disk: DIR/NAME/{train,test}.jsonl.gz. docs/performance.md names their sources."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple


class Dataset(NamedTuple):
    ids: list
    items: list
    labels: list


def path_of(folder, name, split):
    return Path(folder) / name / f"{split}.jsonl.gz"


def load(folder, name, split, oos=False):
    """clinc150's out-of-scope rows are left out unless `oos` is set."""
    return read(path_of(folder, name, split), oos)


def read(path, oos=False):
    with gzip.open(path) as lines:
        rows = [json.loads(line) for line in lines]
    rows = [row for row in rows if oos or row.get("label") != "oos"]
    return Dataset(
        [str(row["id"]) for row in rows],
        [row["text"] if "text" in row else row["features"] for row in rows],
        [row["label"] if "label" in row else row["labels"] for row in rows],
    )
