"""`scrimmage runs`"""

from typing import Annotated, Any

import typer

from scrimmage.cli.commands import command, resource
from scrimmage.cli.jobs import cancel_jobs, local_time, show_jobs
from scrimmage.cli.options import RowsFile, Where, option
from scrimmage.cli.output import print_json, print_table, say

app = resource("List, show, cancel and delete runs. `jobs` does so for every kind.")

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
    show_jobs([run], where, out)


@app.command()
@command
def cancel(run: RunId, where: Where) -> None:
    """Stop a run, keeping its episodes so far."""
    cancel_jobs([run], where)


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


def _row(run: Any) -> list[str]:
    started = local_time(run.created)
    names = ", ".join(player.policy for player in run.players)
    return [run.id, started, run.status, run.env, names, f"{run.episodes_done:,}/{run.episodes:,}"]
