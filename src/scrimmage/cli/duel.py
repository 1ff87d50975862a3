"""`scrimmage duel`"""

from typing import Annotated

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.files import EPISODE_SUFFIXES, Files, note_command
from scrimmage.cli.options import EnvArgument, Where
from scrimmage.cli.output import (
    progress_bar,
)
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.run import POLICY_HELP
from scrimmage.shared.contracts.options import DuelKeywords

EXIT_STATUS = {"accepted": 0, "rejected": 3, "inconclusive": 4}


def duel(
    env: EnvArgument,
    new: Annotated[str, typer.Argument(help=f"The candidate. {POLICY_HELP}")],
    old: Annotated[str, typer.Argument(help="What it has to beat, or to match.")],
    options: DuelKeywords,
    where: Where,
    files: Files,
) -> None:
    """Test whether NEW is stronger than OLD. Exits 0 if accepted, 3 rejected, 4 inconclusive."""
    files.check()
    with where.connect() as client:
        with progress_bar(client, progress_note) as progress:
            result = client.duel(env, new, old, progress=progress, **options)
        print_result(result, where.json)
        note_command(result)
        files.write(result, client, EPISODE_SUFFIXES)
    raise typer.Exit(EXIT_STATUS[str(result.verdict)] if result.status == "done" else FAILED)
