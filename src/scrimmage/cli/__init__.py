"""The command line. Every worker starts through it, so commands import what they need late."""

import atexit
import gc
import io
import sys

import typer

from scrimmage import __version__
from scrimmage.cli import (
    compare,
    duel,
    envs,
    exploit,
    jobs,
    leagues,
    policies,
    rank,
    replay,
    run,
    services,
    smoke,
    status,
    train,
)
from scrimmage.cli.commands import command

GC_THRESHOLD = 20_000

app = typer.Typer(
    help="Play, grade and rate reinforcement-learning episodes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(command(run.run))
app.command()(command(rank.rank))
app.command()(command(duel.duel))
app.command()(command(compare.compare))
app.command()(command(exploit.exploit))
app.command()(command(smoke.smoke))
app.command()(command(replay.replay))
app.command()(command(train.train))
app.add_typer(envs.app, name="envs")
app.add_typer(policies.app, name="policies")
app.add_typer(leagues.app, name="leagues")
app.add_typer(jobs.app, name="jobs")
app.command()(command(status.status))
app.command()(command(services.up))
app.command()(command(services.serve))


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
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
    app(prog_name="scrimmage")
