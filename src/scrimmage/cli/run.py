"""`scrimmage run`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.compare import TABLE_SUFFIXES, finish, runs_done
from scrimmage.cli.options import (
    ROW_SUFFIXES,
    EnvArgument,
    Episodes,
    Fresh,
    JobOptions,
    Where,
    check_output,
    option,
    sweep_values,
)
from scrimmage.cli.output import (
    figure,
    metric_cells,
    print_ending,
    print_floor,
    print_heading,
    print_json,
    print_table,
    print_tokens,
    print_warnings,
    progress_bar,
    say,
)
from scrimmage.cli.plots import check_plot, save_plot
from scrimmage.cli.reading import Reading
from scrimmage.cli.replay import write_gif
from scrimmage.shared.contracts.errors import ScrimmageError

INFERENCE_WORDS = {
    "local": " Networks ran beside the environment.",
    "bus": " Networks ran on the bus.",
    "mixed": " Networks ran both beside the environment and on the bus.",
}
POLICY_HELP = (
    "A checkpoint, a stored name or id, random, scripted, mcts:N, bot:NAME(K=V), llm:NAME(K=V) or "
    "league:NAME."
)


def run(
    env: EnvArgument,
    policies: Annotated[list[str], typer.Argument(help=f"One for each side. {POLICY_HELP}")],
    job: JobOptions,
    reading: Reading,
    where: Where,
    episodes: Episodes = 100,
    precision: Annotated[
        float | None,
        option("Play until half the interval is this. -n is then the limit, 100,000 by default."),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        option("Play each value of an argument; several give a grid.", metavar="KEY=V1,V2"),
    ] = None,
    fresh: Fresh = False,
    out: Annotated[
        Path | None, option("Write the episodes: .jsonl, .csv or .parquet. Or a sweep's table.")
    ] = None,
    plot: Annotated[Path | None, option("Plot the result: .png, .svg or .pdf.")] = None,
    record: Annotated[Path | None, option("Write the trajectories to a .npz file.")] = None,
    render: Annotated[
        Path | None, option("Write a typical episode as a GIF.", metavar="FILE.gif")
    ] = None,
) -> None:
    """Play episodes, and grade each policy with a 95% interval."""
    check_plot(plot)
    if sweep or job.task == "all":
        if record or render:
            raise ScrimmageError("bad_option", "--record and --render take one run, not a sweep.")
        check_output(out, *TABLE_SUFFIXES)
        fields = job.fields() | reading.fields()
        fields.update(fresh=fresh, episodes=episodes, precision=precision)
        fields.update(sweep=sweep_values(sweep or []))
        with where.connect() as client, progress_bar(client, runs_done) as progress:
            swept = client.sweep(env, policies, progress=progress, **fields)
        finish(swept, where, [path for path in (out, plot) if path])
        return
    check_output(out, *ROW_SUFFIXES)
    check_output(record, ".npz")
    check_output(render, ".gif")
    options = job.fields() | reading.fields()
    options.update(record=bool(record), precision=precision)
    with where.connect() as client:
        with progress_bar(client) as progress:
            result = client.run(env, policies, episodes=episodes, progress=progress, **options)
        if out:
            client.save_episodes(result, out)
        if record:
            client.save_trajectories(result, record)
        if not where.json:
            print_run(result)
        if plot and result.episodes_done:
            save_plot(result, plot)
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
        shown = [
            name
            for name in {n: None for row in cells for n in row}
            if any(row.get(name) is not None for row in cells)
        ]
        print_table(shown, ([row.get(name) for name in shown] for row in cells))
        speed = f"{run.steps / run.seconds:,.0f} a second" if run.seconds else "at once"
        say(f"\n{run.distinct_episodes:,} distinct episodes, {run.truncated_episodes:,} truncated.")
        print_floor(run.players)
        where = INFERENCE_WORDS.get(run.get("inference"), "")
        say(f"{run.steps:,} steps in {run.seconds:.2f} s ({speed}).{where}")
        print_tokens(run.players)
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
        **metric_cells(player),
    }
