import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.services.env.environments.games.rules.cartpole import (
    MAX_ANGLE,
    VARIABLES,
    sine_and_cosine,
)
from scrimmage.shared.contracts.environments.spaces import Space
from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    play,
    reasons,
    start,
    start_manual,
)


def balance(observation):
    """Holds the pole up but ignores the track, so that the cart runs off it."""
    return int(observation[2] + 0.3 * observation[3] > 0.05)


@pytest.mark.parametrize("reason", ["pole_fell", "off_track"])
@pytest.mark.parametrize("seed", range(5))
def test_follows_gymnasium_step_for_step(seed, reason):
    table, theirs = start_manual("cartpole", seed=seed), gym.make("CartPole-v1")
    theirs.reset(seed=seed)
    chance, observation, terminated = np.random.default_rng(seed), np.zeros(4), False
    while not terminated:
        # An unstable system magnifies the last bit, so each step starts from our state.
        theirs.unwrapped.state = np.array([table.env.state(0)[name] for name in VARIABLES])
        action = balance(observation) if reason == "off_track" else int(chance.integers(2))
        observation, reward, terminated, _, _ = theirs.step(action)
        move(table, action)
        ours = [table.env.state(0)[name] for name in VARIABLES]
        np.testing.assert_allclose(ours, theirs.unwrapped.state, rtol=0, atol=1e-14)
        np.testing.assert_array_equal(table.frame.observation[0, 0], observation)
        assert (table.frame.reward[0, 0], not table.slot_state.live[0]) == (reward, terminated)
    assert reasons(table) == [reason]
    assert not outcomes(table).truncated[0]


def test_has_gymnasiums_spaces_and_starts():
    table, space = start("cartpole", ["random"], 2000), gym.make("CartPole-v1").observation_space
    assert table.spec.sides[0].observation_space == Space.box(space.low, space.high, space.shape)
    first = table.frame.observation[:, 0]
    assert 0.049 < np.abs(first).max() <= 0.05
    np.testing.assert_allclose(np.cov(first.T), np.eye(4) * 0.1**2 / 12, atol=8e-5)


@settings(derandomize=True, deadline=None)
@given(st.floats(-MAX_ANGLE, MAX_ANGLE))
def test_the_series_are_exact_wherever_the_pole_can_be(angle):
    assert sine_and_cosine(angle) == pytest.approx((math.sin(angle), math.cos(angle)), abs=2e-16)


def test_random_play_scores_as_in_gymnasium():
    # 22.35 was measured in Gymnasium, with a standard error of 0.12.
    assert play("cartpole", ["random"], 40_000).returns.mean() == pytest.approx(22.35, abs=0.35)


def test_scripted_lasts_until_it_is_truncated():
    ended = play("cartpole", ["scripted"], 200)
    assert (ended.returns == 500).all()
    assert ended.truncated.all()
