import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from sb3_contrib import MaskablePPO

from scrimmage.training.league import LeagueSnapshots
from tests.cluster import until

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_snapshots_are_rated_become_opponents_and_still_load_in_sb3(client, tmp_path):
    client.rank("tictactoe", ["random"], league="selves")
    envs = client.make_sb3("tictactoe", num_envs=8, opponent="league:selves", draw="latest")
    model = MaskablePPO("MlpPolicy", envs, n_steps=8, n_epochs=1, seed=0)
    snapshots = LeagueSnapshots(client, "tictactoe", "selves", every=128, folder=tmp_path, games=16)

    model.learn(192, callback=snapshots)

    rated = {player.step: player for player in client.league("selves").players}
    assert rated.keys() == {None, 0, 128, 192}
    assert all(player.games for player in rated.values())
    last = tmp_path / "snapshot_192_steps.zip"
    assert client.upload(last).id == rated[192].policy_id

    def meets_the_last():
        infos = envs.step(envs.action_masks().argmax(axis=1))[3]
        return any(info.get("opponent_id") == rated[192].policy_id for info in infos)

    until(meets_the_last)
    loaded = MaskablePPO.load(last, envs)
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict())
    assert model.policy.optimizer.state and not loaded.policy.optimizer.state
    loaded.learn(64)
    envs.close()


def test_the_ladder_is_small_and_its_top_beats_random(client):
    ladder = sorted((EXAMPLES / "ladder").glob("*.zip"), key=lambda p: int(p.name.split("_")[1]))
    for snapshot in ladder:
        assert snapshot.stat().st_size < 400_000
        assert b"site-packages" not in zipfile.ZipFile(snapshot).read("data")
    assert client.run("connect4", [ladder[-1], "random"], episodes=1000).players[0].wins >= 900


@pytest.mark.slow
def test_the_example_trains_briefly(client, tmp_path):
    example = EXAMPLES / "self_play.py"
    command = [sys.executable, example, "--minutes", "0", "--out", tmp_path, "--league", "brief"]
    subprocess.run(command, env=os.environ | {"SCRIMMAGE_URL": client.url}, check=True)

    league = client.league("brief")
    assert len(league.players) == 3 == 1 + len(list(tmp_path.glob("*.zip")))
    assert len(example.read_text().splitlines()) < 100
