"""The forms that start jobs: nothing that is given to them is lost, ignored or mistaken."""

import io
import zipfile

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import scrimmage
from tests.cluster import until
from tests.conftest import ROOT
from tests.services.gateway.web.browsing import button, drop_files, linear

pytestmark = pytest.mark.slow
ENV_BOX = "Any id, from Gymnasium, PettingZoo or OpenSpiel too"


@pytest.fixture
def expected_errors():
    return ["status of 4"]


def start(page, client, kind):
    button(page, f"Start {kind}").click()
    expect(page.locator(".heading .badge")).to_have_text("Done")
    return client.get(page.url.rpartition("/")[2])


def refusal(page, kind):
    """What Start says, after it has posted no job."""
    button(page, f"Start {kind}").click()
    return page.locator("form > div > [role=alert]")


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_a_comparison_uses_or_names_every_folder_and_keeps_what_was_typed(
    user, page, client, tmp_path
):
    paths = [
        "one/runs/ppo/cartpole/seed0",
        "one/runs/ppo/cartpole/seed1",
        "one/runs/ppo/cartpole/seed2",
        "one/runs/dqn/cartpole/run_0",
        "two/more/a2c/cartpole/seed0",
    ]
    write(tmp_path, {f"{path}/net.safetensors": linear(4, 2, n) for n, path in enumerate(paths)})
    page.goto("/#/new/comparison")
    user.choose("Drop or choose a folder", tmp_path / "one/runs")
    expect(page.get_by_text("will be left out: runs/dqn.")).to_be_visible()
    page.get_by_label("Seed of runs/ppo/cartpole/seed1/net.safetensors").fill("eleven")
    button(page, "Remove runs/ppo/cartpole/seed2/net.safetensors").click()
    user.choose("Drop or choose a folder", tmp_path / "two/more")
    expect(page.get_by_label("Pattern")).to_have_value("*/{algo}/{env}/seed{seed}")
    user.type("Episodes", "2")
    user.type(ENV_BOX, "CartPole-v1")
    expect(refusal(page, "comparison")).to_contain_text("environment is CartPole-v1, but that of")
    user.type(ENV_BOX, " ")

    comparison = start(page, client, "comparison")
    runs = {(score.algorithm, score.seed) for score in comparison.scores}
    assert runs == {("ppo", "0"), ("ppo", "eleven"), ("a2c", "0")}
    expect(
        page.get_by_text("do not match the pattern, and are left out: runs/dqn.")
    ).to_be_visible()

    page.go_back()
    expect(page.get_by_text("3 ready")).to_be_visible()
    button(page, "Sweep").click()
    user.type("Sweep", "g=.5,1.5")
    user.type("Episodes", "2")
    button(page, "Comparison").click()
    expect(page.get_by_text("3 ready")).to_be_visible()
    button(page, "Clear the form").click()
    expect(page.get_by_label("Pattern")).to_have_value("")
    page.reload()
    button(page, "Sweep").click()
    expect(page.get_by_label("Sweep", exact=True)).to_have_value("g=.5,1.5")
    start(page, client, "sweep")
    expect(page.locator("tbody a")).to_have_text(["0.5", "1.5"])


def test_whatever_is_dropped_plays_or_stops_the_run(page, client):
    saved = []
    for seed in range(3):
        torch.manual_seed(seed)
        saved.append(io.BytesIO())
        torch.save(torch.nn.Sequential(torch.nn.Linear(4, 2)).state_dict(), saved[-1])
    names = ["checkpoint_500", "model.pth.tar", "policy.pkl"]
    files = {name: data.getvalue() for name, data in zip(names, saved, strict=True)}
    client.upload(files["policy.pkl"])  # The store then knows it under no file's name.
    page.goto("/#/new/run?env=cartpole")
    page.get_by_label("Episodes", exact=True).fill("2")
    drop_files(page.locator("form"), {"notes.txt": b"lr", "plot.png": b""})
    expect(refusal(page, "run")).to_contain_text("no checkpoint among notes.txt, plot.png")
    drop_files(page.locator("form"), {"weights.dat": b"no weights"})
    expect(refusal(page, "run")).to_contain_text("This file is no checkpoint")

    drop_files(page.locator(".picker"), files)
    expect(page.get_by_label("Policy 3")).to_have_value("policy.pkl")
    button(page, "Add another").click()
    page.get_by_label("Policy 4").fill("scripted")
    players = start(page, client, "run").players
    assert [player.policy for player in players] == [*names, "scripted"]
    wanted = [*(client.upload(data).id for data in files.values()), "scripted"]
    assert [player.policy_id for player in players] == wanted

    page.go_back()
    page.reload()
    run = start(page, client, "run")
    assert ([player.policy_id for player in run.players], run.episodes_done) == (wanted, 8)


