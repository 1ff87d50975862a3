"""`scrimmage jobs`"""

from datetime import datetime
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import command, resource
from scrimmage.cli.files import EPISODE_SUFFIXES, Files
from scrimmage.cli.options import Where, option
from scrimmage.cli.output import print_json, print_table, say
from scrimmage.cli.printers import print_result
from scrimmage.shared.contracts.errors import ScrimmageError

app = resource("List, show, cancel and delete jobs of every kind.")

JobIds = Annotated[list[str], typer.Argument(help="Jobs' ids.", metavar="ID...")]


@app.command("list")
@command
def list_(
    where: Where,
    kind: Annotated[str | None, option("Such as run, ranking or duel.")] = None,
    env: Annotated[str | None, option("A part of the environment's id.")] = None,
    name: Annotated[str | None, option("Words of the name, or of the rest of the row.")] = None,
    status: Annotated[str | None, option("queued, running, done, failed or cancelled.")] = None,
    policy: Annotated[str | None, option("Only those that this stored policy played in.")] = None,
    limit: Annotated[int, option("How many.", min=1)] = 20,
) -> None:
    """List the newest jobs."""
    with where.connect() as client:
        jobs = client.jobs(kind=kind, env=env, name=name, status=status, policy=policy, limit=limit)
    if where.json:
        print_json({"jobs": jobs})
    elif jobs:
        print_jobs(jobs)
    elif kind or env or name or status or policy:
        say("No job matches.")
    else:
        say("No jobs yet. Try: scrimmage run connect4 mcts:100 random")


@app.command()
@command
def show(jobs: JobIds, files: Files, where: Where) -> None:
    """Show jobs' results so far."""
    files.check()
    if files.paths and len(jobs) > 1:
        raise ScrimmageError("bad_option", "--out takes one job.")
    with where.connect() as client:
        found = _found(client, jobs)
        wants_episodes = any(path.suffix.lower() in EPISODE_SUFFIXES for path in files.paths)
        if wants_episodes and not found[0].episodes_done:
            message = f"This {found[0].kind} has no episodes to write. It is {found[0].status}."
            raise ScrimmageError("no_episodes", message)
        files.write(found[0], client, EPISODE_SUFFIXES)
        _print(found, where)


@app.command()
@command
def cancel(jobs: JobIds, where: Where) -> None:
    """Stop jobs, keeping their episodes so far."""
    with where.connect() as client:
        _print([client.cancel(job) for job in _found(client, jobs)], where)


@app.command()
@command
def delete(jobs: JobIds, where: Where) -> None:
    """Delete jobs and their episodes."""
    with where.connect() as client:
        for job in jobs:  # One wrong id changes nothing, but lost files are no obstacle.
            try:
                client.get(job)
            except ScrimmageError as error:
                if error.code == "unknown_run":
                    raise
        for job in dict.fromkeys(jobs):
            client.delete(job)
            if not where.json:
                say(f"Deleted {job}.")
    if where.json:
        print_json({"deleted": jobs})


def print_jobs(jobs: list[Any]) -> None:
    headings = ["id", "started", "kind", "status", "name", "env", "policies", "episodes"]
    print_table(headings, map(_row, jobs), 7)


def _found(client: Any, jobs: list[str]) -> list[Any]:
    """The jobs with these ids. All are looked up first, so that one wrong id changes nothing."""
    return [client.get(job) for job in dict.fromkeys(jobs)]


def _print(jobs: list[Any], where: Where) -> None:
    if where.json:
        print_json(jobs[0] if len(jobs) == 1 else {"jobs": jobs})
        return
    for index, job in enumerate(jobs):
        if index:
            say("")
        print_result(job)


def _row(job: Any) -> list[str]:
    shown = job.policies if job.entrants == len(job.policies) else job.policies[:1]
    more = job.entrants - len(shown)
    names = ", ".join(shown) + (f" and {more:,} more" if more else "")
    episodes = f"{job.episodes_done:,}" + (f"/{job.episodes:,}" if job.episodes else "")
    started = datetime.fromisoformat(job.created).astimezone().strftime("%Y-%m-%d %H:%M")
    return [job.id, started, job.kind, job.status, job.name, job.env, names, episodes]
