"""The `omdkit` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from omdkit.cli import certify, check, compare, describe, predict, train
from omdkit.cli.flags import expand_flags
from omdkit.cli.terminal import as_flags, say, show_compiling
from omdkit.errors import OmdkitError
from omdkit.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in {
    "train": train.train,
    "predict": predict.predict,
    "certify": certify.certify,
    "compare": compare.compare,
    "list": describe.list_parts,
    "explain": describe.explain,
    "check": check.check,
}.items():
    app.command(name)(expand_flags(command))


def _print_version(wanted: bool | None) -> None:
    if wanted:
        print(f"omdkit {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool | None, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Online learning in one pass over raw data."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 1 if a bound or check fails, 2 on bad input, and 130 when interrupted."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with warnings.catch_warnings(), show_compiling():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            app(arguments, prog_name="omdkit")
        except OmdkitError as error:
            say(f"error: {as_flags(str(error))}", *getattr(error, "__notes__", ()))
            sys.exit(2)
        except MemoryError:
            say("error: out of memory; --hash-bits bounds a model's size")
            sys.exit(2)
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
