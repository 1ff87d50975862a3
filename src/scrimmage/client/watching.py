"""Watching folders in an environment with one side, which has no league to add to."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from scrimmage.client import candidates
from scrimmage.client.rankings import Ranking
from scrimmage.client.uploads import Uploads
from scrimmage.shared.contracts.errors import ScrimmageError

DEFAULT_EPISODES = 100


async def rankings(
    rank: Callable[..., Awaitable[Ranking]],
    delete: Callable[[Ranking], Awaitable[None]],
    uploads: Uploads,
    env: str,
    arrivals: AsyncIterator[list[Any]],
    options: dict[str, Any],
) -> AsyncGenerator[Ranking, None]:
    """At each arrival, rank all checkpoints so far, and delete the ranking before.

    `rank` and `delete` are the client's. The episodes of earlier checkpoints are reused.
    """
    options = options | {"best": bool(options.get("best"))}
    if not any(options.get(goal) for goal in ("best", "episodes", "precision", "max_games")):
        options = options | {"episodes": DEFAULT_EPISODES}
    entrants: dict[str, Any] = {}
    previous = None
    async for ready in arrivals:
        try:
            fields = await candidates.request(uploads, env, ready, options)
            for entrant in fields.pop("policies"):
                entrants[entrant if isinstance(entrant, str) else entrant["name"]] = entrant
            ranking = await rank(policies=list(entrants.values()), **fields)
        except ScrimmageError as error:
            if error.code != "nothing_to_rank":
                raise
            yield empty(env, error.message)
            continue
        if ranking.status != "done":
            yield empty(env, "A ranking was cancelled. The next checkpoint starts another.")
            continue
        if previous:  # The new ranking holds all of its episodes.
            with suppress(ScrimmageError):
                await delete(previous)
        previous = ranking
        options = options | {"fresh": None}
        yield ranking


def empty(env: str, *warnings: str) -> Ranking:
    return Ranking.of({"env": env, "players": [], "warnings": list(warnings)})
