"""Which way a job's environment runs, what the result says of it, and how a batch fails."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import scrimmage
from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.gym import GymBatch
from scrimmage.services.env.environments.contract import SlotError
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError

pytest.importorskip("mujoco.batch")

SHORT = {"max_episode_steps": 30}
METRICS = ["reward_ctrl:sum", "x_velocity:mean", "reward_forward:max", "x_position"]


def test_a_result_is_the_same_either_way_and_says_which_way_it_ran():
    options = {"episodes": 20, "seed": 3, "metrics": METRICS}
    batched = scrimmage.evaluate("Hopper-v5", "random", env_args=SHORT, **options)
    copies = scrimmage.evaluate(lambda: gymnasium.make("Hopper-v5", **SHORT), "random", **options)
    assert batched.rows == copies.rows
    assert batched["batched"] is True
    assert "ran batched" in str(batched)
    assert copies["batched"] is False
    assert "because your own code makes it" in str(copies)


def test_a_job_of_the_services_says_which_way_it_ran(client):
    options = {"episodes": 6, "seed": 3, "metrics": METRICS, "env_args": SHORT}
    run = client.run("Hopper-v5", "random", **options)
    assert run["batched"] is True
    assert list(client.episodes(run)) == scrimmage.evaluate("Hopper-v5", "random", **options).rows


def test_drawing_takes_gymnasiums_own_copies():
    assert isinstance(library.find(EnvChoice(id="Hopper-v5")).make(1, True), GymBatch)


def assert_runs_one_by_one(reason, **choice):
    factory = library.find(EnvChoice(id="HalfCheetah-v5", **choice))
    assert not factory.spec.batched
    assert reason in factory.spec.stepping
    assert isinstance(factory.make(2, False), GymBatch)


def test_another_wrapper_takes_the_adapter():
    assert_runs_one_by_one("the wrapper ObservationHistory", wrap="History")


def test_a_gymnasium_with_another_formula_takes_the_adapter(monkeypatch):
    from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

    def in_double_precision(self, action):
        return self._ctrl_cost_weight * np.sum(np.square(action.astype(np.float64)))

    monkeypatch.setattr(HalfCheetahEnv, "control_cost", in_double_precision)
    assert_runs_one_by_one("reward differs from that of Gymnasium")


def test_an_older_mujoco_takes_the_adapter(monkeypatch):
    monkeypatch.setattr(
        "scrimmage.services.env.environments.batched.simulations.find_spec", lambda name: None
    )
    assert_runs_one_by_one("MuJoCo 4.2 or later")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_fails_the_job_with_its_seed():
    with pytest.raises(ScrimmageError, match=r"episode with seed \d+, step \d+: a reward is not"):
        scrimmage.evaluate("Swimmer-v5", "random", env_args={"ctrl_cost_weight": 1e39})


@pytest.mark.parametrize("kind", ["Simulations", "SimulationsWithContacts"])
def test_an_error_of_mujoco_names_its_slot(kind):
    import mujoco

    from scrimmage.services.env.environments.batched import simulations

    # With this much memory, a heap of balls overflows MuJoCo's stack, and the balls apart do not.
    balls = "<body><freejoint/><geom size='.1'/></body>" * 12
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><size memory='124K'/><worldbody>{balls}</worldbody></mujoco>"
    )
    physics = getattr(simulations, kind)(model, 1, 3)
    states = np.tile(np.concatenate([model.qpos0, np.zeros(model.nv)]), (3, 1))
    states[:, : model.nq : 7] = np.arange(12)
    physics.reset(np.arange(3), states)
    physics.qpos[1, ::7] *= 0.001
    with pytest.raises(SlotError, match="MuJoCo raised an error") as caught:
        physics.step(slice(0, 3), np.zeros((3, 0)))
    assert caught.value.slot == 1


@pytest.mark.parametrize("wrap", [None, "History"])
def test_mujocos_warnings_leave_no_file(wrap, tmp_path, monkeypatch, capfd):
    import mujoco

    config = mujoco.MjLogConfig.get()
    config.logto_file = True
    config.set()
    monkeypatch.chdir(tmp_path)
    args = {"reset_noise_scale": 1e11, "max_episode_steps": 3}
    scrimmage.evaluate("HalfCheetah-v5", "random", episodes=2, env_args=args, wrap=wrap)
    assert "unstable" in "".join(capfd.readouterr())
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_environment_that_imports_mujoco_itself_leaves_no_file(tmp_path):
    script = """
import gymnasium, scrimmage

def make():
    env = gymnasium.make("Hopper-v5", reset_noise_scale=1e11)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    return env

scrimmage.evaluate(make, "random", episodes=1)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "unstable" in done.stdout + done.stderr
    assert not list(tmp_path.iterdir())
