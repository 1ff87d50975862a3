"""`scrimmage runs`"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import command, resource
from scrimmage.cli.duel import print_duel
from scrimmage.cli.options import RowsFile, Where, check_output, option
from scrimmage.cli.output import print_json, print_table, say
from scrimmage.cli.run import print_run
from scrimmage.cli.standings import print_ranking

app = resource("List, show, cancel and delete runs.")

PRINTERS: dict[str, Callable[[Any], None]] = {
    "run": print_run,
    "ranking": print_ranking,
    "duel": print_duel,
}
RunId = Annotated[str, typer.Argument(help="A run's id.")]


@app.command("list")
@command
def list_(where: Where, limit: Annotated[int, option("How many.", min=1)] = 20) -> None:
    """List the newest runs."""
    with where.connect() as client:
        runs = client.runs(limit)
    if where.json:
        print_json({"runs": runs})
    elif not runs:
        say("No runs yet. Try: scrimmage run connect4 mcts:100 random")
    else:
        print_table(["id", "started", "status", "env", "policies", "episodes"], map(_row, runs), 5)


@app.command()
@command
def show(run: RunId, where: Where, out: RowsFile = None) -> None:
    """Show a run's results so far."""
    check_output(out, ".jsonl", ".csv")
    with where.connect() as client:
        if out:
            client.save_episodes(run, out)
        _print(client.get(run), where)


@app.command()
@command
def cancel(run: RunId, where: Where) -> None:
    """Stop a run, keeping its episodes so far."""
    with where.connect() as client:
        _print(client.cancel(run), where)


@app.command()
@command
def delete(run: RunId, where: Where) -> None:
    """Delete a run and its episodes."""
    with where.connect() as client:
        client.delete(run)
    if where.json:
        print_json({"deleted": run})
    else:
        say(f"Deleted {run}.")


def _print(job: Any, where: Where) -> None:
    (print_json if where.json else PRINTERS.get(job.kind, print_json))(job)


def _row(run: Any) -> list[str]:
    started = datetime.fromisoformat(run.created).astimezone().strftime("%Y-%m-%d %H:%M")
    names = ", ".join(player.policy for player in run.players)
    return [run.id, started, run.status, run.env, names, f"{run.episodes_done:,}/{run.episodes:,}"]
