import shutil

import pytest

from tests.conftest import ROOT


@pytest.fixture
def tree(tmp_path):
    """Copies a part of the example tree: two algorithms on CartPole-v1, with these seeds."""

    def copy(seeds=range(2), algorithms=("a2c", "ppo")):
        for algo in algorithms:
            for seed in seeds:
                run = f"runs/{algo}/CartPole-v1/seed{seed}"
                shutil.copytree(ROOT / "examples" / run, tmp_path / run)
        return str(tmp_path / "runs/{algo}/{env}/seed{seed}")

    return copy
