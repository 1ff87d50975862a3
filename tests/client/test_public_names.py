"""One program that uses the public names and keywords of the Python client."""

import asyncio
import copy
import json
import pickle
import shutil
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from sb3_contrib import MaskablePPO

import scrimmage
from scrimmage import AsyncClient, Client, RunFailed, ScrimmageError, connect, connect_async
from scrimmage.checkpoints import write_mlp
from scrimmage.plugins import Space
from scrimmage.training.league import LeagueSnapshots
from tests.cluster import until

EXAMPLES = Path(__file__).parents[2] / "examples"
GAME, BOTS = "tictactoe", ["scripted", "random"]
PLAY = {"task": None, "env_args": {}, "wrap": None, "actions": "sample", "allow_unmasked": False}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    plugins, data = (
        [str(Path(__file__).with_name("public_plugin.py"))],
        tmp_path_factory.mktemp("data"),
    )
    with connect(url=None, token=None, data=data, plugins=plugins, device="cpu", workers=1) as own:
        yield own


def assert_is_json_dict(result):
    assert isinstance(result, dict)
    assert json.loads(json.dumps(result)) == dict(result) == {**result} == result
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result
    assert list(result) == list(result.keys()) and len(result) == len(result.values()) > 0
    for name, value in result.items():
        assert name in result and name in dir(result)
        assert result[name] == result.get(name) == getattr(result, name) == value
    assert result.get("absent", 1) == 1 and not hasattr(result, "absent")
    with pytest.raises(KeyError):
        result["absent"]
    noted = copy.copy(result)
    noted["note"] = "mine"
    assert noted == result | {"note": "mine"} and noted.note == "mine"


def assert_plots(result):
    axes = Figure().subplots()
    assert result.plot(axes=axes) is axes and axes.has_data()


