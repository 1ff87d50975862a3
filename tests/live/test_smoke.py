"""`scrimmage smoke` passes on sound games, and each of its checks can fail."""

import json

import pytest

from scrimmage.client.live.sessions import AsyncSession
from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium
from scrimmage.shared.contracts.environments.spaces import Space


@pytest.fixture
def smoke(cli):
    def run(env, opponent, *options):
        result = cli("smoke", env, "--opponent", opponent, *options)
        (line,) = result.stdout.splitlines()
        verdict = json.loads(line)
        assert list(verdict) == ["passed", "reasons", "details"]
        assert result.exit_code == (0 if verdict["passed"] else 1)
        assert verdict["passed"] == (verdict["reasons"] == [])
        return verdict

    return run


def checks(verdict):
    return [reason.partition(":")[0] for reason in verdict["reasons"]]


def maskable_ppo(client, env, path):
    from sb3_contrib import MaskablePPO

    from tests.services.policy.checkpoints.models import Noise, build

    side = client.env(env).sides[0]
    spaces = (to_gymnasium(Space.from_json(s)) for s in (side.observation_space, side.action_space))
    build(MaskablePPO, "MlpPolicy", Noise(*spaces)).save(path)
    return path


@pytest.mark.parametrize("env", ["connect4", "empire", "outposts"])
def test_it_passes_against_maskable_ppo(client, smoke, tmp_path, env):
    verdict = smoke(env, maskable_ppo(client, env, tmp_path / "model.zip"))
    details = verdict["details"]
    assert verdict["reasons"] == []
    assert (details["steps"], details["mask_violations"]) == (400, 0)
    assert details["opp_turns"] > 20 and details["max_turn_seen"] > 5
    assert (details["opp_events_total"] > 0) == (env != "connect4")
    assert details["terminal_reason"]


def test_the_details_are_counted(smoke):
    counts = {"steps": 18, "episodes": 3, "max_turn_seen": 6, "mask_violations": 0}
    counts |= {"opp_turns": 18, "opp_moves": 18, "opp_events_total": 18}
    whole = smoke("faulty-duel", "random", "--steps=18")
    assert whole["passed"] and whole["details"] == counts | {"terminal_reason": "twelve steps"}
    cut = smoke("faulty-duel", "random", "--steps=18", "--max-turns=2")["details"]
    assert (cut["max_turn_seen"], cut["terminal_reason"]) == (2, "max_turns")


def test_teams_and_unlike_sides_pass(smoke):
    assert smoke("lanes", "scripted", "--steps=150")["reasons"] == []
    assert smoke("underdog", "random", "--steps=8", "--task=long")["reasons"] == []


@pytest.mark.parametrize(
    ("fault", "check", "finding"),
    [
        ("frozen turn", "turns_did_not_advance", "never rose"),
        ("turn goes back", "turn_went_back", "from 2 to 0"),
        ("endless turn", "wedged", "Turn 2 had not ended"),
        ("idle opponent", "opponent_never_moved", "no move"),
        ("lost events", "no_opponent_events", "moved"),
        ("empty mask", "mask_violation", "allows nothing"),
        ("crash", "env_failed", "the referee fainted"),
    ],
)
def test_a_faulty_game_fails(smoke, fault, check, finding):
    steps = 300 if fault == "endless turn" else 12
    verdict = smoke("faulty-duel", "random", f"--env-arg=fault={fault}", f"--steps={steps}")
    assert checks(verdict)[0] == check and finding in verdict["reasons"][0], verdict


def test_a_step_that_hangs_fails(smoke):
    verdict = smoke("faulty-duel", "random", "--env-arg=fault=hang", "--timeout=1")
    assert checks(verdict) == ["wedged"] and verdict["details"]["steps"] <= 1


def test_an_opponent_that_breaks_the_mask_fails(smoke):
    assert "cheat" in smoke("faulty-duel", "bot:cheat")["reasons"][0]


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda position: position["moves"][0].update(action=1), "mask_violation"),
        (lambda position: position["moves"][0].update(policy_id="random"), "stand_in"),
        (lambda position: position.update(action_mask=[False, True, False]), "mask_violation"),
        (lambda position: position.update(action_mask=[True, False, False]), "mask_violation"),
    ],
    ids=["opponent's move", "stand-in", "mask too wide", "mask not enforced"],
)
def test_faults_that_sound_services_never_have(smoke, monkeypatch, change, check):
    """These are made by changing the real replies on their way in."""
    step = AsyncSession.step

    async def changed_step(self, action):
        position = await step(self, action)
        if position["moves"]:
            change(position)
        return position

    monkeypatch.setattr(AsyncSession, "step", changed_step)
    verdict = smoke("faulty-duel", "bot:honest", "--steps=60")
    assert checks(verdict) == [check]
    assert (verdict["details"]["mask_violations"] > 0) == (check == "mask_violation")


def test_a_missing_or_bad_model_is_a_verdict(client, smoke, tmp_path):
    (tmp_path / "broken.zip").write_bytes(b"no checkpoint")
    misfit = maskable_ppo(client, "tictactoe", tmp_path / "tictactoe.zip")
    for env, opponent, finding in [
        ("connect4", tmp_path / "absent.zip", "absent.zip"),
        ("connect4", tmp_path / "broken.zip", "broken.zip"),
        ("connect4", misfit, "does not fit"),
        ("connect4", "nobody", "nobody"),
        ("conect4", "random", "connect4"),
        ("cartpole", "random", "one side"),
    ]:
        verdict = smoke(env, opponent)
        assert finding in verdict["reasons"][0] and verdict["details"]["steps"] == 0
