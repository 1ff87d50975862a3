"""Whatever an environment's habits, an episode is the one that it would play alone."""

import random
import time

import gymnasium
import numpy as np
import pytest

from scrimmage.services.env.environments.adapters import gym, trial
from scrimmage.shared.contracts.environments.specs import EnvChoice, Habits


def returns(client, env, episodes=12, **options):
    run = client.run(env, "random", episodes=episodes, **options)
    return run, {row.seed: row.returns[0] for row in client.episodes(run)}


@pytest.mark.parametrize("seeding", ["episode", "built", "never"])
def test_each_episode_has_its_own_global_random_state(client, seeding):
    run, played = returns(client, "global-dice", env_args={"seeding": seeding})
    for seed, total in played.items():
        seeds = (seed // 2, seed // 3) if seeding == "episode" else (seed, seed)
        numpy, python = np.random.RandomState(seeds[0]), random.Random(seeds[1])
        assert total == pytest.approx(sum(numpy.normal() + python.gauss(0, 1) for _ in range(5)))
    assert run.warnings == [] and client.replay(run, 7).matches


def test_a_draw_that_the_trial_does_not_reach_is_found_in_the_source(client):
    _, played = returns(client, "late-dice", 3)
    assert played == {seed: np.random.RandomState(seed).rand() for seed in played}


def test_a_copy_that_draws_as_it_is_built_serves_one_episode(client):
    for _ in range(2):  # The second run meets the copies that the first one left.
        _, played = returns(client, "drawn-level", 40)
        assert played == pytest.approx({s: np.random.RandomState(s).rand() for s in played})


def test_state_that_a_copy_keeps_is_cured_and_shared_state_is_warned_of(client):
    run, played = returns(client, "worn", 600)
    assert set(played.values()) == {10} and client.env("worn").deterministic
    run, _ = returns(client, "worn", env_args={"shared": True})
    assert "will not repeat" in run.warnings[0]
    assert not client.env("worn", env_args={"shared": True}).deterministic


def test_the_trial_of_an_environment_that_waits_is_cut_short(monkeypatch):
    steps = []

    def build():
        wait = lambda reward: steps.append(time.sleep(0.01)) or reward  # noqa: E731
        return gymnasium.wrappers.TransformReward(gymnasium.make("MountainCar-v0"), wait)

    monkeypatch.setattr(trial, "WAITING_SECONDS", 0.05)
    monkeypatch.setattr(trial, "_in_fork", lambda *given: [*trial._findings(*given)][-1])
    found = gym.adapt(build(), build, EnvChoice(id="waits"), {"id": "waits", "version": ""})
    assert found.spec.habits == Habits() and len(steps) < 30


@pytest.mark.parametrize("env", ["gym-0.21", "half-ported", "RegisteredGym21-v0"])
def test_the_old_api_plays_and_is_seeded(client, env):
    run, played = returns(client, env, 3)
    for seed, total in played.items():
        draws = np.random.default_rng(seed).uniform(-1, 1, (6, 3))
        assert total == pytest.approx(draws[1:, 0].sum(), abs=1e-5)
    assert (run.truncated_episodes, run.warnings) == (3, [])


@pytest.mark.parametrize(("wrap", "width"), [(None, 10), ("TimeFeature", 11)])
def test_a_space_may_settle_at_the_first_reset(client, wrap, width):
    run = client.run("late-space", "random", episodes=2, wrap=wrap, record=True)
    assert client.trajectories(run)["observations"].shape == (10, width)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["Acrobot-v1", "Taxi", "Blackjack-v1", "Hopper-v5", "Reacher-v4", "ALE/Breakout-v5"]
)
def test_the_families_that_skip_the_trial_would_pass_it(name, monkeypatch):
    name = name if "-" in name else max(n for n in gymnasium.registry if n.startswith(name))
    assert gym.find(name, EnvChoice(id=name)).spec.habits == Habits()
    monkeypatch.setattr(gym, "_NEED_NO_TRIAL", ())
    monkeypatch.setattr(trial, "_in_fork", lambda *given: [*trial._findings(*given)][-1])
    assert gym.find(name, EnvChoice(id=name)).spec.habits == Habits()
