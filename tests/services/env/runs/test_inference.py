"""The play loop in the child, with its networks beside it or on the bus."""

import sys

import gymnasium
import numpy as np
import pytest

from scrimmage.checkpoints import write_mlp
from scrimmage.services.env.environments.adapters import gym_registry
from scrimmage.services.env.policy_client import SMALL_NETWORK_BYTES
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.cluster import Cluster, until

SIMULATORS = [("Hopper-v5", "mujoco", 11, 3), ("LunarLander-v3", "Box2D", 8, 4)]


def network(folder, *sizes):
    rng, path = np.random.default_rng(0), folder / f"{sizes}.safetensors"
    shapes = zip(sizes[1:], sizes, strict=False)
    path.write_bytes(write_mlp([(rng.normal(size=shape), np.zeros(shape[0])) for shape in shapes]))
    return path


@pytest.mark.slow
def test_rows_are_the_same_beside_the_environment_and_on_the_bus(client, tmp_path):
    runs = [(env, network(tmp_path, 4, 64, 2), "sample") for env in ("cartpole", "CartPole-v1")]
    runs += [(env, network(tmp_path, n, 64, m), "greedy") for env, _, n, m in SIMULATORS]
    with Cluster() as cluster:
        cluster.start("gateway grader")
        cluster.start("env policy", "env policy", arguments=["--inference=bus"])
        for env, path, actions in runs:
            rows = {}
            for each in (client, cluster.connect()):
                run = each.run(env, path, episodes=70, actions=actions, max_steps=60, seed=3)
                rows[run.inference] = list(each.episodes(run))
            assert rows["local"] == rows["bus"]


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "module", "inputs", "outputs"), SIMULATORS)
def test_a_simulators_episodes_are_those_of_a_plain_loop(
    client, tmp_path, env_id, module, inputs, outputs
):
    pytest.importorskip(module)
    (path := tmp_path / "still.safetensors").write_bytes(
        write_mlp([(np.zeros((outputs, inputs)), np.zeros(outputs))])
    )
    for seed in range(2):  # The second run plays in the copies that the first has left.
        for row in client.episodes(client.run(env_id, path, episodes=3, seed=seed)):
            env, rewards, over = gymnasium.make(env_id), [], False
            env.reset(seed=row["seed"])
            while not over:
                _, reward, terminated, truncated, _ = env.step(0 * env.action_space.sample())
                rewards.append(float(reward))
                over = terminated or truncated
            assert (row["length"], row["returns"]) == (len(rewards), [pytest.approx(sum(rewards))])


@pytest.mark.parametrize(("env_id", "module"), [simulator[:2] for simulator in SIMULATORS])
def test_a_missing_simulators_error_names_its_extra(monkeypatch, env_id, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ScrimmageError, match=rf"pip install 'scrimmage\[{module.lower()}\]'"):
        gym_registry.find(env_id)


def test_only_small_networks_run_beside_the_environment(client, tmp_path):
    width = int((SMALL_NETWORK_BYTES / 4) ** 0.5) + 1
    for path, way in [
        (network(tmp_path, 4, 2), "local"),
        (network(tmp_path, 4, width, width, 2), "bus"),
    ]:
        assert client.run("CartPole-v1", path, episodes=2, max_steps=5).inference == way
    assert "inference" not in client.run("CartPole-v1", "random", episodes=2)


@pytest.mark.slow
def test_a_job_never_mixes_two_versions_of_a_simulator(tmp_path):
    (plugin := tmp_path / "upgrade.py").write_text("import mujoco\nmujoco.__version__ = '99'\n")
    with Cluster() as cluster:
        _, first = cluster.start("gateway grader", "env")
        client = cluster.connect()
        run = client.run("Hopper-v5", "random", episodes=10**6, wait=False)
        until(lambda: client.get(run).episodes_done)
        cluster.kill(first)
        cluster.start("env", arguments=[f"--plugin={plugin}"])
        until(lambda: "the worker has mujoco 99" in (client.get(run).waiting_for or ""))
