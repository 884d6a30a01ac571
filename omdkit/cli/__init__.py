"""The `omdkit` command."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import click

from omdkit.cli.terminal import as_flags, say, show_compiling
from omdkit.errors import OmdkitError
from omdkit.version import VERSION

_COMMANDS = {
    "train": ("train", "train"),
    "predict": ("predict", "predict"),
    "certify": ("certify", "certify"),
    "compare": ("compare", "compare"),
    "list": ("describe", "list_parts"),
    "explain": ("describe", "explain"),
    "check": ("check", "check"),
}


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"omdkit.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which means that a check failed
            ctx.exit(130)
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="omdkit %(version)s")
def _omdkit() -> None:
    """Online learning in one pass over raw data."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 1 if a bound or check fails, 2 on bad input, and 130 when interrupted."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with warnings.catch_warnings(), show_compiling():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            _omdkit.main(arguments, prog_name="omdkit")
        except OmdkitError as error:
            say(f"error: {as_flags(str(error))}", *getattr(error, "__notes__", ()))
            sys.exit(2)
        except MemoryError:
            say("error: out of memory; --hash-bits bounds a model's size")
            sys.exit(2)


def launch() -> None:
    """`main`, in a process of its own. Garbage collection would slow its imports and its exit."""
    gc.set_threshold(50_000)
    try:
        main()
    finally:
        gc.freeze()
