"""Prints results in a terminal."""

from typing import Any

from scrimmage.cli.output import (
    figure,
    metric_cells,
    print_ending,
    print_floor,
    print_heading,
    print_json,
    print_reuse,
    print_table,
    print_tokens,
    print_warnings,
    say,
    skipped_lines,
    with_flags,
)
from scrimmage.cli.standings import interval_text, print_arrivals, print_ranking

__all__ = ["print_arrivals", "print_result", "progress_note"]
INFERENCE_WORDS = {
    "local": " Networks ran beside the environment.",
    "bus": " Networks ran on the bus.",
    "mixed": " Networks ran both beside the environment and on the bus.",
}


_EXACT = "Nothing here uses chance, so these two games settle it."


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


def print_duel(result: Any) -> None:
    if result.players:
        new, old = (player.policy for player in result.players)
        print_heading(result, f"{new} against {old}, {result.games:,} games")
        if result.get("side"):
            others = " and ".join(opponent.policy for opponent in result.opponents)
            say(f"Both play {result.side}, against {others}.")
        if result.games:
            say(_lead(result))
            say(_EXACT if result.get("deterministic") and result.games == 2 else _evidence(result))
        for player in result.players:
            if cells := metric_cells(player):
                say(f"{player.policy}: {', '.join(f'{k} {v}' for k, v in cells.items())}")
        print_floor([result, *result.players])
        print_tokens(result.players)
        print_warnings(result)
        if result.verdict:
            say(f"Verdict: {result.verdict}. {with_flags(result.get('conclusion', ''))}".rstrip())
    print_ending(result)


def _lead(result: Any) -> str:
    if "elo" in result:
        record = f"Won {result.wins:,}, drew {result.draws:,}, lost {result.losses:,}"
        return f"{record}: {result.elo:+.0f} Elo (95% interval: {interval_text(result.elo_ci95)})"
    if "lead" in result:
        lead = figure(result.lead, result.lead_ci95)
        ends = interval_text(result.lead_ci95, in_elo=False)
        return f"In {result.by}, a lead of {lead} (95% interval: {ends})"
    interval = result.return_difference_ci95
    new, old, lead = (figure(x, interval) for x in (*result.mean_returns, result.return_difference))
    ends = interval_text(interval, in_elo=False)
    return f"Mean return {new} against {old}: a lead of {lead} (95% interval: {ends})"


def _evidence(result: Any) -> str:
    if "llr" not in result:
        return ""
    lower, upper = result.llr_bounds
    return f"Log-likelihood ratio {result.llr:.2f} (rejects at {lower:.2f}, accepts at {upper:.2f})"


def print_tables(result: Any) -> None:
    from scrimmage.shared.comparisons.tables import tables

    for title, headings, rows, text_columns in tables(result) if result.status == "done" else ():
        say(f"{title}\n")
        print_table(headings, rows, text_columns)
        say("")
    for line in (*result.get("conclusions", ()), *skipped_lines(result)):
        say(line)
    for point in result.get("points", ()):
        print_tokens(point.players, "".join(f"{k}={v}, " for k, v in point.settings.items()))
    print_warnings(result)
    if "id" in result:
        print_reuse(result)
        print_ending(result, f", {result.episodes_done:,} episodes in {result.seconds:.2f} s")


def runs_done(job: Any) -> str:
    return f"{job.runs_done:,} of {job.runs:,} runs" if "runs" in job else ""


def _leader(ranking: Any) -> str:
    return f"leading: {ranking.players[0].policy}" if ranking.get("games") else ""


def print_exploit(result: Any) -> None:
    from scrimmage.client.rating_plots import common_folder

    folder = common_folder([player.policy for player in result.players])
    print_heading(result, "exact best responses")
    gains = [f"gain as {side}" for side in result.sides]
    rows = (
        [
            player.policy.removeprefix(folder),
            None if player.step is None else f"{player.step:,}",
            *(f"{x:.4f}" for x in (player.nash_conv, player.exploitability, *player.gains)),
        ]
        for player in result.players
    )
    print_table(["policy", "step", "NashConv", "exploitability", *gains], rows)
    say("\nA gain is the return that one side adds by leaving the policy for a best response.")
    say("NashConv is their sum and exploitability their mean. Both are 0 at an equilibrium.")
    if folder:
        say(f"The files are in {folder}")
    for line in skipped_lines(result):
        say(line)
    print_warnings(result)


def progress_note(job: Any) -> str:
    return (
        runs_done(job) or _evidence(job) or (_leader(job) if job.get("kind") == "ranking" else "")
    )


def print_result(result: Any, as_json: bool = False) -> None:
    printers = {
        "run": print_run,
        "ranking": print_ranking,
        "league": print_ranking,
        "duel": print_duel,
        "comparison": print_tables,
        "sweep": print_tables,
        "exploit": print_exploit,
    }
    (print_json if as_json else printers.get(result.get("kind", "exploit"), print_json))(result)
