"""Policies are deleted only when nothing needs them, and the reply says what that costs."""

import json
import shutil
import time

import numpy as np
import pytest

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.client import holds
from scrimmage.services.gateway import policy_uses
from scrimmage.shared.networks.description import write_mlp
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("deletions")


@pytest.fixture(scope="module")
def own(data):
    """A stack of its own, since pruning would take other tests' policies."""
    with scrimmage.connect(data=data, workers=1) as client:
        yield client


@pytest.fixture
def store(own, tmp_path):
    size = int(np.prod(own.env("tictactoe").sides[0]["observation_space"]["shape"]))

    def upload(seed, name=None):
        weights = np.random.default_rng(seed).normal(size=(9, size))
        (file := tmp_path / f"{seed}.safetensors").write_bytes(write_mlp([(weights, np.zeros(9))]))
        return own.upload(file, name).id

    return upload


def test_a_deleted_policy_takes_its_names_and_replays_but_no_results(own, store, cli, data):
    policy, other = store(1, "doomed"), store(2, "bystander")
    run = own.run("tictactoe", ["doomed", "random"], episodes=4)
    ranking = own.rank("tictactoe", [policy, other], max_games=8)
    own.run("tictactoe", [other, "random"], episodes=4)
    assert [job.id for job in own.jobs(policy="doomed")] == [ranking.id, run.id]

    def command(*arguments):
        return cli("policies", "delete", *arguments, "--url", own.url)

    assert "would be lost in 2 jobs" in command("doomed", "--dry-run").stdout
    assert command("doomed", "mistyped").exit_code == 2
    assert own.replay(run, 0).matches
    deletion = json.loads(command("doomed", policy, "--json").stdout)
    assert [(each["id"], each["names"]) for each in deletion["deleted"]] == [(policy, ["doomed"])]
    assert [job["id"] for job in deletion["lost_replays"]] == [ranking.id, run.id]
    assert own.get(run) == run
    assert not list(data.rglob(f"{policy}*"))
    with pytest.raises(ScrimmageError, match="no policy 'doomed'"):
        own.policy("doomed")
    with pytest.raises(ScrimmageError, match="was deleted"):
        own.replay(run, 0)
    assert store(1) == policy
    assert own.replay(run, 0).matches


def test_what_is_needed_is_neither_deleted_nor_pruned(own, store):
    earlier = {each.id for each in own.prune_policies().kept}
    playing, member, opponent, unused, named = (*map(store, range(10, 14)), store(14, "named"))
    own.run("tictactoe", [unused, "random"], episodes=2)
    own.rank("tictactoe", [member, "random"], league="keeps", games=4)
    run = own.run("tictactoe", [playing, "mcts:5000"], episodes=10**6, wait=False)
    with own.session("tictactoe", opponent=opponent):
        for policy, cause in [(playing, run.id), (member, "'keeps'"), (opponent, "Session")]:
            with pytest.raises(ScrimmageError, match=cause) as error:
                own.delete_policy(policy)
            assert error.value.status == 409
        for dry_run in (True, False):
            pruned = own.prune_policies(dry_run=dry_run)
            assert [each.id for each in pruned.deleted] == [unused]
            assert {each.id for each in pruned.kept} - earlier == {playing, member, opponent}
    own.cancel(run)
    assert {each.id for each in own.prune_policies().deleted} == {playing, opponent}
    assert {member, named} <= {each.id for each in own.policies()}


def pruned(client):
    return {each.id for each in client.prune_policies().deleted}


def test_an_upload_is_kept_until_its_job_has_started(own, store):
    first, second = store(20), store(21)
    assert store(20) == first  # Another command sends the same file, and ends first.
    own.run("tictactoe", [first, "random"], episodes=2)
    assert not {first, second} & pruned(own)
    own.run("tictactoe", [first, second], episodes=2)
    assert {first, second} <= pruned(own)


def test_pruning_leaves_a_watch_its_checkpoints_until_it_ends(own, tmp_path, monkeypatch):
    monkeypatch.setattr(holds, "HOLD_SECONDS", 3)
    monkeypatch.setattr(holds, "RENEW_SECONDS", 0.2)
    first, second, _ = (ROOT / "examples/runs/ppo/CartPole-v1/seed0").iterdir()
    shutil.copy(first, tmp_path)
    rankings = own.watch("cartpole", tmp_path, episodes=2)
    next(rankings)
    (early,) = next(rankings).players
    (tmp_path / first.name).unlink()  # A trainer that keeps only its last checkpoint does so.
    time.sleep(holds.HOLD_SECONDS)
    assert early.policy_id not in pruned(own)
    with pytest.raises(ScrimmageError, match="A watch or a trainer uses it"):
        own.delete_policy(early.policy_id)
    shutil.copy(second, tmp_path)
    watched = {player.policy_id for player in next(rankings).players}
    rankings.close()
    assert len(watched) == 2 and watched <= pruned(own)


def test_a_request_names_a_policy_that_sets_its_own_search():
    request = {"policies": ["best(search=400)", {"policy": "bot:deep(search=2)"}]}
    assert list(policy_uses.texts(request)) == ["best", "bot:deep(search=2)"]


def test_pruning_leaves_a_trainer_its_opponent(own, store, tmp_path):
    opponent, lost = store(30), set()
    own.delete_policy(opponent)
    with scrimmage.connect(own.url) as other:
        own.train(
            "tictactoe",
            opponent=tmp_path / "30.safetensors",
            budget=100,
            progress=lambda training: lost.update(pruned(other)),
        )
    assert opponent not in lost and opponent in pruned(own)
