"""The fields of real responses, since the release's OpenAPI document has no schemas for them."""

import json
import secrets
from pathlib import Path

from tests.cluster import until
from tests.conftest import fetch

PPO = Path(__file__).parents[2] / "examples/cartpole_ppo.zip"
PAIR = {"env": "tictactoe", "policies": ["scripted", "random"]}
ALONE = {"env": "cartpole", "policies": ["scripted", "random"], "max_steps": 20}
JOBS = {
    "run": ("runs", PAIR | {"episodes": 8}),
    "run with one side": ("runs", ALONE | {"policies": ["random"], "episodes": 8}),
    "ranking": ("rankings", PAIR | {"max_games": 16}),
    "ranking with one side": ("rankings", ALONE | {"max_games": 16}),
    "duel": ("duels", PAIR | {"max_games": 16}),
    "duel with one side": ("duels", ALONE | {"max_games": 16}),
    "population": ("populations", {"env": "cartpole", "weights": [[0.5] * 10], "episodes": 2}),
}
# What these hold depends on the worker's roles and on what it has done so far.
UNPINNED = ("workers[].details.", "workers[].totals.", "workers[].rates.")


def fields(value, prefix=""):
    """The path of each field, such as `players[].wins`."""
    if isinstance(value, list):
        return {path for item in value for path in fields(item, prefix.rstrip(".") + "[].")}
    if not isinstance(value, dict) or prefix in UNPINNED:
        return set()
    nested = (fields(item, f"{prefix}{name}.") for name, item in value.items())
    return {prefix + name for name in value}.union(*nested)


def describe(client):
    def call(method, path, body=None):
        reply = fetch(f"{client.url}/v1/{path}", method, body)
        assert reply.status < 300, reply.text
        return json.loads(reply.text.splitlines()[0]) if path.endswith("episodes") else reply.json

    def listed(path, key, value):
        return next(entry for entry in call("GET", path)[path] if entry[key] == value)

    seen = {}
    for name, (route, body) in JOBS.items():
        job = client.wait(call("POST", route, body)["id"]).id
        seen[name] = call("GET", f"{route}/{job}")
        seen[f"{name}, listed"] = listed(route, "id", job)
        seen[f"{name}, row"] = call("GET", f"{route}/{job}/episodes")
    seen["replay"] = call("GET", f"runs/{seen['run']['id']}/episodes/0/replay")

    league = secrets.token_hex()
    seen["league, empty"] = call("POST", "leagues", {"name": league, "env": "tictactoe"})
    members = {"policies": PAIR["policies"], "games": 8}
    client.wait(call("POST", f"leagues/{league}/members", members)["id"])
    seen["league"] = call("GET", f"leagues/{league}")
    seen["league, listed"] = listed("leagues", "name", league)
    client.delete_league(league)

    seen["policy, posted"] = policy = call("POST", "policies", PPO.read_bytes())
    seen["policy"] = call("GET", f"policies/{policy['id']}")
    seen["policy, listed"] = listed("policies", "id", policy["id"])

    many = {"num_envs": 2, "autoreset": "same_step"}
    for name, options in {"session": {}, "vector session": many}.items():
        seen[f"{name}, new"] = new = call("POST", "sessions", {"env": "tictactoe", **options})
        path = f"sessions/{new['id']}"
        positions = [call("POST", f"{path}/reset", {"seed": 1, "render": ["text"]})]
        while positions[-1]["terminated"] in (False, [False, False]):
            mask = positions[-1]["action_mask"]
            action = [row.index(True) for row in mask] if options else mask.index(True)
            positions.append(call("POST", f"{path}/step", {"action": action}))
        seen[f"{name}, positions"] = positions
        until(lambda path=path: call("GET", path)["episodes_done"])
        seen[name] = call("GET", path)
        seen[f"{name}, row"] = call("GET", f"{path}/episodes")
        seen[f"{name}, closed"] = call("DELETE", path)

    seen["status"] = call("GET", "status")
    seen["env"] = call("GET", "envs/tictactoe")
    seen["env, listed"] = listed("envs", "id", "tictactoe")
    seen["error"] = fetch(f"{client.url}/v1/runs/none").json
    return {name: sorted(fields(response)) for name, response in seen.items()}


def breaks(then, now):
    for name, paths in then.items():
        yield from (f"{name}: {path} is gone" for path in paths if path not in now[name])
