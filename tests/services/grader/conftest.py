import numpy as np
import pytest

from scrimmage.checkpoints import write_mlp


@pytest.fixture
def checkpoint():
    """Writes a Connect Four policy, which is the stronger the more it `likes` the middle."""

    def write(path, likes, seed=0):
        weight = np.random.default_rng(seed).normal(0, 0.01, (7, 84))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(write_mlp([(weight, -likes * np.abs(np.arange(7) - 3.0))]))
        return path

    return write


@pytest.fixture
def balancer(tmp_path):
    """Writes a CartPole policy. With `spin` 1 it balances for ever, and with 0 it soon falls."""

    def write(name, spin, scale=1):
        push = scale * np.array([0.02 * spin, 0.2 * spin, 1, spin])
        (tmp_path / name).write_bytes(write_mlp([([-push, push], [0, 0])]))
        return tmp_path / name

    return write
