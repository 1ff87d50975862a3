"""`scrimmage duel`"""

from pathlib import Path
from typing import Annotated

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import EnvArgument, Where, check_output, option
from scrimmage.cli.output import (
    progress_bar,
)
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.run import POLICY_HELP
from scrimmage.client.downloads import REPORT_SUFFIXES
from scrimmage.shared.contracts.options import DuelKeywords

EXIT_STATUS = {"accepted": 0, "rejected": 3, "inconclusive": 4}


def duel(
    env: EnvArgument,
    new: Annotated[str, typer.Argument(help=f"The candidate. {POLICY_HELP}")],
    old: Annotated[str, typer.Argument(help="What it has to beat, or to match.")],
    options: DuelKeywords,
    where: Where,
    out: Annotated[Path | None, option("Write the result: .md, .tex or .json.")] = None,
) -> None:
    """Test whether NEW is stronger than OLD. Exits 0 if accepted, 3 rejected, 4 inconclusive."""
    check_output(out, *REPORT_SUFFIXES)
    with where.connect() as client, progress_bar(client, progress_note) as progress:
        result = client.duel(env, new, old, progress=progress, **options)
    print_result(result, where.json)
    if out:
        result.save(out)
    raise typer.Exit(EXIT_STATUS[str(result.verdict)] if result.status == "done" else FAILED)