def test_runs(client, tmp_path):
    assert isinstance(client, Client) and scrimmage.__version__
    seen, named = [], [{"policy": "scripted", "name": "mine"}, ["random", "scripted"]]
    options = {"seed": 1, "max_steps": 9, "fixed_sides": True, "openings": 1, "bounds": (-1, 1)}
    options |= PLAY | {"record": True, "keep_seconds": 600, "idempotency_key": "once"}
    run = client.run(env=GAME, policies=named, episodes=8, progress=seen.append, **options)
    assert (run.status, run.kind, run.error, run.episodes_done) == ("done", "run", None, 8)
    assert f"{run.status} {run.kind}" == "done run" and seen[-1].id == run.id
    assert run.players[0].policy == run["players"][0]["policy"] == "mine"
    again = client.run(GAME, named, episodes=8, wait=False, **options)
    assert client.wait(job=again, progress=seen.append).id == client.get(job=run.id).id == run.id
    assert client.get({"id": run.id}).players == run.players
    assert [listed.id for listed in client.jobs(limit=1)] == [run.id]
    assert run.to_pandas()["policy"][0] == "mine"
    assert_plots(run)

    rows = client.episodes(job=run, start=2, limit=3)
    assert isinstance(rows, list) and json.loads(json.dumps(rows)) == rows
    assert [row.episode for row in rows] == list(rows.to_pandas()["episode"]) == [2, 3, 4]
    for result in (run, run.players[0], rows[0]):
        assert_is_json_dict(result)
    client.save_episodes(job=run, path=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().startswith("episode,")
    first, *_, last = client.results(job=run, events=["episodes", "end"])
    assert tuple(first) == (first.id, "episodes", first.data) and first.data["episode"][0] == 0
    assert (last.kind, last.data["status"]) == ("end", "done")
    assert first not in client.results(run, last_event_id=first.id)
    client.save_trajectories(job=run, path=tmp_path / "run.npz")
    with np.load(tmp_path / "run.npz") as saved:
        assert (saved["actions"] == client.trajectories(job=run)["actions"]).all()

    replay = client.replay(job=run, episode="best", look="image", start=0, stop=2)
    assert_is_json_dict(replay)
    assert len(replay.images()) == len(replay.frames) > 0 and replay.fps > 0
    assert len(client.replay(run, 0, frames=2).frames) == 2
    replay.save(path=tmp_path / "best.gif", fps=4)
    assert (tmp_path / "best.gif").read_bytes() == replay.gif(fps=4)
    assert "<img" in replay._repr_html_()

    long = client.run(GAME, [run.players[0], "mcts:1000"], episodes=100_000, wait=False)
    assert client.cancel(job=long).id == long.id and client.wait(long).status == "cancelled"
    client.delete(job=long)
    with pytest.raises(ScrimmageError) as refused:
        client.get(long)
    assert (refused.value.status, refused.value.message) == (404, str(refused.value))
    assert refused.value.to_json()["code"] == refused.value.code


def test_ratings(client, tmp_path):
    seen = []
    job = {"wait": True, "progress": seen.append, "max_games": 16}
    ranking = client.rank(
        env=GAME, policies=BOTS, idempotency_key="rank", anchor="random", precision=50, **job
    )
    assert [player.policy for player in ranking.players] == BOTS and ranking.measure == "elo"
    assert list(ranking.to_pandas()["policy"]) == BOTS and "<table" in ranking._repr_html_()
    ranking.to_csv(path=tmp_path / "ranking.csv")
    assert (tmp_path / "ranking.csv").read_text().startswith("rank,policy,")
    test = {"elo0": 0, "elo1": 200, "alpha": 0.1, "beta": 0.1, "idempotency_key": "duel"}
    duel = client.duel(env=GAME, new="scripted", old="random", **test, **job)
    assert duel.elo > 0 and duel.to_pandas()["new"][0] == "scripted"
    assert client.duel(GAME, *BOTS, not_worse=100, max_games=8).status == "done"
    assert {progress.id for progress in seen} == {ranking.id, duel.id}
    for result in (ranking, duel, client.get(ranking), client.get(duel)):
        assert_is_json_dict(result)
        assert_plots(result)

    assert client.create_league(name="watched", env="connect4", openings=0).members == []
    shutil.copy(EXAMPLES / "ladder/snapshot_0_steps.zip", tmp_path)
    entry = {"league": "watched", "games": 4, "opponents": 1, "k": 16}
    with closing(client.watch(env="connect4", policies=[tmp_path, "random"], **entry)) as watch:
        assert [len(next(watch).players) for _ in range(2)] == [0, 2]
    league = client.league(name="watched")
    assert_is_json_dict(league)
    assert len(league.members) == len(league.to_pandas()) == 2
    assert "watched" in list(client.leagues().to_pandas()["name"])
    client.delete_league(name="watched")
    assert "watched" not in [listed.name for listed in client.leagues()]


def test_policies(client, tmp_path):
    stored = client.upload(source=EXAMPLES / "cartpole_ppo.zip", name="ppo", ignore_wrappers=False)
    assert client.policy(name="ppo").id == stored.id in [entry.id for entry in client.policies()]
    client.export(name="ppo", path=tmp_path / "ppo.safetensors")
    assert client.upload(str(tmp_path / "ppo.safetensors")).id == stored.id
    assert client.run("cartpole", stored, episodes=2).players[0].mean_return == 500
    assert client.run("cartpole", [client.policy("ppo")], episodes=1).players[0].policy == "ppo"

    mlp = write_mlp(
        layers=[(np.ones((2, 3)), np.zeros(2)), (np.ones((1, 2)), np.zeros(1))],
        activation="relu",
        output="auto",
        log_std=[0.0],
        squash="clip",
        action_space=Space.box(-2, 2, [1]),
        algorithm="Mine",
        step=5,
    )
    written = client.upload(mlp)
    assert (written.algorithm, written.step) == ("Mine", 5)
    module = torch.nn.Sequential(torch.nn.Linear(4, 2))
    assert client.upload(module, example=np.zeros(4, np.float32), state=None).parameters == 10
    torch.save(torch.nn.ModuleDict({"pi": module}).state_dict(), tmp_path / "weights.pt")
    reading = {"actor": "pi", "activation": "tanh", "head": "logits", "frame_stack": 1, "step": 3}
    assert client.upload(tmp_path / "weights.pt", allow_unnormalized=True, **reading).step == 3
    with pytest.raises(ScrimmageError, match=r"absent\.pkl"):
        client.upload(EXAMPLES / "cartpole_ppo.zip", vecnormalize=tmp_path / "absent.pkl")
    for result in (stored, client.status(), client.envs()[0]):
        assert_is_json_dict(result)


def test_plugins(client):
    choice = {"task": "brief", "env_args": {"prize": 4}}
    env = client.env(env="handshake", wrap=None, **choice)
    assert (env.version, env.max_steps, env.max_slots, env.return_bounds) == ("3", 5, 4, [0, 8])
    assert [side.name for side in env.sides] == ["host", "guest"] and env.events == ["shook"]
    row = client.episodes(client.run("handshake", ["bot:last"] * 2, episodes=2, **choice))[0]
    assert (row.returns, row.winner, row.reason) == ([4, 4], None, "brief")
    for end in ("terminated", "truncated"):
        (row,) = client.episodes(
            client.run("one-step", "bot:last", episodes=1, env_args={"end": end})
        )
        assert (row.returns, row.end) == ([1], end)
    with pytest.raises(RunFailed, match="it broke") as failed:
        client.run("one-step", "random", env_args={"end": "error"})
    assert isinstance(failed.value, ScrimmageError) and failed.value.run.status == "failed"
    assert RunFailed(run=failed.value.run).code == failed.value.run.error.code
    assert (
        pickle.loads(pickle.dumps(ScrimmageError(code="a", message="b", status=409))).status == 409
    )


def test_sessions(client):
    options = PLAY | {
        "side": "x",
        "seed": 1,
        "draw": "uniform",
        "details": True,
        "idle_seconds": 60,
    }
    with client.session(env=GAME, opponents=["scripted"], **options) as session:
        assert session.document.id == session.document["id"] == session.id
        position = session.reset(seed=3, mask=None, render=["text"], timeout=60)
        assert isinstance(position, dict) and isinstance(position["observation"], np.ndarray)
        assert position["view"]["text"] and position.get("winner") is None
        session.disconnect()
        with session.fork().close_when_dropped() as fork:
            assert fork.state(render=["state"], timeout=60)["seed"] == 3
        while not position["terminated"]:
            position = session.step(action=position["action_mask"].argmax(), render=(), timeout=60)
            assert position["moves"] == [] or position["moves"][0]["side"] == 1
        until(lambda: session.get().episodes_done)
        assert session.episodes(start=0, limit=1)[0].returns[0] == position["return"]
        assert_is_json_dict(session.get())
    assert len(session.close().to_pandas()) == 2
    smoke = client.smoke(env=GAME, opponent="random", steps=40, max_turns=20, timeout=60, seed=0)
    assert_is_json_dict(smoke)
    assert smoke.passed == (smoke.reasons == []) and smoke.details


def test_gymnasium_environments(client):
    with client.make(env=GAME, render_mode="ansi", on_illegal="random", opponent="random") as env:
        observation, info = env.reset(seed=0, options=None)
        assert isinstance(env, gymnasium.Env) and observation in env.observation_space
        assert (info["action_mask"] == env.action_masks()).all() and env.session.id
        with copy.deepcopy(env) as twin:
            assert (
                twin.step(action=4)[0] == env.step(4)[0]
            ).all() and twin.render() == env.render()
    options = {"render_mode": "ansi", "on_illegal": "raise", "autoreset": "same_step"}
    with closing(client.make_vec(env=GAME, num_envs=2, **options)) as envs:
        envs.reset(seed=0, options=None)
        assert isinstance(envs, gymnasium.vector.VectorEnv) and len(envs.render()) == 2
        assert envs.step(actions=envs.action_masks().argmax(1))[1].shape == (envs.num_envs,)


def test_training(client, tmp_path):
    seen, out = [], tmp_path / "best.safetensors"
    common = {"budget": 100, "confirmations": 10, "trials": 4, "seed": 1, "progress": seen.append}
    for method, own in {
        "hill-climb": {"population": 4, "mean": 0, "std": 1, "target": 1},
        "random-search": {"population": 4, "hidden": [2], "hidden_activation": "relu"},
        "reinforce": {"learning_rate": 0.1, "horizon": 9, "discount": 0.9, "budget": 30},
    }.items():
        training = client.train(env=GAME, method=method, opponent="random", out=out, **common | own)
        assert training.status == seen[-1].status and training.status in ("reached", "budget_spent")
        assert client.upload(out).id == training.policy_id and training.best.mean_return <= 1
    assert len(training.to_pandas()) == len(training.curve)
    assert_is_json_dict(training)
    assert_plots(training)

    network = {"hidden": [], "hidden_activation": "tanh", "gaussian": False, "side": 0}
    population = client.population(
        env=GAME,
        weights=np.zeros((3, 19 * 9)),
        opponents=["random"],
        wait=True,
        progress=seen.append,
        episodes=2,
        **network,
    )
    assert len(population.mean_returns) == 3 and seen[-1].id == population.id
    assert_is_json_dict(population)


def test_self_play(client, tmp_path):
    client.rank(GAME, ["random"], league="main")
    options = {"render_mode": None, "on_illegal": "raise", "opponent": "league:main"}
    snapshots = LeagueSnapshots(
        client=client, env=GAME, league="main", every=100, folder=tmp_path, games=4
    )
    with closing(client.make_sb3(env=GAME, num_envs=2, side="alternate", **options)) as envs:
        model = MaskablePPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, seed=0)
        model.learn(16, callback=snapshots)
        assert envs.session.get().episodes > 0
    assert [member.step for member in client.league("main").members] == [None, 0, 16]
    assert (tmp_path / "snapshot_16_steps.zip").exists()


def test_asyncio(client):
    async def program():
        options = {"token": None, "data": None, "plugins": (), "device": None, "workers": None}
        async with connect_async(url=client.url, **options) as other:
            assert isinstance(other, AsyncClient) and other.url == client.url
            run = await other.run(GAME, BOTS, episodes=2, wait=False)
            assert [event.kind async for event in other.results(run, ["end"])] == ["end"]
            assert len(await other.episodes(await other.wait(run))) == 2
            async with await other.session(env=GAME, opponent="random") as session:
                await session.reset(seed=0, mask=None, render=())
                position = await session.step(action=4, render=())
                await session.disconnect()
                fork = await session.fork()
                assert (await fork.state(render=()))["length"] == position["length"] == 2
                assert (await session.get()).id == session.id == session.document.id
                assert await session.episodes(start=0, limit=1) == []
                assert (await fork.close()).abandoned_episodes == 1
        awaited = await connect_async(client.url)
        assert (await awaited.status()).version == scrimmage.__version__
        await awaited.close()

    asyncio.run(program())
