"""Steps as people write them in names, and which checkpoint a comparison takes for the last."""

from itertools import permutations
from pathlib import PurePath

import pytest

from scrimmage.shared.admission.checkpoint_order import (
    OrderedCheckpoint,
    check_curve,
    check_final,
    training_order,
)
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.files import find, find_statistics
from scrimmage.shared.run_folders.steps import step_in_name

STEPS = {
    "model_90.zip": 90,
    "500.pt": 500,
    "model-500.ckpt": 500,
    "model500.pt": 500,
    "model_000100.pt": 100,
    "rl_model_500_steps.zip": 500,
    "rl_model_20240128_steps.zip": 20_240_128,
    "dqn_500k.pth": 500_000,
    "dqn_1M.pth.tar": 1_000_000,
    "dqn_1.5M": 1_500_000,
    "sac_1e6.pt": 1_000_000,
    "sac_1_000_000.pt": 1_000_000,
    "ep_100.pt": 100,
    "100ep.pt": 100,
    "iter40.pkl": 40,
    "td3_1000_actor.pt": 1000,
    "a2c_connect4_200.pt": 200,
    "agent_ep900_20240101.pth": 900,
    "agent_20240101_900.pth": 900,
    "agent_20240101_153012_900.pth": 900,
    "agent_20240101_100000.pth": 100_000,
    "agent_900_2024-01-01_15-30-12.pth": 900,
    "2024_01_01_steps_900.pth": 900,
    "20240101_steps_900.pth": 900,
    "agent_900_1704067217.pth": 900,
    "agent_900_195.5.pth": 900,
    "agent_900_-195.pth": 900,
    "agent_900_reward_195.pth": 900,
    "agent_900_steps_195.pth": 900,
    "last_Ant_ep_500_rew__123.4_.pth": 500,
    "ppo_1_step_500.pt": 500,
    "ppo_500_seed_1.pt": 500,
    "ppo_lr3e-4_500.pt": 500,
    "epoch=3-step=1200.ckpt": 1200,
    "checkpoint-500/model.safetensors": 500,
    "CartPole-v1.zip": None,
    "c51.pt": None,
    "ppo_seed_1.pt": None,
    "ppo_1_final.zip": None,
    "best_195.pt": 195,
    "agent_20240101.pth": None,
    "agent_20240101_153012.pth": None,
    "agent_2024-01-01.pth": None,
    "agent_500_195.pth": None,
    "seed_3/model.pt": None,
    "model_9e99.pt": None,
    f"model_{'9' * 200}.pt": None,
}


def test_steps_are_read_as_people_write_them():
    assert {name: step_in_name(PurePath(name)) for name in STEPS} == STEPS


def ordered(files):
    found = [OrderedCheckpoint(name, f"id of {name}", step) for name, step in files]
    return [found[index] for index in training_order(found)]


@pytest.mark.parametrize(
    "files",
    [
        {"z_9.pt": 9, "a_10.pt": 10},
        {"best_model.zip": 10, "rl_model_10_steps.zip": 10, "CartPole-v1.zip": 10},
        {"best.pt": None, "model_10.pt": 10},
        {"model_10.pt": 10, "model.pt": None, "final.pt": None},
        {"a_5.pt": 5, "b_5.pt": 5, "a_10.pt": 10},
    ],
)
def test_the_final_checkpoint_does_not_depend_on_the_order_of_names(files):
    for shuffled in permutations(files.items()):
        check_final(run := ordered(shuffled))
        assert run[-1].name == [*files][-1]


@pytest.mark.parametrize(
    "files",
    [
        {"mover_10.pt": 10, "judge_10.pt": 10},
        {"model_100.pt": 100, "best_195.pt": 195},
        {"mover.pt": None, "judge.pt": None},
        {"model_10.pt": 10, "pretrained.pt": None},
        {"model_10.pt": 10, "elastic.pt": None},
        {"agent_20240101.pt": None, "agent_20240102.pt": None},
    ],
)
def test_two_files_that_could_be_final_are_both_named(files):
    with pytest.raises(ScrimmageError) as refusal:
        check_final(ordered(files.items()))
    assert all(name in refusal.value.message for name in files)


def test_a_curve_has_one_policy_at_each_step():
    with pytest.raises(ScrimmageError, match=r"a_5\.pt and b_5\.pt"):
        check_curve(ordered({"a_5.pt": 5, "b_5.pt": 5, "a_10.pt": 10}.items()))
    check_curve([OrderedCheckpoint("a_5.pt", "same", 5), OrderedCheckpoint("copy_5.pt", "same", 5)])


def test_a_critic_is_skipped_only_beside_its_actor(tmp_path):
    policies = ["actor_1.pt", "actor_500.pt", "actor_critic_9.pt", "q_agent_7.pt", "TD3_Policy.pt"]
    critics = ["critic_1.pt", "critic_1M.pt", "critic_2_500.pt", "qf1_500.pt", "TD3_Value.pt"]
    for name in policies + critics:
        (tmp_path / name).touch()
    checkpoints, skipped = find(tmp_path)
    assert {path.name for path in checkpoints} == {*policies}
    assert {path.name for path, _ in skipped} == {*critics}


def test_statistics_are_found_by_an_abbreviated_step(tmp_path):
    for name in ("ppo_500k.zip", "ppo_1M.zip", "vecnormalize_500k.pkl", "vecnormalize_1M.pkl"):
        (tmp_path / name).touch()
    assert find_statistics(tmp_path / "ppo_1M.zip") == (tmp_path / "vecnormalize_1M.pkl", False)
