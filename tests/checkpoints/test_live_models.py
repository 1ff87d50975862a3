"""A live model plays in the environment that it holds, or is refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper

from scrimmage.checkpoints import prepare
from scrimmage.checkpoints.live_envs import Recipe, recipe_of
from scrimmage.sb3 import EvalCallback
from scrimmage.shared.contracts.errors import ScrimmageError

pytestmark = pytest.mark.filterwarnings("ignore")
PENDULUM = "Pendulum-v1"


def model_in(env):
    return A2C("MlpPolicy", env, seed=0, device="cpu")


def mirrored(env):
    return wrappers.TransformObservation(env, lambda seen: -seen, env.observation_space)


def return_of(model, env, seed):
    copy = DummyVecEnv([lambda: env])
    copy.seed(seed)
    return evaluate_policy(model, copy, 1)[0]


def test_every_call_refuses_a_model_whose_wrappers_would_be_dropped(client):
    name = "CartPole-v1"
    model = model_in(mirrored(gym.make(name)))
    for call in (
        lambda: client.run(name, model),
        lambda: client.run(name, [[model, "random"]]),
        lambda: client.rank(name, [model, "random"]),
        lambda: client.duel(name, model, "random"),
        lambda: client.sweep(name, model, {"sutton_barto_reward": [True, False]}),
        lambda: client.compare([{"policy": model, "algorithm": "a", "env": name, "seed": 0}]),
        lambda: client.session("tictactoe", opponent=model),
        lambda: client.upload(model),
    ):
        with pytest.raises(ScrimmageError, match=r"environment: TransformObservation.*wrap="):
            call()
    with pytest.raises(ScrimmageError, match="TransformObservation"):
        model.learn(5, EvalCallback(name, eval_freq=1, client=client))
    assert client.run(name, model, episodes=1, ignore_wrappers=True).status == "done"


def test_a_model_scores_what_evaluate_policy_gives_in_its_own_environment(client):
    def made():
        return wrappers.DelayObservation(gym.make(PENDULUM, g=3.0, max_episode_steps=230), 2)

    model = model_in(made())
    run = client.run(PENDULUM, model, episodes=1, wrap="DelayObservation(delay=2)")
    (row,) = client.episodes(run)
    assert row.length == 230
    assert row.returns[0] == pytest.approx(return_of(model, made(), row.seed), rel=1e-4)


def test_the_callback_plays_its_own_environment_and_not_the_models(client):
    env = gym.make(PENDULUM, max_episode_steps=400)
    callback = EvalCallback(env, n_eval_episodes=1, eval_freq=5, client=client)
    model_in(mirrored(gym.make(PENDULUM, g=1.0))).learn(5, callback)
    run = callback.evaluations[0].run
    assert (run.steps, run.env_args) == (400, {"max_episode_steps": 400})


@pytest.mark.parametrize(
    ("make", "args"),
    [
        (lambda: make_vec_env(PENDULUM, 2), {}),
        (lambda: gym.make(PENDULUM, g=np.float32(2), render_mode="rgb_array"), {"g": 2}),
        (lambda: gym.make(PENDULUM).unwrapped, {"max_episode_steps": -1}),
        (lambda: wrappers.TimeLimit(gym.make(PENDULUM), 400), {}),
        (lambda: wrappers.TimeLimit(gym.make(PENDULUM), 50), {"max_episode_steps": 50}),
        (lambda: wrappers.TimeLimit(gym.make(PENDULUM).unwrapped, 400), {"max_episode_steps": 400}),
    ],
)
def test_the_arguments_are_those_that_make_the_same_environment(make, args):
    assert recipe_of(make()) == Recipe(PENDULUM, args)


def test_whatever_else_cannot_be_copied_is_refused():
    class Doubled(VecEnvWrapper):
        def reset(self):
            return 2 * self.venv.reset()

        def step_wait(self):
            seen, *rest = self.venv.step_wait()
            return 2 * seen, *rest

    unnamed = type(gym.make(PENDULUM).unwrapped)
    for env, cause in [
        (Doubled(make_vec_env(PENDULUM)), "Doubled"),
        (mirrored(unnamed()), "TransformObservation"),
        (DummyVecEnv([lambda g=g: gym.make(PENDULUM, g=g) for g in (1, 2)]), "different names or"),
        (gym.make(PENDULUM, g=float("inf")), "not plain data"),
    ]:
        with pytest.raises(ScrimmageError, match=cause):
            prepare(model_in(env))


@pytest.mark.slow
def test_copies_in_other_processes_are_read_and_survive():
    env = SubprocVecEnv([lambda: mirrored(gym.make(PENDULUM, g=2.0))])
    try:
        assert recipe_of(env) == Recipe(PENDULUM, {"g": 2.0}, None, ("TransformObservation",))
        assert env.reset().shape == (1, 3)
    finally:
        env.close()
    assert "closed" in recipe_of(env).obstacle
