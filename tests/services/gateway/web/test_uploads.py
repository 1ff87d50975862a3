"""Files that are dropped on the page are read as the command line reads them."""

import io

import gymnasium
import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import scrimmage
from tests.cluster import until
from tests.conftest import ROOT
from tests.services.gateway.web.browsing import button, drop_files, linear

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two checkpoints, whose statistics differ and are named in two ways."""
    folder = tmp_path_factory.mktemp("normalized")
    for seed, (name, statistics) in enumerate([("a", "a_vecnormalize"), ("b", "b")]):
        env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))
        model = PPO("MlpPolicy", env, seed=seed, n_steps=64, n_epochs=1).learn(64)
        model.save(folder / name)
        env.save(folder / f"{statistics}.pkl")
    return folder


def files(folder, *names):
    return {name: (folder / name).read_bytes() for name in names}


def started(page, client, kind):
    button(page, f"Start {kind}").click()
    expect(page.locator(".heading .badge")).to_have_text("Done")
    return client.get(page.url.rpartition("/")[2])


def test_each_checkpoint_gets_its_own_statistics_and_extra_files_are_named(page, client, folder):
    page.goto("/#/new/duel?env=cartpole")
    page.get_by_label("Old policy").wait_for()
    dropped = files(folder, "b.pkl", "a.zip", "a_vecnormalize.pkl", "b.zip")
    drop_files(page.locator("form"), dropped | {"c.safetensors": linear(4, 2), "log.txt": b""})
    expect(page.get_by_text("no player for 1 more checkpoint: c.safetensors")).to_be_visible()
    expect(page.get_by_text("Not used: log.txt")).to_be_visible()
    page.get_by_label("Max games").fill("8")
    wanted = [
        client.upload(folder / f"{name}.zip", vecnormalize=folder / f"{statistics}.pkl").id
        for name, statistics in [("a", "a_vecnormalize"), ("b", "b")]
    ]
    assert [player.policy_id for player in started(page, client, "duel").players] == wanted


@pytest.mark.parametrize("cure", ["Statistics", "drop"])
def test_missing_statistics_are_asked_for_by_their_control(
    user, page, client, folder, cure, expected_errors
):
    expected_errors.append("status of 422")
    page.goto("/#/new/run?env=cartpole")
    drop_files(page.locator(".picker"), files(folder, "b.zip"))
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("a file under “Statistics”")
    expect(alert).to_contain_text("turn on “Allow unnormalised”")
    assert "--" not in alert.inner_text()
    expect(button(page, "Statistics")).to_be_focused()
    if cure == "drop":
        drop_files(page.locator(".picker"), {"other.pkl": (folder / "b.pkl").read_bytes()})
    else:
        user.choose(cure, folder / "b.pkl")
    expect(page.locator(".picker .good")).to_contain_text("normalised by")
    assert started(page, client, "run").players[0].policy_id == client.upload(folder / "b.zip").id


def test_max_action_reaches_the_reader(page, client):
    data = io.BytesIO()
    torch.save(torch.nn.Sequential(torch.nn.Linear(3, 1)).state_dict(), data)
    page.goto("/#/new/run?env=Pendulum-v1")
    drop_files(page.locator(".picker"), {"actor.pt": data.getvalue()})
    page.get_by_text("How to read it").click()
    page.get_by_label("Squash").select_option("none")
    page.get_by_label("Max action").fill("1.5")
    page.get_by_label("Episodes", exact=True).fill("2")
    wanted = client.upload(data.getvalue(), max_action=1.5, squash="none")
    assert started(page, client, "run").players[0].policy_id == wanted.id


def test_an_installed_loader_opens_a_dropped_file(page, client, stack_data, expected_errors):
    expected_errors.append("422")
    data = io.BytesIO()
    np.save(data, np.eye(16, 4))
    loader = f"{ROOT}/examples/loaders/load_q_table.py:load"
    with scrimmage.connect(data=stack_data, loaders=[loader]):
        until(lambda: "load_q_table.py:load" in str(client.status().workers))
        page.goto("/#/new/run?env=FrozenLake-v1")
        drop_files(page.locator(".picker"), {"q_table.npy": data.getvalue()})
        expect(page.locator(".picker")).to_contain_text("numpy array")
        expect(page.locator('option[value="load_q_table.py:load"]')).to_have_count(1)
        page.locator('[name="loader"]').fill("load_q_table.py:load")
        page.get_by_label("Episodes", exact=True).fill("2")
        wanted = client.upload(data.getvalue(), loader=loader)
        run = client.wait(started(page, client, "run"))
        assert run.players[0].policy_id == wanted.id


def test_the_output_and_its_squash_reach_the_reader(page, client):
    data = io.BytesIO()
    torch.save(torch.nn.Sequential(torch.nn.Linear(3, 1)).state_dict(), data)
    page.goto("/#/new/run?env=Pendulum-v1")
    drop_files(page.locator(".picker"), {"actor.pt": data.getvalue()})
    page.get_by_text("How to read it").click()
    page.get_by_label("Output").select_option("actions")
    page.get_by_label("Squash").select_option("tanh")
    page.get_by_label("Episodes", exact=True).fill("2")
    wanted = client.upload(data.getvalue(), head="actions", squash="tanh")
    assert wanted.id != client.upload(data.getvalue()).id
    assert started(page, client, "run").players[0].policy_id == wanted.id
