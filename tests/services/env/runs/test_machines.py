"""Workers of several kinds. numpy's own switch takes vector instructions from some of them."""

import platform
import signal
from importlib.metadata import version

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints import write_mlp
from scrimmage.services.env.runs.machine_check import REFUSAL
from scrimmage.shared.runtime.keys import INFERENCE_DEVICES
from scrimmage.shared.store.jobs.records import MACHINE_CHANGED
from tests.cluster import Cluster, until

EXTENSIONS = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
OLDER_CPU = ["env", f"NPY_DISABLE_CPU_FEATURES={' '.join(EXTENSIONS)}"]
PLUGIN = """
import time
from pathlib import Path

import gymnasium
import numpy as np
from scrimmage.plugins import environment

HAS_EXTENSIONS = bool(np.show_config(mode="dicts")["SIMD Extensions"].get("found"))


@environment("rounding", return_bounds=(0, 2))
class Rounding(gymnasium.Env):
    '''With `sensitive`, the last bit of the reward depends on the CPU.'''

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, sensitive=False, variant=0):
        self.reward = np.nextafter(1, 2) if sensitive and not HAS_EXTENSIONS else 1.0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(0.002)
        return 0, self.reward, True, False, {}
"""


LOADER = """
import numpy as np

HAS_EXTENSIONS = bool(np.show_config(mode="dicts")["SIMD Extensions"].get("found"))


def load(path, device):
    # It pushes the cart left on one kind of CPU, and right on the other.
    return lambda observations: np.tile([0.5, not HAS_EXTENSIONS], (len(observations), 1))
"""


@pytest.fixture
def network(tmp_path):
    path = tmp_path / "network.safetensors"
    path.write_bytes(write_mlp([(np.random.default_rng(0).normal(size=(2, 4)), np.zeros(2))]))
    return path


def test_a_result_names_its_cpu_device_and_versions(client, network):
    (machine,) = client.run("cartpole", network, episodes=2).machines
    assert machine.device == "cpu"
    assert all(extension in machine.cpu for extension in EXTENSIONS)
    assert machine.versions["python"] == platform.python_version()
    for library in ("numpy", "onnxruntime", "gymnasium"):
        assert machine.versions[library] == version(library)
    assert scrimmage.evaluate("cartpole", network, episodes=2).machines == [machine]
    assert client.run("cartpole", "random", episodes=2).machines == [{**machine, "device": None}]


@pytest.mark.slow
@pytest.mark.skipif(not EXTENSIONS, reason="numpy has no instructions to turn off on this CPU")
def test_kinds_share_a_job_only_if_they_play_alike(tmp_path):
    (plugin := tmp_path / "rounding.py").write_text(PLUGIN)
    with Cluster(lease_seconds=4) as cluster:
        _, newer = cluster.start("gateway grader", "env", arguments=[f"--plugin={plugin}"])
        client = cluster.connect()
        endless = {"episodes": 10**6, "wait": False}
        alike = client.sweep("rounding", "random", sweep={"variant": [0, 1]}, **endless)
        unlike = client.run("rounding", "random", env_args={"sensitive": True}, **endless)
        until(lambda: client.get(alike).episodes_done and client.get(unlike).episodes_done)

        cluster.start("env", arguments=[f"--plugin={plugin}"], prefix=OLDER_CPU)
        until(lambda: len(client.get(alike).machines) == 2)
        assert MACHINE_CHANGED not in client.get(alike).warnings
        client.cancel(alike)

        def refusals():
            return [worker.details.get("refused") for worker in client.status().workers]

        until(lambda: {unlike.id: REFUSAL} in refusals())
        done = client.get(unlike).episodes_done
        until(lambda: client.get(unlike).episodes_done > done)
        assert len(client.get(unlike).machines) == 1

        # A sweep's runs are so short that either worker could finish one alone.
        variants = {"variant": [*range(6)]}
        options = {"env_args": {"sensitive": True}, "episodes": 1}
        assert len(client.sweep("rounding", "random", sweep=variants, **options).machines) == 1

        cluster.kill(newer, signal.SIGTERM)
        until(lambda: len(client.get(unlike).machines) == 2)
        assert MACHINE_CHANGED in client.get(unlike).warnings


@pytest.mark.slow
@pytest.mark.skipif(not EXTENSIONS, reason="numpy has no instructions to turn off on this CPU")
def test_a_job_is_kept_on_one_kind_of_the_policy_workers_that_share_a_bus(tmp_path):
    (tmp_path / "pushing.py").write_text(LOADER)
    (model := tmp_path / "model.bin").write_bytes(b"weights")
    loader = f"{tmp_path / 'pushing.py'}:load"
    with Cluster(lease_seconds=30, loaders=loader) as cluster:
        cluster.start("gateway grader env", "env", "policy")
        client = cluster.connect()
        policy = client.upload(model, loader=loader).id
        run = client.run("cartpole", policy, episodes=10**8, wait=False)
        until(lambda: client.get(run).episodes_done)

        cluster.start("policy", prefix=OLDER_CPU)
        until(lambda: cluster.redis(cluster.bus_url).zcard(INFERENCE_DEVICES) == 2)
        mixed = client.run("cartpole", policy, episodes=100)
        client.cancel(run)
        assert [machine.device for machine in client.get(run).machines] == ["cpu"]
        (machine,) = mixed.machines
        pushing = tmp_path / "pushing.safetensors"
        scores = np.array([0.5, machine.device != "cpu"])
        pushing.write_bytes(write_mlp([(np.zeros((2, 4)), scores)]))
        alone = scrimmage.evaluate("cartpole", pushing, episodes=100).rows
        assert [row.length for row in client.episodes(mixed)] == [row.length for row in alone]


@pytest.mark.slow
def test_episodes_are_reused_only_on_the_type_of_device_that_played_them(network):
    """`torch-cpu` is the GPU's code path. It gives these very episodes, so no sample can tell."""
    pytest.importorskip("torch")
    with Cluster() as cluster:
        cluster.start("gateway grader env")
        client = cluster.connect()
        bus = cluster.redis(cluster.bus_url)
        rows = []
        for device in ("cpu", "torch-cpu", "cpu"):
            (policy,) = cluster.start("policy", arguments=[f"--device={device}"])
            until(lambda device=device: bus_device_type(client) == device)
            for reused in (0, 20):
                ranking = client.rank("cartpole", [network, "random"], episodes=10)
                assert ranking.reused_episodes == reused
                assert [each.device.partition(":")[0] for each in ranking.machines] == [device]
                rows.append(list(client.episodes(ranking)))
            cluster.kill(policy, signal.SIGTERM)
            bus.delete(INFERENCE_DEVICES)  # This spares the wait for its entry to expire.
        assert all(each == rows[0] for each in rows)


def bus_device_type(client):
    (worker,) = (each for each in client.status().workers if "env" in each.roles)
    return worker.details["bus_device"].partition(":")[0]
