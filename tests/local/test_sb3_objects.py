"""Stable-Baselines3's vector environments and models, against its own `evaluate_policy`."""

import copy
from contextlib import nullcontext
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import scrimmage
from scrimmage.sb3 import EvalCallback

pytestmark = pytest.mark.filterwarnings("ignore")


def pendulum():
    env = gym.make("Pendulum-v1", max_episode_steps=30)
    return gym.wrappers.TransformObservation(env, lambda seen: 3 * seen, env.observation_space)


def wrapped(order, copies=1, **options):
    env = make_vec_env(pendulum, copies, seed=0, **options)
    for name in order.split():
        env = vec_env.VecNormalize(env) if name == "normalize" else vec_env.VecFrameStack(env, 3)
    return env


def model_in(env):
    """Its last layer is enlarged, so that wrong observations give clearly other returns."""
    model = A2C("MlpPolicy", env, seed=0, device="cpu").learn(40)
    model.policy.action_net.weight.data *= 100
    return model


def their_returns(model, order, rows):
    """What `evaluate_policy` gives for each row's seed, under the model's frozen statistics."""
    env = wrapped(order)
    if statistics := vec_env.unwrap_vec_normalize(env):
        statistics.obs_rms = copy.deepcopy(model.get_vec_normalize_env().obs_rms)
        statistics.training = False
    returns = []
    for row in rows:
        env.seed(row.seed)
        returns.append(evaluate_policy(model, env, 1)[0])
    return pytest.approx(returns, rel=1e-4)


@pytest.mark.parametrize("order", ["normalize", "normalize stack", "stack normalize"])
def test_a_vector_environment_gives_raw_returns_and_keeps_its_statistics(order, tmp_path):
    env = wrapped(order, 2, monitor_dir=str(tmp_path))
    model = model_in(env)
    statistics = vec_env.unwrap_vec_normalize(env)
    before = copy.deepcopy((vars(statistics.obs_rms), vars(statistics.ret_rms)))
    model.save(tmp_path / "model.zip")
    for given, policy in [
        (env, model),
        (env, tmp_path / "model.zip"),
        (env, lambda seen: model.predict(seen, deterministic=True)[0]),
        (pendulum(), model),
    ]:
        run = scrimmage.evaluate(given, policy, episodes=3)
        assert [row.returns[0] for row in run.rows] == their_returns(model, order, run.rows)
        assert not [w for w in run.warnings if "statistics" in w or "bounds=" in w]
    np.testing.assert_equal((vars(statistics.obs_rms), vars(statistics.ret_rms)), before)
    logged = sum(len(path.read_text().splitlines()) - 2 for path in tmp_path.glob("*.csv"))
    assert logged == 9


def test_images_are_stacked_and_transposed_as_in_training():
    class Screen(gym.Env):
        observation_space = gym.spaces.Box(0, 255, (8, 8, 1), np.uint8)
        action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.integers(0, 255, (8, 8, 1), np.uint8), 0.0, False, False, {}

    env = vec_env.VecTransposeImage(vec_env.VecFrameStack(vec_env.DummyVecEnv([Screen]), 2))
    seen = []
    run = scrimmage.evaluate(env, lambda image: seen.append(image) or 0, episodes=1, max_steps=3)
    env.seed(run.rows[0].seed)
    expected = [env.reset()[0].copy(), *(env.step([0])[0][0].copy() for _ in range(2))]
    np.testing.assert_equal(seen, expected)


def test_what_cannot_be_played_one_episode_at_a_time_is_refused():
    class Custom(vec_env.VecEnvWrapper):
        reset = step_wait = None

    with pytest.raises(scrimmage.ScrimmageError, match="vector wrapper Custom"):
        scrimmage.evaluate(Custom(wrapped("")), "random")
    with pytest.raises(scrimmage.ScrimmageError, match="swapped"):
        scrimmage.evaluate(A2C("MlpPolicy", "CartPole-v1", device="cpu"), wrapped(""))
    env = vec_env.SubprocVecEnv([pendulum], "fork")
    try:
        with pytest.raises(scrimmage.ScrimmageError, match=r"SubprocVecEnv.*evaluate\(make_env"):
            scrimmage.evaluate(vec_env.VecNormalize(env), "random")
    finally:
        env.close()


def test_the_callback_plays_an_object_under_the_models_statistics(tmp_path):
    order = "normalize stack"
    model = model_in(wrapped(order))
    eval_env = wrapped(order)
    expected = []

    class Check(EvalCallback):
        def _on_event(self):
            rows = self.evaluations[-1].episodes
            expected.append(their_returns(model, order, rows))
            return True

    model.learn(10, Check(eval_env, n_eval_episodes=2, eval_freq=5, log_path=tmp_path))
    assert np.load(tmp_path / "evaluations.npz")["results"].tolist() == expected
    assert len(expected) == 2
    assert vec_env.unwrap_vec_normalize(eval_env).obs_rms.count < 1


def test_the_callback_has_workers_play_only_what_they_can_make(client, monkeypatch):
    monkeypatch.setattr("scrimmage.sb3.connect", lambda: nullcontext(client))
    changed = gym.make("Pendulum-v1", max_episode_steps=9)
    changed.unwrapped.g = 3.0
    monkeypatch.setitem(gym.registry, "Own-v0", replace(gym.spec("Pendulum-v1"), id="Own-v0"))
    envs = {
        "by name": gym.make("Pendulum-v1", max_episode_steps=9, g=3.0),
        "changed": changed,
        "registered here": gym.make("Own-v0", max_episode_steps=9, g=3.0),
    }
    callbacks = [EvalCallback(env, n_eval_episodes=2, eval_freq=5) for env in envs.values()]
    A2C("MlpPolicy", "Pendulum-v1", device="cpu").learn(5, callbacks)
    runs = [callback.evaluations[0].run for callback in callbacks]
    stored = {job.id for job in client.jobs()}
    assert [run.id in stored for run in runs] == [True, False, False]
    assert len({run.players[0].mean_return for run in runs}) == 1
