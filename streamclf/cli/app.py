"""The command tree. Command modules add themselves to it, and import heavy modules only when they run."""

from typing import Annotated

import typer


def _group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        # The boxed help writes `<bool>` after each switch, as if it took a value.
        rich_markup_mode=None,
        # Typer's own tracebacks print local variables, which hold text and secrets.
        pretty_exceptions_enable=False,
    )


app = _group("Classify a Kafka stream, and keep learning from the labels that follow.")
model = _group("Inspect, back up and mend the fleet's model.")
clusters = _group("Find subjects in unlabelled text, and make them classes.")
dead_letters = _group("See why records were set aside, and try them again.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("streamclf"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None: ...


app.add_typer(model, name="model")
app.add_typer(clusters, name="clusters")
app.add_typer(dead_letters, name="dead-letters")
