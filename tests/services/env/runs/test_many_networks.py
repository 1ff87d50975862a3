"""Networks that share passes, and are stepped out of order, play as each does alone."""

from itertools import pairwise

import numpy as np
import pytest

from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts.errors import ScrimmageError


def network(seed, hidden, scale=0.3):
    random, widths = np.random.default_rng(seed), pairwise((84, hidden, 7))
    layers = [(random.normal(size=(b, a)), random.normal(size=b)) for a, b in widths]
    return write_mlp([((scale * w).astype("f"), b.astype("f")) for w, b in layers])


@pytest.fixture(scope="module")
def pool(client):
    return [client.upload(network(seed, 16 if seed % 9 else 24)) for seed in range(40)]


@pytest.mark.parametrize("actions", ["sample", "greedy"])
def test_a_pool_s_games_are_those_of_each_member_alone(client, pool, actions):
    def rows(opponents):
        run = client.run("connect4", [pool[0], opponents], episodes=2000, seed=5, actions=actions)
        return client.episodes(run)

    together = rows(pool[1:])
    for member in (pool[1], pool[9], pool[39]):
        pairs = zip(together, rows([member]), strict=True)
        own = [(a, b) for a, b in pairs if a.policies[1] == member.id]
        assert len(own) > 20
        assert [(a.length, a.returns) for a, _ in own] == [(b.length, b.returns) for _, b in own]


def test_a_member_that_diverges_is_named(client, pool):
    random = np.random.default_rng(0)
    first = (random.normal(size=(16, 84)).astype("f"), np.full(16, 99, "f"))
    broken = client.upload(write_mlp([first, (np.full((7, 16), 3e38, "f"), np.zeros(7, "f"))]))
    with pytest.raises(ScrimmageError, match=f"{broken.id[:12]}.*NaN or infinite"):
        client.run("connect4", [pool[0], [*pool[1:], broken]], episodes=2000)
