"""Workers of several kinds. numpy's own switch takes vector instructions from some of them."""

import platform
import signal
from importlib.metadata import version

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints import write_mlp
from scrimmage.services.env.runs.machine_check import REFUSAL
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
    with Cluster(lease_seconds=6) as cluster:
        cluster.start("gateway grader")
        (newer,) = cluster.start("env", arguments=[f"--plugin={plugin}"])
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
        variants = {"variant": [*range(12)]}
        options = {"env_args": {"sensitive": True}, "episodes": 1}
        assert len(client.sweep("rounding", "random", sweep=variants, **options).machines) == 1

        cluster.kill(newer, signal.SIGTERM)
        until(lambda: len(client.get(unlike).machines) == 2)
        assert MACHINE_CHANGED in client.get(unlike).warnings


@pytest.mark.slow
def test_episodes_are_reused_only_on_the_type_of_device_that_played_them(network):
    """`torch-cpu` is the GPU's code path. It gives these very episodes, so no sample can tell."""
    pytest.importorskip("torch")
    with Cluster() as cluster:
        cluster.start("gateway grader", "env")
        client = cluster.connect()
        rows = []
        for device in ("cpu", "torch-cpu", "cpu"):
            (policy,) = cluster.start("policy", arguments=[f"--device={device}"])
            until(lambda device=device: bus_device_types(client) == [device])
            for reused in (0, 20):
                ranking = client.rank("cartpole", [network, "random"], episodes=10)
                assert ranking.reused_episodes == reused
                assert [each.device.partition(":")[0] for each in ranking.machines] == [device]
                rows.append(list(client.episodes(ranking)))
            cluster.kill(policy, signal.SIGTERM)
        assert all(each == rows[0] for each in rows)


def bus_device_types(client):
    (worker,) = (each for each in client.status().workers if "env" in each.roles)
    return [device.partition(":")[0] for device in worker.details["bus_device"].split(" + ")]
