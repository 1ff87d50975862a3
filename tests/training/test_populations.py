import base64
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scrimmage import ScrimmageError
from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.requests.populations import Population
from scrimmage.shared.networks.populations import Candidates


def torch_network(row, sizes, activation):
    """The documented layout is that of torch's own `vector_to_parameters`."""
    layers = []
    for inputs, outputs in pairwise(sizes):
        layers += [torch.nn.Linear(inputs, outputs), activation()]
    network = torch.nn.Sequential(*layers[:-1])
    torch.nn.utils.vector_to_parameters(torch.tensor(row), network.parameters())
    return network


@given(st.lists(st.integers(1, 20), min_size=2, max_size=4), st.booleans(), st.integers(0, 99))
def test_each_row_goes_through_its_own_candidate_as_in_torch(sizes, relu, seed):
    rng = np.random.default_rng(seed)
    count = sum((a + 1) * b for a, b in pairwise(sizes))
    weights = rng.normal(size=(3, count)).astype(np.float32)
    observations = rng.normal(size=(20, sizes[0])).astype(np.float32) * 3
    own = rng.integers(3, size=20)
    stored = wire.dump(Population(weights, sizes[1:-1], "relu" if relu else "tanh", False))
    spaces = [Space.box(-np.inf, np.inf, (size,)) for size in (sizes[0], sizes[-1])]
    candidates = Candidates(stored)

    actions, _ = candidates.act(*spaces, observations, None, None, own)

    networks = [torch_network(w, sizes, torch.nn.ReLU if relu else torch.nn.Tanh) for w in weights]
    expected = [
        networks[k](torch.tensor(x)).tolist() for k, x in zip(own, observations, strict=True)
    ]
    np.testing.assert_allclose(actions, expected, atol=2e-5 * max(1, np.abs(expected).max()))
    alone, _ = candidates.act(*spaces, observations[7:8], None, None, own[7:8])
    assert (alone == actions[7]).all()


def test_candidates_get_the_returns_of_a_plain_gymnasium_loop_on_common_seeds(client):
    weights = np.random.default_rng(0).normal(size=(12, 10)).astype(np.float32)
    population = client.population("CartPole-v1", weights, episodes=3, max_steps=60, seed=5)

    rows = client.episodes(population)
    assert [row.candidate for row in rows] == np.repeat(range(12), 3).tolist()
    assert [row.seed for row in rows] == [row.seed for row in rows[:3]] * 12
    env, returns = gymnasium.make("CartPole-v1", max_episode_steps=60), []
    for row in rows:
        weight, bias = weights[row.candidate, :8].reshape(2, 4), weights[row.candidate, 8:]
        (observation, _), total, ends = env.reset(seed=row.seed), 0, [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(int((weight @ observation + bias).argmax()))
            total += reward
        returns.append(total)
    returns = np.reshape(returns, (12, 3))
    assert population.mean_returns == pytest.approx(returns.mean(axis=1))
    assert population.standard_errors == pytest.approx(returns.std(axis=1, ddof=1) / 3**0.5)
    assert population.best == returns.mean(axis=1).argmax()


def test_a_candidate_plays_as_its_policy_file_does_across_shards(client):
    weights = np.random.default_rng(1).normal(size=(40, 19 * 5 + 6 * 9))
    options = {"episodes": 29, "seed": 3}
    population = client.population(
        "tictactoe", weights, ["scripted"], hidden=[5], side=1, **options
    )

    assert (population.episodes_each, population.episodes_done) == (30, 1200)
    for candidate in (8, 39):  # The first of these straddles two shards.
        first, bias, second, last = np.split(weights[candidate], [90, 95, 140])
        file = write_mlp([(first.reshape(5, 18), bias), (second.reshape(9, 5), last)])
        run = client.run("tictactoe", ["scripted", file], **options)
        own = client.episodes(population, 30 * candidate, 30)
        assert [(r.length, r.returns) for r in own] == [
            (r.length, r.returns) for r in client.episodes(run)
        ]
        assert population.mean_returns[candidate] == pytest.approx(run.players[1].mean_return)


def test_a_population_has_the_life_cycle_of_a_run_and_leaves_no_weights(client, http, store):
    policies = client.policies()
    body = {"env": "cartpole", "weights": [[0] * 10, [0, 0, 0, 0, 0, 0, 1, 1, 0, 0]], "episodes": 2}
    first, again = (http("POST", "/v1/populations", body, {"Idempotency-Key": "p"}) for _ in "12")
    assert (first.status, first.json["id"]) == (202, again.json["id"])
    other = body | {"weights": [[1] * 10] * 2}
    assert http("POST", "/v1/populations", other, {"Idempotency-Key": "p"}).status == 409

    done = client.wait(first.json)
    assert done.best == 1
    assert done.id in [p["id"] for p in http("GET", "/v1/populations").json["populations"]]
    assert client.policies() == policies
    assert not store.exists(f"scrimmage:job:{done.id}:weights")
    assert 0 < store.ttl(f"scrimmage:job:{done.id}") <= 3600
    assert http("DELETE", f"/v1/populations/{done.id}").status == 204
    assert not store.keys(f"scrimmage:job:{done.id}*")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"weights": [[0] * 9]}, "take 10 weights"),
        ({"weights": [[0] * 10, [0]]}, "all of one length"),
        ({"weights": []}, "a row for each candidate"),
        ({"weights": [[0] * 10, [1e300] * 10]}, "Candidate 1"),
        ({"weights": {"shape": [1, 10], "float32": "!"}}, "base64 of 10"),
        ({"weights": {"shape": [2, 10], "float32": base64.b64encode(bytes(40)).decode()}}, "of 20"),
        ({"gaussian": True}, "continuous"),
        ({"policies": ["random"]}, "0 opponents"),
        ({"env": "connect4"}, "1 opponent,"),
        ({"side": 1}, "an opponent for each side"),
        ({"episodes": 10**9}, "at most"),
    ],
)
def test_a_bad_population_is_refused_with_its_cause(http, fields, cause):
    reply = http("POST", "/v1/populations", {"env": "cartpole", "weights": [[0] * 10]} | fields)
    assert reply.status == 422
    assert cause in reply.json["error"]["message"]


def test_a_population_is_no_policy_for_other_jobs(client):
    with pytest.raises(ScrimmageError, match="no bot"):
        client.run("cartpole", ["population:0123456789abcdef:0"])
