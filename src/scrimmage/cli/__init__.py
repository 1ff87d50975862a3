"""The command line. Every worker starts through it, so commands import what they need late."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from scrimmage import __version__
from scrimmage.cli.commands import command
from scrimmage.cli.help import HELP_FLAGS, Command, CommandGroup

GC_THRESHOLD = 20_000
_COMMANDS = (
    *("run", "rank", "duel", "compare", "exploit", "smoke", "replay", "train"),
    *("status", "up", "serve"),
    *("envs", "policies", "leagues", "jobs"),
)
"""Each is a function of that name, or a group named `app`, in a module of this package."""
_MODULES = {"up": "services", "serve": "services"}
"""The modules that are not named as their commands are."""


def make_app(names: Sequence[str] = _COMMANDS) -> typer.Typer:
    """The command line, with these commands."""
    app = typer.Typer(
        help="Play, grade and rate reinforcement-learning episodes.",
        no_args_is_help=True,
        cls=CommandGroup,
        add_completion=len(names) > 1,  # A shell asks for completions with no command named.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP_FLAGS},
    )
    app.callback()(_options)
    for name in names:
        module = import_module(f"{__name__}.{_MODULES.get(name, name)}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(cls=Command)(command(getattr(module, name)))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def main() -> None:
    # Imports make almost no garbage, and collecting at the exit only keeps the user waiting.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    # A name that the terminal's encoding lacks must not cost the user a finished result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing and declaring the other commands would cost each process of a stack up to 60 ms.
    named = [name for name in sys.argv[1:2] if name in _COMMANDS]
    make_app(named or _COMMANDS)(prog_name="scrimmage")
