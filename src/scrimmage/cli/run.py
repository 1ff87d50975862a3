"""`scrimmage run`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import (
    ROW_SUFFIXES,
    EnvArgument,
    JobOptions,
    RowsFile,
    Where,
    check_output,
    option,
)
from scrimmage.cli.output import (
    figure,
    print_ending,
    print_heading,
    print_json,
    print_table,
    print_warnings,
    progress_bar,
    say,
)
from scrimmage.cli.reading import Reading
from scrimmage.cli.replay import write_gif

POLICY_HELP = (
    "A checkpoint, a stored name or id, random, scripted, mcts:N, bot:NAME or league:NAME."
)


def run(
    env: EnvArgument,
    policies: Annotated[list[str], typer.Argument(help=f"One for each side. {POLICY_HELP}")],
    job: JobOptions,
    reading: Reading,
    where: Where,
    episodes: Annotated[int, option("How many to play.", "--episodes", "-n", min=1)] = 100,
    bounds: Annotated[
        tuple[float, float] | None, option("Of the return, to normalise it.", metavar="LOW HIGH")
    ] = None,
    out: RowsFile = None,
    record: Annotated[Path | None, option("Write the trajectories to a .npz file.")] = None,
    render: Annotated[
        Path | None, option("Write a typical episode as a GIF.", metavar="FILE.gif")
    ] = None,
) -> None:
    """Play episodes, and grade each policy with a 95% interval."""
    check_output(out, *ROW_SUFFIXES)
    check_output(record, ".npz")
    check_output(render, ".gif")
    options = job.fields() | reading.fields()
    options.update(bounds=bounds, record=bool(record))
    with where.connect() as client:
        with progress_bar() as progress:
            result = client.run(env, policies, episodes=episodes, progress=progress, **options)
        if out:
            client.save_episodes(result, out)
        if record:
            client.save_trajectories(result, record)
        if not where.json:
            print_run(result)
        if render and result.episodes_done:
            write_gif(client, result, "typical", render)
    if where.json:
        print_json(result)
    if result.status != "done":
        raise typer.Exit(FAILED)


def print_run(run: Any) -> None:
    print_heading(run, f"{run.episodes_done:,} episodes, seed {run.seed}")
    if run.episodes_done:
        cells = [_cells(player) for player in run.players]
        shown = [name for name in cells[0] if any(row[name] is not None for row in cells)]
        print_table(shown, ([row[name] for name in shown] for row in cells))
        speed = f"{run.steps / run.seconds:,.0f} a second" if run.seconds else "at once"
        say(f"\n{run.distinct_episodes:,} distinct episodes, {run.truncated_episodes:,} truncated.")
        say(f"{run.steps:,} steps in {run.seconds:.2f} s ({speed}).")
    print_warnings(run)
    print_ending(run)


def _cells(player: Any) -> dict[str, str | None]:
    interval = player.mean_return_ci95

    def shown(name: str, style: str) -> str | None:
        return None if player.get(name) is None else format(player[name], style)

    return {
        "policy": player.policy,
        "mean": figure(player.mean_return, interval),
        "95% interval": " to ".join(f"{figure(end, interval)}" for end in interval or ()) or "none",
        "IQM": figure(player.iqm_return, interval),
        "normalised": shown("normalized_return", ".3f"),
        "skill": shown("skill", ".3f"),
        **{name: shown(name, ",") for name in ("wins", "draws", "losses")},
    }
