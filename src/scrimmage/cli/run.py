"""`scrimmage run`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.files import EPISODE_SUFFIXES, Files, note_command
from scrimmage.cli.options import (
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
from scrimmage.cli.printers import print_result, progress_note
from scrimmage.cli.replay import VIDEO_METAVAR, write_video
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
    files: Files,
    where: Where,
    sweep: Annotated[
        list[str] | None,
        option("Play each value of an argument; several give a grid.", metavar="KEY=V1,V2"),
    ] = None,
    record: Annotated[Path | None, option("Write the trajectories to a .npz file.")] = None,
    render: Annotated[
        Path | None, option("Write a video of a typical episode.", metavar=VIDEO_METAVAR)
    ] = None,
) -> None:
    """Play episodes, and grade each policy with a 95% interval."""
    files.check()
    if sweep:
        if record or render:
            raise ScrimmageError("bad_option", "--record and --render take one run, not a sweep.")
        grid = sweep_values(sweep or [])
        fields: dict[str, Any] = {**options, **reuse}
        with where.connect() as client:
            with progress_bar(client, progress_note) as progress:
                swept = client.sweep(env, policies, grid, progress=progress, **fields)
            print_result(swept, where.json)
            note_command(swept)
            files.write(swept, client)
        if swept.status != "done":
            raise typer.Exit(FAILED)
        return
    check_output(record, ".npz")
    video = VideoTarget(render) if render else None
    options["record"] = bool(record)
    with where.connect() as client:
        with progress_bar(client) as progress:
            result = client.run(env, policies, progress=progress, **options)
        note_command(result)
        files.write(result, client, EPISODE_SUFFIXES)
        if record:
            client.save_trajectories(result, record)
        if not where.json:
            print_result(result)
        if video and result.episodes_done:
            write_video(client, result, "typical", video)
    if where.json:
        print_json(result)
    if result.status != "done":
        raise typer.Exit(FAILED)
