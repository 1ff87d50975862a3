"""`scrimmage replay`"""

import sys
import time
from collections import deque
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scrimmage.cli.options import Where, option
from scrimmage.cli.output import print_json, print_table, printable, say, warn
from scrimmage.client.videos import FAILURES, VideoTarget
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.videos import MAX_FRAMES, image_of

if TYPE_CHECKING:
    from rich.text import Text

    from scrimmage.client.blocking import Client
    from scrimmage.client.replays import Replay

VIDEO_METAVAR = "FILE.mp4|FILE.gif|FOLDER"
CAPTION_LINES = 6


def replay(
    run: Annotated[str, typer.Argument(help="The id of a run, ranking or duel.")],
    episode: Annotated[
        str, typer.Argument(help="Its number, or best, worst, typical or failures.")
    ],
    where: Where,
    render: Annotated[
        Path | None, option("Write a video instead.", "--render", "--out", metavar=VIDEO_METAVAR)
    ] = None,
    limit: Annotated[
        int | None, option(f"The most failures to show; by default, {FAILURES}.", min=1)
    ] = None,
    player: Annotated[str | None, option("Show the failures of this player.")] = None,
    fps: Annotated[float | None, option("Frames a second.", min=0.1)] = None,
    start: Annotated[int, option("The first step to show.", min=0)] = 0,
    stop: Annotated[int | None, option("The last step to show.", min=0)] = None,
) -> None:
    """Play an episode again, and check it against the stored one."""
    target = VideoTarget(render) if render else None
    if episode == "failures":
        with where.connect() as client:
            rows = _first_failures(client, run, limit or FAILURES, player)
            if render:
                steps: dict[str, Any] = {"start": start, "stop": stop}
                paths = client.save_videos(run, rows, render, fps=fps, progress=_wrote, **steps)
                rows = [row | {"video": str(path)} for row, path in zip(rows, paths, strict=True)]
        if where.json:
            print_json(rows)
        else:
            _print_failures(rows)
        return
    if limit or player:
        raise ScrimmageError("bad_option", "--limit and --player choose among `failures`.")
    with where.connect() as client:
        if target:
            shown = write_video(client, run, episode, target, fps, start=start, stop=stop)
        else:
            shown = client.replay(run, episode, start=start, stop=stop)
            _warn_of_differences(shown)
    if where.json:
        print_json(shown)
        return
    say(", ".join(f"{side.name}: {side.policy}" for side in shown.sides))
    if not render:
        if sys.stdout.isatty() and not shown.get("transcript"):
            _animate(shown, fps or shown.fps)
        else:
            _print_frames(shown)
    say(_summary(shown))


def write_video(
    client: "Client",
    run: Any,
    episode: str,
    target: VideoTarget,
    fps: float | None = None,
    **steps: Any,
) -> "Replay":
    shown = client.replay(run, episode, look="image", frames=MAX_FRAMES, **steps)
    path = target.file(shown.episode, shown.task)
    shown.save(path, fps)
    _wrote(shown, path)
    return shown


def _wrote(shown: "Replay", path: Path) -> None:
    _warn_of_differences(shown)
    warn(f"Wrote episode {shown.episode} to {path}.")


def _warn_of_differences(shown: "Replay") -> None:
    if shown.warning:
        warn(f"Warning: {shown.warning}")


def _first_failures(client: "Client", run: str, limit: int, player: str | None) -> list[Any]:
    rows = client.episodes(run, limit=limit + 1, player=player, failures=True)
    if len(rows) > limit:
        warn("More episodes failed than are shown. Raise --limit to see them.")
    return rows[:limit]


def _print_failures(rows: list[Any]) -> None:
    if not rows:
        say("No episode failed.")
        return
    columns = ["episode", "task", "names", "seed", "length", "reason", "video"]
    columns = [column for column in columns if rows[0].get(column) is not None]
    cells = [
        [", ".join(row[name]) if name == "names" else row[name] for name in columns] for row in rows
    ]
    headings = ["Players" if name == "names" else name.title() for name in columns]
    print_table(headings, cells, name_columns=len(columns))


def _summary(shown: "Replay") -> str:
    row = shown.row
    returns = ", ".join(f"{side.name} {row.returns[side.player]:g}" for side in shown.sides)
    thinned = f" One step in {shown.every} is shown." if shown.every > 1 else ""
    verdict = "matches" if shown.matches else "differs from"
    return (
        f"Episode {shown.episode} of {shown.env}, seed {row.seed}: {row.reason} after "
        f"{row.length:,} steps. Returns: {returns}.{thinned} The replay {verdict} the stored row."
    )


def _caption(shown: "Replay", frame: Any) -> str:
    from scrimmage.client.replays import action_name

    lines = [f"Step {frame.step} of {shown.row.length}"]
    for index, side in enumerate(shown.sides):
        moves = "; ".join(action_name(move) for move in frame.actions if move.side == index)
        earned = f"reward {frame.rewards[index]:g}, return {frame.returns[index]:g}"
        lines.append(f"  {side.name}: {moves or '-'} ({earned})")
    if frame.events:
        lines.append("  events: " + ", ".join(str(event.get("type")) for event in frame.events))
    return "\n".join(lines)


def _print_frames(shown: "Replay") -> None:
    unsaid = deque(shown.get("transcript", ()))
    for frame in shown.frames:
        while unsaid and unsaid[0].step <= frame.step:
            say(_exchange(shown, unsaid.popleft()))
        say("\n".join(["", _caption(shown, frame), *filter(None, [frame.get("text")])]))
    say("")


def _exchange(shown: "Replay", entry: Any) -> str:
    """One request to a language model. A second one repeats the first, so only its end is shown."""
    is_second = any(message.role == "assistant" for message in entry.prompt)
    messages = entry.prompt[-1:] if is_second else entry.prompt
    parts = [("System" if m.role == "system" else "Prompt", m.content) for m in messages]
    parts += [("Reasoning", entry.reasoning)] if entry.reasoning else []
    parts += [("Reply, cut off" if entry.cut_off else "Reply", entry.reply)]
    side = shown.sides[entry.side].name
    return "".join(f"\n{label} ({side}):\n{indent(text, '  | ', bool)}" for label, text in parts)


def _animate(shown: "Replay", fps: float) -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        width, height = live.console.size
        for frame in shown.frames:
            due = time.monotonic() + 1 / fps
            if "text" in frame:
                scene = Text.from_ansi(frame.text)  # Libraries colour their text.
                scene.plain = printable(scene.plain)
            else:
                scene = blocks(frame, width, max(height - CAPTION_LINES, 4))
            live.update(Group(scene, Text(printable(_caption(shown, frame)))), refresh=True)
            time.sleep(max(due - time.monotonic(), 0))


def blocks(frame: Any, columns: int, lines: int) -> "Text":
    """An image in coloured half blocks, two pixels to a character."""
    from itertools import groupby

    import numpy as np
    from rich.text import Text

    image = image_of(frame)
    text = Text()
    image.thumbnail((columns, 2 * lines))
    pixels = np.asarray(image).tolist()
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
        for colours, alike in groupby(zip(upper, lower, strict=True)):
            style = " on ".join(f"#{bytes(colour).hex()}" for colour in colours)
            text.append("\N{UPPER HALF BLOCK}" * len(list(alike)), style)
        text.append("\n")
    return text
