"""The clusters of a file: in the terminal, as JSON and as a page."""

from pathlib import Path

import numpy as np

from streamclf.cli.reports.dendrogram import draw
from streamclf.cli.terminal import out, print_json, table
from streamclf.discovery.clustering import Clustering
from streamclf.discovery.summaries import summarise
from streamclf.wording import shortened

_PRINTED, _DRAWN, _CARDS = 50, 40, 600
_TERMS_SHOWN, _EXAMPLE_CHARS = 5, 70


class ClusterReport:
    def __init__(self, ids: list[str], texts: list[str], clustering: Clustering) -> None:
        self._clustering = clustering
        self._clusters = summarise(ids, texts, clustering.members, clustering.method)
        self._rows = len(texts)
        self._leftovers = int((clustering.assignments < 0).sum())

    def print(self) -> None:
        rows = [
            (
                one.id,
                f"{one.size:,}",
                ", ".join(one.terms[:_TERMS_SHOWN]),
                shortened(one.examples[0].text, _EXAMPLE_CHARS),
            )
            for one in self._clusters[:_PRINTED]
        ]
        if rows:
            out.print(table([">Id", ">Size", "Terms", "Typical message"], rows))
        count = len(self._clusters)
        if count > len(rows):
            out.print(f"These are the {len(rows)} largest clusters; --report and --json have more.")
        out.print(f"Rows: {self._rows:,}. Clusters: {count:,}. Unclustered rows: {self._leftovers:,}.")
        out.print(f"Method: {self._clustering.method}.")

    def print_json(self) -> None:
        space = self._clustering.space
        first_rows = np.unique(space.text_of, return_index=True)[1]
        fields = ("id", "size", "growth", "terms", "examples")
        print_json(
            {
                "method": self._clustering.method,
                "clusters": [{field: getattr(one, field) for field in fields} for one in self._clusters],
                "assignments": self._clustering.assignments.tolist(),
                "tree": {
                    "leaves": first_rows[space.leaves].tolist(),
                    "linkage": self._clustering.tree.merges.round(6).tolist(),
                },
            }
        )

    def write_page(self, path: Path, name: str) -> None:
        from streamclf.cli.reports.page import write_page

        branches = self._clustering.branches
        write_page(
            path,
            "clusters.html",
            name=name,
            method=self._clustering.method,
            rows=self._rows,
            distinct=len(self._clustering.space.texts),
            leftovers=self._leftovers,
            clusters=self._clusters,
            most_cards=_CARDS,
            tree=draw(self._clustering.tree.merges, np.where(branches < _DRAWN, branches, -1)),
        )
