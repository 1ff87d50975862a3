"""What runs report, against independent values."""

import gymnasium
import numpy as np
import pytest
from scipy import stats
from stable_baselines3 import PPO

from tests.conftest import ROOT

CARTPOLE = ROOT / "examples" / "cartpole_ppo.zip"


def within(observed, expected, count):
    """Four standard errors of a proportion."""
    return abs(observed - expected) < 4 * (expected * (1 - expected) / count) ** 0.5


@pytest.mark.parametrize(
    ("env", "first", "second", "draw"),
    [("tictactoe", 737 / 1260, 121 / 420, 8 / 63), ("connect4", 0.5558, 0.4416, 0.0026)],
)
def test_random_play_has_the_known_odds(client, env, first, second, draw):
    count = 100_000
    run = client.run(env, ["random", "random"], episodes=count, fixed_sides=True)
    player = run.players[0]
    for counted, expected in ((player.wins, first), (player.losses, second), (player.draws, draw)):
        assert within(counted / count, expected, count)
    if env == "connect4":
        assert run.steps / count == pytest.approx(21.32, abs=0.1)


def test_runs_smaller_and_larger_than_a_batch_are_unbiased(client):
    large = client.run("cartpole", "random", episodes=40_000, seed=3)
    assert large.players[0].mean_return == pytest.approx(22.35, abs=4 * 0.135)
    # The first episodes to be scheduled, not the first to finish, which average 10.8.
    small = client.run("cartpole", "random", episodes=16, seed=3)
    assert client.episodes(small) == client.episodes(large, limit=16)


def test_a_seed_replays_in_plain_gymnasium_with_sb3(client, tmp_path):
    model = PPO("MlpPolicy", "CartPole-v1", seed=2, device="cpu")
    model.save(tmp_path / "untrained.zip")
    run = client.run("CartPole-v1", tmp_path / "untrained.zip", episodes=20)
    rows = client.episodes(run)
    assert len({row.length for row in rows}) > 1
    for row in rows:
        env = gymnasium.make("CartPole-v1")
        observation, _ = env.reset(seed=row.seed)
        total, over = 0, False
        while not over:
            action, _ = model.predict(observation, deterministic=True)
            observation, reward, *ends, _ = env.step(action)
            total, over = total + reward, any(ends)
        assert row.returns == [total]


def test_the_example_checkpoint_balances_the_pole(client):
    run = client.run("cartpole", CARTPOLE, episodes=200)
    assert (run.actions, run.truncated_episodes) == ("greedy", 200)
    assert (run.players[0].policy, run.players[0].mean_return) == (str(CARTPOLE), 500)


def test_pairs_share_a_seed_and_the_summary_is_that_of_the_rows(client):
    run = client.run("tictactoe", ["scripted", "random"], episodes=2999)
    rows = client.episodes(run)
    assert run.episodes == run.episodes_done == 3000
    assert [row.episode for row in rows] == list(range(3000))
    assert [row.sides for row in rows] == [[0, 1], [1, 0]] * 1500
    assert [row.seed for row in rows[::2]] == [row.seed for row in rows[1::2]]
    assert all(row.winner == {1: 0, 0: None, -1: 1}[row.returns[0]] for row in rows)

    returns = np.array([row.returns[0] for row in rows])
    pairs = returns.reshape(-1, 2).mean(axis=1)
    player = run.players[0]
    assert player.mean_return == pytest.approx(returns.mean())
    assert player.mean_return > 0.5
    interval = stats.t.interval(0.95, len(pairs) - 1, pairs.mean(), stats.sem(pairs))
    assert player.mean_return_ci95 == pytest.approx(interval, abs=2e-3)
    assert player.iqm_return == pytest.approx(stats.trim_mean(returns, 0.25))
    assert [player.losses, player.draws, player.wins] == [(returns == r).sum() for r in (-1, 0, 1)]
    assert player.normalized_return == pytest.approx(0.001 + 0.998 * (returns.mean() + 1) / 2)
    assert run.steps == sum(row.length for row in rows)


def test_one_seed_gives_one_result_and_another_seed_another(client):
    first, again, other = (
        client.episodes(client.run("connect4", ["random", "random"], seed=seed))
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_max_steps_truncates(client):
    run = client.run("connect4", ["random", "random"], episodes=10, max_steps=3)
    ends = {(row.length, row.end, row.reason, row.winner) for row in client.episodes(run)}
    assert ends == {(3, "truncated", "max_steps", None)}


def test_a_pool_is_drawn_from_once_for_each_pair(client):
    run = client.run("tictactoe", ["random", ["random", "scripted"]], episodes=2000)
    drawn = [row.policies[1] for row in client.episodes(run)]
    assert drawn[::2] == drawn[1::2]
    assert within(drawn.count("scripted") / 2000, 0.5, 1000)
