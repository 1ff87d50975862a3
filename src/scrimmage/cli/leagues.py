"""`scrimmage leagues`"""

from typing import Annotated, Any

import typer

from scrimmage.cli.commands import command, resource
from scrimmage.cli.files import Files, note_command
from scrimmage.cli.options import Where
from scrimmage.cli.output import print_json, print_table, say
from scrimmage.cli.printers import print_result

app = resource("List, show and delete leagues, and remove members. `rank --league` adds to one.")

LeagueName = Annotated[str, typer.Argument(help="A league's name.")]


@app.command("list")
@command
def list_(where: Where) -> None:
    """List the leagues."""
    with where.connect() as client:
        leagues = client.leagues()
    if where.json:
        print_json({"leagues": leagues})
    elif not leagues:
        say("No leagues yet. Try: scrimmage rank connect4 random mcts:10 --league main")
    else:
        print_table(["name", "env", "best", "members", "games"], map(_row, leagues), 3)


@app.command()
@command
def show(name: LeagueName, files: Files, where: Where) -> None:
    """Show a league's ranking."""
    files.check(has_episodes=False)
    with where.connect() as client:
        league = client.league(name)
    print_result(league, where.json)
    note_command(league)
    files.write(league)


@app.command()
@command
def remove(
    name: LeagueName,
    policies: Annotated[list[str], typer.Argument(help="Members' names, or policies' ids.")],
    where: Where,
) -> None:
    """Take policies out of a league, with their games. The other members are rated anew."""
    with where.connect() as client:
        for policy in dict.fromkeys(policies):
            league = client.leave_league(name, policy)
            if not where.json:
                say(f"Removed {policy}.")
    if where.json:
        print_json(league)
        return
    if league.players:
        say("")
        print_result(league)
    if unrated := len(league.members) - len(league.players):
        say(f"\nMembers without games: {unrated:,}. `rank --league` rates those that it is given.")


@app.command()
@command
def delete(name: LeagueName, where: Where) -> None:
    """Delete a league and its ratings. Its policies stay."""
    with where.connect() as client:
        client.delete_league(name)
    if where.json:
        print_json({"deleted": name})
    else:
        say(f"Deleted {name}.")


def _row(league: Any) -> list[str]:
    best = league.best and league.best.policy
    return [league.name, league.env, best, f"{league.size:,}", f"{league.games:,}"]
