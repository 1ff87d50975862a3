"""Write the store of the current format: `python -m tests.stores.write`.

Run it once, when `wire.FORMAT` goes up, and commit the new folder. Older ones never change.
A folder holds a data folder's `store/` and `archive/`, and in `expected.json` and `replays.json`
what its writer said of them.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import redis

import scrimmage
from scrimmage.launcher.folder import SOCKETS_LINK
from scrimmage.shared.contracts import wire
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.store import keys
from tests.agents.scripted_server import KEY, ScriptedServer, first_legal
from tests.cluster import until
from tests.conftest import fetch

STORES = Path(__file__).parent
CARTPOLE, LADDER = "examples/cartpole_ppo.zip", Path("examples/ladder")
SLOW_RUN = {"env": "tictactoe", "policies": ["mcts:2000", "random"], "episodes": 400, "seed": 5}
FAR_FUTURE_MILLISECONDS = 4_102_444_800_000


def read(client, path):
    """A route's reply: a document, or a list of rows."""
    reply = fetch(client.url + path)
    assert reply.status == 200, reply.text
    return list(map(json.loads, reply.text.splitlines())) if "/episodes" in path else reply.json


def step(client, session_path, action):
    reply = fetch(f"{client.url}{session_path}/step", "POST", {"action": action})
    assert reply.status == 200, reply.text
    return reply.json


def play_out(client, session_path):
    """The positions to the episode's end, for a client that takes its first legal action."""
    positions = [read(client, f"{session_path}/state")]
    while not (positions[-1]["terminated"] or positions[-1]["truncated"]):
        positions.append(step(client, session_path, positions[-1]["action_mask"].index(True)))
    return positions


def replays(client, paths):
    """The start of an episode of each job among `paths` that has replays, without its images."""
    found = {}
    for path in paths:
        if path.endswith("/episodes") and "populations" not in path:
            job = path.split("/")[3]
            found[job] = replay = json.loads(json.dumps(client.replay(job, 1, stop=12)))
            for frame in replay["frames"]:
                frame.pop("image", None)
    return found


def save(file, document):
    file.write_text(json.dumps(document, separators=(",", ":")) + "\n")


def write(folder):
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary)
        os.environ |= {"SCRIMMAGE_RECENT_BYTES": "0", "SCRIMMAGE_KEY_M": KEY}
        with (
            ScriptedServer() as server,
            scrimmage.connect(data=data, workers=1, models=[server.declared()]) as client,
            redis.Redis(unix_socket_path=str((data / SOCKETS_LINK).resolve() / "store")) as store,
        ):
            server.follow(first_legal)
            expected = _finished_work(client) | {"session": _session(client, store)}
            replayed = replays(client, expected["replies"])
            undisturbed = client.run(**SLOW_RUN)
            rows = client.episodes(undisturbed)
            client.delete(undisturbed)
            until(lambda: not store.exists(keys.ARCHIVE_PENDING, keys.ARCHIVE_RECENT))
            # A store that has lived long has a compacted file, and the commands since.
            compact(store)
            unfinished = client.run(**SLOW_RUN, wait=False)
            until(lambda: client.get(unfinished).episodes_done)
            expected["unfinished"] = {"id": unfinished.id, "rows": rows}
        commands = b"".join(file.read_bytes() for file in data.glob("store/*/*.incr.aof"))
        assert b"\r\nending\r\n" not in commands, "the run ended before the stack stopped"
        for name in ("store", "archive"):
            shutil.copytree(data / name, folder / name)
    save(folder / "expected.json", expected)
    save(folder / "replays.json", replayed)


def _finished_work(client):
    client.upload(CARTPOLE, name="balancer")
    client.upload(max(LADDER.iterdir(), key=step_in_name), name="champion")
    recorded = client.run("cartpole", "random", episodes=4, record=True)
    pool = ["random", "scripted"]
    sided = [
        {"policy": p, "side": side["name"]} for p in pool for side in client.env("tictactoe").sides
    ]
    jobs = [
        recorded,
        client.run("cartpole", "balancer", episodes=8, idempotency_key="kept"),
        client.run("CartPole-v1", "random", episodes=8),
        client.run("connect4", ["champion", pool], episodes=16, seed=1),
        client.rank("tictactoe", ["scripted", "mcts:10", "random"], max_games=48),
        client.duel("tictactoe", "scripted", "random", elo1=200, max_games=64),
        client.rank("connect4", ["champion", "random"], league="main", games=16),
        client.population("cartpole", [[0.5] * 10, [-1.0, 1.0] * 5], episodes=2, keep_seconds=1e10),
        client.run("tictactoe", ["llm:m", "random"], episodes=2, name="a language model"),
        client.rank("tictactoe", sided, league="sides", games=8),
    ]
    sweep = client.sweep("Pendulum-v1", "random", {"g": [9.0, 10.0]}, episodes=2, max_steps=5)
    scores = [
        {"algorithm": algorithm, "env": "CartPole-v1", "seed": seed, "score": seed * len(algorithm)}
        for algorithm in ("dqn", "trpo")
        for seed in range(3)
    ]
    posted = fetch(f"{client.url}/v1/comparisons", "POST", {"scores": scores})
    comparison = client.wait(posted.json["id"])
    paths = ["/v1/policies/balancer", "/v1/policies/champion", "/v1/leagues/main"]
    paths += ["/v1/leagues/sides", f"/v1/sweeps/{sweep.id}", f"/v1/comparisons/{comparison.id}"]
    for job in jobs:
        paths += [f"/v1/{job.kind}s/{job.id}", f"/v1/{job.kind}s/{job.id}/episodes"]
    arrays = client.trajectories(recorded)
    return {
        "replies": {path: read(client, path) for path in paths},
        "recorded": {"id": recorded.id, "arrays": wire.jsonable(dict(arrays))},
    }


def _session(client, store):
    """One with a graded episode and another in progress, and how a fork of it plays on."""
    body = {"env": "connect4", "opponent": "champion", "actions": "greedy", "seed": 3}
    session_id = fetch(f"{client.url}/v1/sessions", "POST", body).json["id"]
    path = f"/v1/sessions/{session_id}"
    fetch(f"{client.url}{path}/reset", "POST")
    play_out(client, path)
    fetch(f"{client.url}{path}/reset", "POST")
    step(client, path, 3)
    fork = "/v1/sessions/" + fetch(f"{client.url}{path}/fork", "POST").json["id"]
    positions = play_out(client, fork)
    fetch(client.url + fork, "DELETE")
    until(lambda: read(client, path)["episodes_done"])

    # The API keeps an idle session for a week at most.
    names = keys.session(session_id)
    store.hset(names.record, "deadline", FAR_FUTURE_MILLISECONDS)
    store.zadd(keys.SESSIONS, {session_id: FAR_FUTURE_MILLISECONDS})
    for name in names:
        store.pexpireat(name, FAR_FUTURE_MILLISECONDS)
    return {"document": read(client, path), "positions": positions}


def compact(store):
    store.bgrewriteaof()
    until(lambda: not store.info("persistence")["aof_rewrite_in_progress"])


if __name__ == "__main__":
    write(STORES / f"format-{wire.FORMAT}")
