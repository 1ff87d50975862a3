"""Scrimmage's own limit on an episode's steps."""

import pytest

from scrimmage.shared.contracts.environments.specs import DEFAULT_MAX_STEPS


def says_it_cut(result):
    return any("had not ended after 10,000 steps" in warning for warning in result.warnings)


def test_a_longer_limit_of_the_environments_own_is_kept(client):
    run = client.run("treadmill", "random", episodes=1, env_args={"max_steps": 10_050})
    assert (run.players[0].mean_return, says_it_cut(run)) == (10_050, False)


def test_a_run_says_when_the_default_limit_ended_an_episode(client):
    run = client.run("treadmill", "random", episodes=1)
    assert (run.players[0].mean_return, says_it_cut(run)) == (DEFAULT_MAX_STEPS, True)
    assert not says_it_cut(client.run("treadmill", "random", episodes=1, max_steps=20))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "args", "least"),
    [
        ("MiniGrid-Empty-5x5-v0", {"max_steps": 30_000}, 30_000),
        ("pettingzoo:mpe/simple_spread-v4", {"max_cycles": 20_000}, 20_000),
        ("pettingzoo:mpe/simple_spread-v4", {"max_cycles": 4000, "api": "aec"}, 3 * 4000),
        ("pettingzoo:classic/rps-v2", {"max_cycles": 6000, "api": "aec"}, 2 * 6000),
        ("highway-fast-v0", {"config": {"duration": 6000, "policy_frequency": 5}}, 30_000),
    ],
)
def test_the_limits_of_libraries_are_found(client, env, args, least):
    assert client.env(env, env_args=args).max_steps >= least


@pytest.mark.slow
def test_every_kind_of_job_says_so(client):
    import torch

    network = client.upload(torch.nn.Sequential(torch.nn.Linear(1, 2)))
    trained = [{"policy": network.id, "algorithm": "a", "env": "treadmill", "seed": 0}]
    results = {
        "ranking": client.rank("treadmill", ["random", network], episodes=2),
        "ranking of reused episodes": client.rank("treadmill", ["random", network], episodes=2),
        "duel": client.duel("treadmill", network, "random", max_games=4),
        "sweep": client.sweep("treadmill", "random", {"max_steps": [5, None]}, episodes=1),
        "comparison": client.compare(trained, episodes=1, normalize="none"),
        "population": client.population("treadmill", [[0.0] * 4], episodes=1),
        "training": client.train(
            "treadmill", "random-search", budget=12, population=2, trials=1, confirmations=10
        ),
    }
    assert [kind for kind, result in results.items() if not says_it_cut(result)] == []
