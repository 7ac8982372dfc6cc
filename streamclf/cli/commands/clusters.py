"""`streamclf clusters list` and `promote`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from streamclf.cli.app import clusters
from streamclf.cli.options import FLEET, Json, Yes, with_settings
from streamclf.errors import StreamclfError

if TYPE_CHECKING:
    from streamclf.settings import Settings

_TERMS_SHOWN = 6
_EXAMPLES_SHOWN = 5
_EXAMPLE_CHARS = 160


@clusters.command("list")
@with_settings(*FLEET)
def list_(settings: "Settings", json: Json = False) -> None:
    """Show the fleet's newest clusters. Those that no class covers come first."""
    from streamclf.cli.fleet import fleet_of
    from streamclf.cli.terminal import out, print_json, table
    from streamclf.discovery.topic import Subjects, without_erased
    from streamclf.times import iso_time
    from streamclf.topics import TopicNames

    with fleet_of(settings) as fleet:
        names, edits = TopicNames.of(settings), fleet.log.edits(fleet.log.end())
        subjects = Subjects().refreshed(fleet.transport, names.clusters)
        shown = without_erased(fleet.transport, names.join, subjects.newest, edits)
    found = sorted((subject.cluster for subject in shown), key=lambda one: (not one.novel, -one.size))
    if json:
        print_json(found)
    elif subjects.run is None:
        out.print("No clusters yet. Workers look every discovery.period, which is 5 minutes by default.")
    elif not found:
        out.print(f"No discovery run has found clusters since {iso_time(subjects.run.time)}.")
    else:
        rows = (
            (
                cluster.id,
                f"{cluster.size:,}",
                f"{cluster.growth:.1f}x",
                f"{'new ' if cluster.novel else ''}{cluster.novelty:.2f}",
                next((f"{label} {share:.0%}" for label, share in cluster.label_mix.items()), ""),
                ", ".join(cluster.terms[:_TERMS_SHOWN]),
            )
            for cluster in found
        )
        headings = [">Id", ">Size", ">Growth", ">Novelty", "Predicted as", "Terms"]
        out.print(table(headings, rows, f"Clusters at {iso_time(subjects.run.time)}"))


@clusters.command()
@with_settings(*FLEET)
def promote(
    settings: "Settings",
    cluster_id: Annotated[str, typer.Argument(metavar="ID", help="From `clusters list`.")],
    label: Annotated[str, typer.Argument(metavar="LABEL", help="A new class or an existing one.")],
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Teach a cluster's messages under a label. Any label that they have or get outranks this one."""
    from streamclf.cli.fleet import fleet_of, send_course
    from streamclf.cli.terminal import confirm, note, shortened
    from streamclf.discovery.topic import Subjects, member_batches, member_texts, without_erased
    from streamclf.examples import clean_name
    from streamclf.topics import TopicNames
    from streamclf.training.writer import ExampleWriter

    label, names = clean_name(label), TopicNames.of(settings)
    with fleet_of(settings) as fleet:
        replica = fleet.replica()
        newest = Subjects().refreshed(fleet.transport, names.clusters).newest
        newest = without_erased(fleet.transport, names.join, newest, replica.edits)
        subject = next((subject for subject in newest if str(subject.cluster.id) == cluster_id), None)
        if subject is None:
            raise StreamclfError(
                f"the newest run has no cluster {cluster_id}; `streamclf clusters list` shows those it has"
            )
        texts = member_texts(fleet.transport, names.join, subject, replica.edits)
        if not texts:
            raise StreamclfError(f"the messages of cluster {cluster_id} have aged out of the join log")
        with ExampleWriter(fleet.log, replica, "promote") as course:
            for batch in member_batches(fleet.transport, names.join, subject, replica.edits):
                course.add_class(label, batch)
            note(f"Cluster {cluster_id}: {', '.join(subject.cluster.terms)}")
            note("From its most typical messages to its least:")
            for text in islice(texts.values(), 0, None, max(1, (len(texts) - 1) // (_EXAMPLES_SHOWN - 1))):
                note(f"  {shortened(text, _EXAMPLE_CHARS)}")
            confirm(f"{course.accepted:,} of its {len(texts):,} messages will be taught as {label}.", yes)
            send_course(course, fleet.settings, json)
