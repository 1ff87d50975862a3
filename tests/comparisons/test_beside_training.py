"""Watching, trackers and the Stable-Baselines3 callback."""

import json
import shutil
import threading

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from scrimmage.client.api import ApiClient
from scrimmage.shared.reports import common
from tests.conftest import ROOT


def scalars(folder, tag):
    return {
        event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)
    }


def wandb_records(log):
    """An offline run is a LevelDB log, whose first 32 KB hold whole records after 7-byte heads."""
    from wandb.proto.wandb_internal_pb2 import Record

    start = 7
    while start < len(log):
        stop = start + 7 + int.from_bytes(log[start + 4 : start + 6], "little")
        yield Record.FromString(log[start + 7 : stop])
        start = stop


def test_watching_one_side_plays_only_the_newcomer(client, tree, tmp_path):
    tree([0], ["ppo"])
    first, second, third = sorted(tmp_path.rglob("*.zip"))
    (watched := tmp_path / "watched").mkdir()
    for path in (first, second):
        shutil.copy(path, watched)
    rankings = client.watch("CartPole-v1", watched, episodes=8, seed=163)
    assert next(rankings).players == [] and len(next(rankings).players) == 2
    shutil.copy(third, watched)
    latest = next(rankings)
    assert (len(latest.players), latest.episodes_done, latest.reused_episodes) == (3, 24, 16)


def test_each_training_run_has_its_own_line(cli, client, tree, tmp_path, monkeypatch):
    tree(range(5))
    monkeypatch.chdir(tmp_path)
    options = ["--episodes", 2, "--max-steps", 90, "--tensorboard", tmp_path / "tb", "--json"]
    ranking = client.get(json.loads(cli("rank", "CartPole-v1", "runs", *options).stdout))
    own = {p.step: p.mean_return for p in ranking.players if "a2c/CartPole-v1/seed3" in p.policy}
    assert len(own) == 3 and scalars("tb/runs/a2c/CartPole-v1/seed3", "eval/mean_return") == own
    labels = {text.get_text().strip() for text in ranking.plot().get_legend().get_texts()}
    assert labels >= {
        f"{algo}/CartPole-v1/seed{seed}" for algo in ("a2c", "ppo") for seed in range(5)
    }


def test_files_of_one_folder_at_one_step_are_all_logged(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for algo in ("a2c", "ppo"):
        saved = ROOT / f"examples/runs/{algo}/CartPole-v1/seed0/model_24576_steps.zip"
        shutil.copy(saved, f"{algo}.zip")
    cli("rank", "CartPole-v1", "a2c.zip", "ppo.zip", "--episodes", 2, "--tensorboard", "tb")
    for name in ("a2c.zip", "ppo.zip"):
        assert [*scalars(f"tb/{name}", "eval/mean_return")] == [24576]


def test_a_cancelled_ranking_does_not_replace_a_watchs_last_one(client, tmp_path, monkeypatch):
    first, *others = sorted(ROOT.glob("examples/runs/ppo/CartPole-v1/seed0/*.zip"))
    for path in others:
        shutil.copy(path, tmp_path)
    rankings = client.watch("CartPole-v1", tmp_path, episodes=2)
    next(rankings)
    complete = next(rankings)
    submit = ApiClient._submit

    async def cancelled(own, path, kind, body, *_):
        return await own.cancel(
            await submit(own, path, kind, body | {"episodes": 10**5}, False, None)
        )

    monkeypatch.setattr(ApiClient, "_submit", cancelled)
    shutil.copy(first, tmp_path)
    assert "cancelled" in next(rankings).warnings[0]
    assert client.get(complete).status == "done"


@pytest.mark.slow
def test_wandb_gets_each_score_at_its_step(cli, tree, tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "DIR": tmp_path}.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    ran = cli("compare", tree([0], ["ppo"]), "-n", 2, "--curves", "--wandb", "trial", "--json")
    records = wandb_records(next(tmp_path.rglob("offline-run*/*.wandb")).read_bytes())
    history = [
        {i.key or i.nested_key[0]: json.loads(i.value_json) for i in r.history.item}
        for r in records
    ]
    logged = {row["training_step"]: row["ppo/CartPole-v1/seed0/score"] for row in history if row}
    assert len(logged) == 3
    assert logged == {s["step"]: s["score"] for s in json.loads(ran.stdout)["scores"]}


def test_skipped_files_are_summed_up_by_cause():
    skipped = [{"policy": f"m{n}.zip", "reason": f"m{n}.zip takes {n} inputs."} for n in range(50)]
    skipped += [{"policy": name, "reason": f"a duplicate of {name}2"} for name in "xy"]
    first, second = map(str, common.skipped({"skipped": skipped}))
    assert "and 45 more" in first and second.startswith("Skipped x, y: a duplicate")


@pytest.mark.slow
def test_the_callback_plays_an_environment_as_it_was_made(client):
    import gymnasium
    from stable_baselines3 import A2C

    from scrimmage.sb3 import EvalCallback

    env = gymnasium.make("CartPole-v1", max_episode_steps=5, sutton_barto_reward=True)
    callback = EvalCallback(env, n_eval_episodes=2, eval_freq=5, client=client)
    A2C("MlpPolicy", "CartPole-v1", device="cpu").learn(5, callback)
    assert (callback.last_mean_reward, callback.evaluations[0].run.steps) == (0, 10)
    with pytest.raises(ValueError, match="wrappers of eval_env: ClipReward"):
        EvalCallback(gymnasium.wrappers.ClipReward(env, 0, 1), client=client)


@pytest.mark.slow
def test_the_callback_reports_late_results_at_their_own_steps(client, tmp_path, monkeypatch):
    from stable_baselines3 import A2C
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    from scrimmage.sb3 import EvalCallback

    trained, run = threading.Event(), client.run

    class Release(BaseCallback):
        def _on_step(self):
            if self.num_timesteps == 300:
                trained.set()
            return True

    def late_run(*arguments, **options):
        """No evaluation begins until training has taken its last step."""
        assert trained.wait(60)
        return run(*arguments, **options)

    monkeypatch.setattr(client, "run", late_run)
    files = {"log_path": tmp_path, "best_model_save_path": tmp_path}
    env, eval_env = (VecNormalize(make_vec_env("CartPole-v1")) for _ in range(2))
    callback = EvalCallback(eval_env, None, None, 6, 100, render=False, client=client, **files)
    model = A2C("MlpPolicy", env, seed=0, tensorboard_log=str(tmp_path), device="cpu")
    model.learn(300, [callback, Release()])
    saved = np.load(tmp_path / "evaluations.npz")
    means = dict(zip(saved["timesteps"].tolist(), saved["results"].mean(axis=1), strict=True))
    assert list(means) == [100, 200, 300]
    assert scalars(tmp_path / "A2C_1", "eval/mean_reward") == pytest.approx(means)
    best = run("CartPole-v1", tmp_path / "best_model.zip", episodes=6).players[0]
    assert best.mean_return == pytest.approx(max(means.values())) == callback.best_mean_reward
