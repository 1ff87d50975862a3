"""The manual's recipe: SmolLM2-135M-Instruct behind the server of `transformers`."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from tests.cluster import until
from tests.conftest import fetch, required

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
MODEL, PLAYER = "HuggingFaceTB/SmolLM2-135M-Instruct", "llm:smol(temperature=0,max_tokens=16)"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    program = Path(sys.executable).with_name("transformers")
    required(program.exists(), "pip install 'transformers[serving]'")
    with listen(LOOPBACK, 0) as free:
        url, port = url_of(free), free.getsockname()[1]
    command = [program, "serve", MODEL, f"--host={LOOPBACK}", f"--port={port}", "--device=cpu"]
    log = tmp_path_factory.mktemp("transformers") / "log"
    variables = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}

    def is_up():
        assert process.poll() is None, log.read_text()
        try:
            return fetch(f"{url}/health").status == 200
        except OSError:
            return False

    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=variables, start_new_session=True
        )
    try:
        until(is_up, 300)
        yield f"{url}/v1"
    finally:
        with suppress(ProcessLookupError):  # The model runs in a child of the server.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def smol(served, client, stack_data):
    declared = [f"smol={MODEL}@{served}", f"absent=no-such-model@{served}"]
    with scrimmage.connect(data=stack_data, models=declared) as connected:
        yield connected


def test_it_is_ranked_at_tic_tac_toe(smol):
    ranking = smol.rank("tictactoe", [PLAYER, "random", "mcts:10"], max_games=8)
    (model,) = [player for player in ranking.players if player.policy == PLAYER]
    assert len(ranking.players) == 3 and model.games >= 4

    replays = [smol.replay(ranking, episode) for episode in range(ranking.episodes_done)]
    said = [entry for replay in replays for entry in replay.get("transcript", ())]
    assert all(replay.matches for replay in replays) and len(said) == model.replies.total
    assert all(entry.reply and entry.tokens.prompt > 100 for entry in said)
    assert all(entry.tokens.completion == 16 for entry in said if entry.cut_off)
    assert sum(entry.tokens.completion for entry in said) == model.tokens.completion


def test_it_plays_each_task_of_llm_control(smol):
    (model,) = smol.run("llm-control", [PLAYER], task="all", episodes=1, max_steps=1).players
    assert [each.task for each in model.tasks if each.episodes] == ["easy", "medium", "hard"]
    assert model.tokens.prompt > 300


def test_a_model_that_the_server_lacks_fails_with_its_reason(smol):
    with pytest.raises(ScrimmageError, match=r"answered 4\d\d.*no-such-model"):
        smol.run("tictactoe", ["llm:absent", "random"], episodes=2)
