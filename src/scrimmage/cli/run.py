"""`scrimmage run`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.compare import TABLE_SUFFIXES, finish
from scrimmage.cli.options import (
    ROW_SUFFIXES,
    EnvArgument,
    Where,
    check_output,
    option,
    sweep_values,
)
from scrimmage.cli.output import (
    print_json,
    progress_bar,
)
from scrimmage.cli.plots import check_plot, save_plot
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.replay import VIDEO_METAVAR, write_video
from scrimmage.client.downloads import REPORT_SUFFIXES
from scrimmage.client.videos import VideoTarget
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import ReuseOptions, RunKeywords

POLICY_HELP = (
    "A checkpoint, a stored name or id, random, scripted, mcts:N, bot:NAME(K=V), llm:NAME(K=V) or "
    "league:NAME."
)


def run(
    env: EnvArgument,
    policies: Annotated[
        list[str],
        typer.Argument(help=f"One for each side or, with one side, any number. {POLICY_HELP}"),
    ],
    options: RunKeywords,
    reuse: ReuseOptions,
    where: Where,
    sweep: Annotated[
        list[str] | None,
        option("Play each value of an argument; several give a grid.", metavar="KEY=V1,V2"),
    ] = None,
    out: Annotated[
        Path | None,
        option(
            "Write the episodes (.jsonl, .csv, .parquet) or the result (.md, .tex, .json). "
            "A sweep writes its table."
        ),
    ] = None,
    plot: Annotated[Path | None, option("Plot the result: .png, .svg or .pdf.")] = None,
    record: Annotated[Path | None, option("Write the trajectories to a .npz file.")] = None,
    render: Annotated[
        Path | None, option("Write a video of a typical episode.", metavar=VIDEO_METAVAR)
    ] = None,
) -> None:
    """Play episodes, and grade each policy with a 95% interval."""
    check_plot(plot)
    if sweep:
        if record or render:
            raise ScrimmageError("bad_option", "--record and --render take one run, not a sweep.")
        check_output(out, *TABLE_SUFFIXES)
        grid = sweep_values(sweep or [])
        fields: dict[str, Any] = {**options, **reuse}
        with where.connect() as client, progress_bar(client, progress_note) as progress:
            swept = client.sweep(env, policies, grid, progress=progress, **fields)
        finish(swept, where, [path for path in (out, plot) if path])
        return
    check_output(out, *ROW_SUFFIXES, *REPORT_SUFFIXES)
    check_output(record, ".npz")
    video = VideoTarget(render) if render else None
    options["record"] = bool(record)
    with where.connect() as client:
        with progress_bar(client) as progress:
            result = client.run(env, policies, progress=progress, **options)
        if out and out.suffix.lower() in REPORT_SUFFIXES:
            result.save(out)
        elif out:
            client.save_episodes(result, out)
        if record:
            client.save_trajectories(result, record)
        if not where.json:
            print_result(result)
        if plot and result.episodes_done:
            save_plot(result, plot)
        if video and result.episodes_done:
            write_video(client, result, "typical", video)
    if where.json:
        print_json(result)
    if result.status != "done":
        raise typer.Exit(FAILED)
