"""The list of commands, and the one place where a user's mistake becomes a message."""

import os
import sys
from typing import Annotated

import typer

from .audit import audit
from .derive import derive
from .learn import learn
from .lookback import lookback
from .output import print_text, spell_what_streams_lack, visible
from .predict import predict
from .report import report
from .run import run
from .simulate import simulate
from .study import study
from .tail import tail

app = typer.Typer(
    help="How far back can my recurrent net learn, with the data I have?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, audit, lookback, learn, predict, derive, simulate, tail, study, report):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print_text(f"learnwindow {metadata.version('learnwindow')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """The options that belong to no command."""


def main() -> None:
    spell_what_streams_lack()
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        if os.environ.get("LEARNWINDOW_DEBUG"):
            raise
        message = str(error)
        if isinstance(error, MemoryError):
            message = (
                f"the memory ran out ({message or 'no size was given'}): use less data, or smaller sizes"
            )
        print(f"Error: {visible(message)}", file=sys.stderr)
        sys.exit(2)
