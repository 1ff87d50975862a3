"""Environments as users meet them: through the gateway, the workers and the command line."""

import json
from contextlib import ExitStack

import pytest

from scrimmage import ScrimmageError
from scrimmage.client.results import RunFailed
from scrimmage.shared import rng
from tests.services.env.environments.adapters.playing import EXAMPLES, UNUSUAL


def test_a_run_of_three_step_episodes_is_exact(client):
    run = client.run("three-steps", ["random"], episodes=700)
    assert {(row.length, *row.returns) for row in client.episodes(run)} == {(3, 3)}
    assert run.steps == 2100


def test_the_declared_winner_is_graded_as_the_winner(client):
    team, loner = client.run("underdog", ["random", "random"], episodes=10).players
    assert (team.mean_return, loner.mean_return) == (3, 1)
    assert (team.wins, loner.wins) == (0, 10)


def test_kuhn_poker_favours_the_first_side_by_an_eighth(client):
    run = client.run("openspiel:kuhn_poker", ["random"] * 2, episodes=20_000, fixed_sides=True)
    assert run.players[0].mean_return == pytest.approx(0.125, abs=0.035)


@pytest.mark.parametrize(("fault", "cause"), [("nan", "NaN"), ("segfault", "SIGSEGV")])
def test_a_fault_fails_its_own_run_with_the_seed(client, fault, cause):
    seed = int(rng.env_seeds(0, [7])[0])
    with pytest.raises(RunFailed, match=f"seed {seed}, .*{cause}") as caught:
        client.run("three-steps", ["random"], episodes=20, env_args={"fault": fault, "seed": seed})
    assert len(client.episodes(caught.value.run)) <= 7
    assert client.run("three-steps", ["random"], episodes=20).players[0].mean_return == 3


def test_a_session_that_crashes_its_child_fails_alone_with_the_seed(client):
    with ExitStack() as sessions:

        def after_one_step(seed):
            env = client.make("three-steps", env_args={"fault": "exit"})
            sessions.callback(env.close)
            env.reset(seed=seed)
            return env, env.step(5)[4]["pid"]

        crashing, pid = after_one_step(13)
        # With several workers, not every session lands in the same child.
        opened = map(after_one_step, range(20, 60))
        neighbour = next(env for env, its_pid in opened if its_pid == pid)
        with pytest.raises(ScrimmageError, match=r"seed 13, step 1: .*status 7"):
            crashing.step(5)
        observation, *_, info = neighbour.step(5)
        assert observation.tolist() == [2, 2]
        assert info["pid"] != pid


def test_other_runs_go_on_while_one_hangs(client, http):
    request = {"env": "three-steps", "policies": ["random"], "episodes": 1}
    hung = http("POST", "/v1/runs", request | {"env_args": {"fault": "hang", "seed": "all"}}).json
    assert client.run("three-steps", ["random"], episodes=50).status == "done"
    assert http("POST", f"/v1/runs/{hung['id']}/cancel").json["status"] == "cancelled"


def test_envs_lists_and_describes(cli):
    assert "openspiel:kuhn_poker" in cli("envs", "list", "KUHN").stdout
    shown = cli("envs", "outposts", "--env-arg", "players=3").stdout
    assert all(text in shown for text in ("player_2", "Discrete(6)", "bot:greedy", "turn_ended"))
    spec = json.loads(cli("envs", "show", "pettingzoo:classic/connect_four-v3", "--json").stdout)
    assert spec["sides"][0]["observation_space"]["shape"] == [6, 7, 2]
    unknown = cli("envs", "show", "conect4")
    assert unknown.exit_code == 2 and "'connect4'" in unknown.stderr


def test_envs_check_gives_its_verdict_in_its_exit_status(cli):
    good = cli("envs", "check", "nim", "--plugin", EXAMPLES / "nim.py")
    assert good.exit_code == 0 and "nim keeps the contract" in good.stdout
    bad = cli("envs", "check", "careless", "--plugin", UNUSUAL, "--json")
    statuses = {check["name"]: check["status"] for check in json.loads(bad.stdout)["checks"]}
    assert bad.exit_code == 1 and statuses["seed"] == "failed"
