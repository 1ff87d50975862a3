"""The bodies of requests to play, with the users' policies turned into entrants."""

from collections.abc import Mapping
from typing import Any

from scrimmage.client.uploads import Entrants, as_list, split_options


async def job(
    entrants: Entrants, env: str, policies: Any, options: Mapping[str, Any]
) -> dict[str, Any]:
    fields, reading = split_options(options)
    players = await entrants.entrants(as_list(policies), reading)
    return {"env": env, "policies": players, **fields}


async def duel(
    entrants: Entrants, env: str, new: Any, old: Any, options: Mapping[str, Any]
) -> dict[str, Any]:
    others = dict(options)
    opponents = [one for one in as_list(others.pop("opponent", None)) if one is not None]
    body = await job(entrants, env, [new, old, *opponents], others)
    if opponents:
        body |= {"policies": body["policies"][:2], "opponent": body["policies"][2:]}
    return body