def test_files_of_one_name_stay_apart_and_are_picked_again_as_they_are_shown(user, page, client):
    name = "best_of_forms.safetensors"
    first, second = (linear(18, 9, seed, step=30) for seed in (291, 292))
    page.goto("/#/new/duel?env=tictactoe")
    page.get_by_label("Max games").fill("4")
    for data in (first, second):
        drop_files(page.locator("form"), {name: data})
    duel = start(page, client, "duel")
    assert [each.policy for each in duel.players] == [
        f"{name} (new policy)",
        f"{name} (old policy)",
    ]
    ids = [each.policy_id for each in duel.players]
    assert ids == [client.upload(data).id for data in (first, second)]

    page.goto("/#/new/run?env=tictactoe")
    page.get_by_label("Episodes", exact=True).fill("2")
    page.get_by_label("Player 1").fill(name)
    label = f"{name} #{ids[1][:8]}"
    expect(refusal(page, "run")).to_contain_text(label)
    expect(page.locator(f'.picker option[value="{label}"]')).to_have_count(2)
    page.get_by_label("Player 1").fill(label)
    drop_files(page.locator(".picker").last, {"lone_of_forms.safetensors": linear(18, 9, 293)})
    page.locator(".picker").last.get_by_label("Its own search").fill("3")
    run = start(page, client, "run")
    assert (run.players[0].policy, run.players[0].policy_id) == (label, ids[1])
    assert run.players[1].policy == "lone_of_forms.safetensors(search=3)"
    assert run.players[1].policy_id.endswith("(search=3)")

    page.goto("/#/new/ranking?env=tictactoe")
    user.type("Add a policy", "lone_of_forms.safetensors")
    for seed, (data, steps) in enumerate([(first, (10, 20)), (second, (10, 25))]):
        snapshots = {f"net_{step}.safetensors": linear(18, 9, seed + step) for step in steps}
        drop_files(page.locator("form"), snapshots | {name: data})
    page.get_by_label("Best", exact=True).select_option("true")
    page.get_by_text("More settings").click()
    page.get_by_label("Search", exact=True).fill("2")
    page.get_by_label("Max games").fill("100")
    ranking = start(page, client, "ranking")
    assert (len(ranking.players), ranking.search) == (7, 2)
    curves = {"net_*.safetensors", "net_*.safetensors (2)", name, f"{name} (2)"}
    expect(page.locator(".keys li")).to_have_count(len(curves))
    assert {*page.locator(".keys li").all_inner_texts()} == curves
    page.get_by_text("Settings", exact=True).click()
    expect(page.locator(".settings dt:text-is('Best') + dd")).to_have_text("true")

    page.go_back()
    page.reload()
    expect(page.locator(".pool .name")).to_have_text(["lone_of_forms.safetensors"])
    expect(page.get_by_text("Drop the 6 checkpoints again")).to_be_visible()
    expect(page.get_by_label("Search", exact=True)).to_be_visible()

    page.goto("/#/play/tictactoe?opponent=random")
    user.type("Opponent", name)
    expect(page.get_by_role("alert")).to_contain_text(label)


def test_a_suite_is_picked_from_the_known_tasks(page, client):
    def tasks_played():
        return [each["task"] for each in start(page, client, "run").players[0].tasks]

    page.goto("/#/new/run?env=chores")
    page.get_by_label("Episodes", exact=True).fill("2")
    for task in ("mend", "cook"):
        button(page, task).click()
    assert tasks_played() == ["cook", "mend"]
    page.go_back()
    button(page, "llm-control").click()
    button(page, "All tasks").click()
    assert tasks_played() == ["easy", "medium", "hard"]


def test_folders_play_as_checkpoints_and_a_server_as_an_environment(
    user, page, client, stack_data, tmp_path
):
    table = io.BytesIO()
    np.save(table, np.eye(4, 2))
    # The layout is orbax's, but numpy reads the weights, which spares the workers an import of JAX.
    files = {"_CHECKPOINT_METADATA": b"{}", "a/_METADATA": b"{}", "a/d/w.npy": table.getvalue()}
    folder = write(tmp_path / "500", files | {"a.b": b"sorts after a/", "empty": b""})
    (tmp_path / "from_folder.py").write_text(
        "import numpy as np\n\n\ndef load(path):\n"
        "    weights = np.load(f'{path}/a/d/w.npy')\n"
        "    return lambda observations: observations @ weights\n"
    )
    loader = f"{tmp_path}/from_folder.py:load"
    zipfile.ZipFile(ROOT / "examples/cartpole_ppo.zip").extractall(tmp_path / "unzipped")
    servers = [f"pole={client.url}/envs/cartpole"]
    with scrimmage.connect(data=stack_data, loaders=[loader], env_servers=servers):
        until(lambda: "from_folder.py:load" in str(client.status().workers))
        until(lambda: "openenv:pole" in [env.id for env in client.envs()])
        page.goto("/#/new/run?env=CartPole-v1")
        page.get_by_label("Episodes", exact=True).fill("2")
        user.choose("Choose a folder", tmp_path / "unzipped")
        expect(page.locator(".picker .good")).to_contain_text("PPO")
        user.choose("Choose a folder", folder)
        expect(page.get_by_role("alert")).to_contain_text("This is an orbax checkpoint")
        page.get_by_label("Loader", exact=True).fill("from_folder.py:load")
        (player,) = start(page, client, "run").players
        assert player.policy == "500"
        assert player.policy_id == client.upload(folder, loader=loader).id

        page.go_back()
        button(page, "openenv:pole").click()
        page.get_by_label("Policy", exact=True).fill("random")
        assert start(page, client, "run").env == "openenv:pole"
