"""Comparisons and sweeps, as parent jobs over ordinary runs."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import scipy.stats

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.grader.reuse import pairing_digests
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan, Player
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.run_folders.trees import find_runs, unmatched_checkpoints
from tests.cluster import Cluster, until
from tests.conftest import ROOT


def test_a_tree_is_compared_by_its_final_checkpoints_and_a_new_seed_alone_is_played(client, tree):
    pattern, options = tree(), {"episodes": 8, "seed": 160}
    first = client.compare(pattern, **options)
    assert (first.runs, first.reused_episodes, {s.step for s in first.scores}) == (4, 0, {24576})
    for score in first.scores[::3]:
        alone = client.run("CartPole-v1", score.policy, **options)
        assert client.episodes(alone) == client.episodes(score.run)
    tree(seeds=[2], algorithms=["a2c"])
    second = client.compare(pattern, **options)
    assert (second.episodes_done, second.reused_episodes) == (40, 32)
    assert client.episodes(second.scores[0].run) == client.episodes(first.scores[0].run)
    (cell,) = next(a.envs for a in second.algorithms if a.algorithm == "a2c")
    returns = [score.score for score in second.scores if score.algorithm == "a2c"]
    expected = scipy.stats.ttest_1samp(returns, 0).confidence_interval()
    low, high = cell.mean_return_ci95
    assert cell.seeds == 3 and low < expected.low and expected.high <= high
    assert second.winner is None and "cannot be told apart" in second.conclusions[1]
    assert [text.rpartition(": ")[2] for text in second.warnings] == [
        "ppo on CartPole-v1 seed 2.",
        "ppo on CartPole-v1 (2).",
    ]
    fresh = client.compare(pattern, fresh=True, **options)
    assert fresh.reused_episodes == 0 and fresh.algorithms == second.algorithms
    assert second.scores[0].run not in [run.id for run in client.jobs()]
    client.delete(second)
    with pytest.raises(ScrimmageError, match="There is no run"):
        client.get(second.scores[0].run)


def test_the_best_checkpoint_is_chosen_on_other_episodes(client, tree):
    # The race's first round, of 8 episodes each, is all that this budget allows.
    result = client.compare(tree([0], ["a2c"]), episodes=8, checkpoint="best", curves=True)
    trials = [client.run("CartPole-v1", s.policy, episodes=8, seed=2**62) for s in result.scores]
    best = max(range(3), key=lambda place: (trials[place].players[0].mean_return, place))
    assert [score.chosen for score in result.scores] == [place == best for place in range(3)]
    seeds = [
        {row.seed for row in client.episodes(run)} for run in (trials[0], result.scores[0].run)
    ]
    assert result.runs == 4 and result.episodes == result.episodes_done == 48
    assert not set.intersection(*seeds)
    assert result.algorithms[0].env_curves["CartPole-v1"].x == [8192, 16384, 24576]


@pytest.mark.parametrize("more", [[], ["--curves"]])
def test_a_broken_final_checkpoint_is_named_and_no_earlier_one_stands_in(cli, tree, tmp_path, more):
    pattern = tree(range(3), ["ppo"])
    (tmp_path / "runs/ppo/CartPole-v1/seed1/model_24576_steps.zip").write_bytes(b"PK")
    result = json.loads(cli("compare", pattern, "-n", 2, "--json", *more).stdout)
    assert [score["seed"] for score in result["scores"] if score["chosen"]] == ["0", "2"]
    assert [entry["seed"] for entry in result["missing"] + result["skipped"]] == ["1", "1"]


def test_a_pattern_that_joins_two_runs_is_refused(client, tree):
    with pytest.raises(ScrimmageError, match="look like two training runs"):
        client.compare(tree(algorithms=["ppo"]).removesuffix("/seed{seed}"))


def test_what_a_pattern_misses_is_named(cli, tree, tmp_path):
    pattern = tree(seeds=[0])
    runs = tmp_path / "runs"
    missed = ["dqn/CartPole-v1/run_0/actor.msgpack", "ppo/CartPole-v1/Seed7/model.zip"]
    for name in (*missed, "notes.txt", "ppo/CartPole-v1/plots/return.png", "ppo/.old/model.zip"):
        (runs / name).parent.mkdir(parents=True, exist_ok=True)
        (runs / name).touch()
    result = json.loads(cli("compare", pattern, "-n", 2, "--json").stdout)
    paths = f"{runs}/dqn, {runs}/ppo/CartPole-v1/Seed7"
    assert f"These paths do not match the pattern, and are left out: {paths}." in result["warnings"]

    # A pattern that ends in a fixed name means to leave out the files beside it.
    for seed, name in [(1, "best.pt"), (1, "net_5.pt"), (1, "log.npy"), (2, "net_5.pt")]:
        (tmp_path / f"own/seed{seed}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"own/seed{seed}/{name}").touch()
    for name, left_out in [("best.pt", "seed2"), ("net_{step}.pt", "seed1/best.pt")]:
        pattern = tmp_path / "own/seed{seed}" / name
        assert unmatched_checkpoints(pattern, find_runs(pattern)) == [tmp_path / "own" / left_out]


def test_scores_that_a_pattern_misses_are_named(tmp_path):
    for name in ("ppo_seed1.csv", "ppo_seed2.csv", "dqn-1.csv", "notes.txt"):
        (tmp_path / name).write_text(f"score\n{len(name)}\n")
    result = scrimmage.compare_scores(tmp_path / "{algo}_seed{seed}.csv", env="Pong")
    assert result.warnings[0].endswith(f"are left out: {tmp_path}/dqn-1.csv.")


def test_patterns(tmp_path):
    for name in (
        "ppo_lstm_1/best_model.zip",
        "ppo_lstm_1/m_9.zip",
        "ppo_lstm_1/m_10.zip",
        "dqn_2/m.pt",
    ):
        (path := tmp_path / "ALE-Pong-v5" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    runs = find_runs(f"{tmp_path}/{{env}}/{{algo}}_{{seed}}")
    assert [run[:3] for run in runs] == [
        ("dqn", "ALE/Pong-v5", "2"),
        ("ppo_lstm", "ALE/Pong-v5", "1"),
    ]
    assert [path.stem for path in runs[1].steps] == ["best_model", "m_9", "m_10"]
    (run,) = find_runs(f"{tmp_path}/*/{{algo}}_{{seed}}/m_{{step}}.zip")
    assert list(run.steps.values()) == [9, 10]
    with pytest.raises(ScrimmageError, match=re.escape(f"paths:\n  {tmp_path}/ALE-Pong-v5/dqn_2")):
        find_runs(f"{tmp_path}/{{env}}/dqn-{{seed}}")
    with pytest.raises(ScrimmageError, match="are the same algorithm, environment and seed"):
        find_runs(f"{tmp_path}/{{algo}}/*")


def test_a_comparison_by_a_metric_against_an_opponent(client):
    runs = [{"policy": f"bot:always{n}", "algorithm": f"bid {n}", "seed": 0} for n in (2, 1)]
    options = {"env": "bidding", "episodes": 4, "by": "spent", "lower_is_better": True}
    result = client.compare(runs, opponents=["random"], **options)
    assert [(a.algorithm, a.envs[0].mean_score) for a in result.algorithms] == [
        ("bid 1", 1),
        ("bid 2", 2),
    ]
    with pytest.raises(ScrimmageError, match="name who plays the others"):
        client.compare(runs, **options)


def test_a_run_on_a_pool_points_to_compare(client, tree, tmp_path):
    tree([0], ["ppo"])
    run = client.run("CartPole-v1", [list(tmp_path.rglob("*.zip"))], episodes=2)
    assert any("scrimmage compare" in warning for warning in run.warnings)


def test_a_sweep_is_a_grid_on_common_seeds(client, cli, tmp_path):
    sweep = client.sweep(
        "errand", "bot:always2", {"wage": [1, 3], "fare": [1, 2]}, episodes=4, metrics=["cost"]
    )
    table = sweep.to_pandas()[["wage", "fare", "mean_return", "cost"]].to_numpy().tolist()
    assert table == [[1, 1, 8, 2], [1, 2, 8, 4], [3, 1, 24, 2], [3, 2, 24, 4]]
    assert len({tuple(row.seed for row in client.episodes(p.run)) for p in sweep.points}) == 1
    cli("run", "errand", "random", "--sweep", "wage=1,3", "-n", 4, "--plot", tmp_path / "s.png")
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    assert "With wgae=1: " in cli("run", "errand", "random", "--sweep", "wgae=1,2").stderr


def test_cancelling_a_sweep_cancels_its_runs(client):
    sweep = client.sweep(
        "CartPole-v1", "random", {"sutton_barto_reward": [True, False]}, episodes=10**7, wait=False
    )
    until(lambda: client.get(sweep).episodes_done)
    assert client.cancel(sweep).status == "cancelled"
    until(lambda: not client.status().queues["runs"])


def test_a_ranking_reuses_episodes_but_never_across_a_change(client, tree, tmp_path):
    tree([0], ["a2c"])
    files = sorted(tmp_path.rglob("*.zip"))
    options = {"episodes": 16, "seed": 161, "max_steps": 60}
    client.rank("CartPole-v1", files[1:], **options)
    again = client.rank("CartPole-v1", files, **options)
    fresh = client.rank("CartPole-v1", files, fresh=True, **options)
    assert (again.reused_episodes, fresh.reused_episodes) == (32, 0)
    assert again.players == fresh.players and client.episodes(again) == client.episodes(fresh)
    for change in (
        {"env_args": {"sutton_barto_reward": True}},
        {"seed": 162},
        {"actions": "sample"},
        {"bounds": (-9, 60)},  # A forfeit earns the least.
    ):
        assert client.rank("CartPole-v1", files, **options | change).reused_episodes == 0


@pytest.mark.slow
def test_edited_plug_in_code_is_played_anew(tmp_path):
    source = (Path(__file__).parents[1] / "plugins/reporting.py").read_text()
    results = []
    for text in (source, source, source.replace("self.wage * float", "2 * self.wage * float")):
        (tmp_path / "plugin.py").write_text(text)
        with scrimmage.connect(
            data=tmp_path / "data", plugins=[tmp_path / "plugin.py"], workers=1
        ) as client:
            sweep = client.sweep("errand", "random", {"wage": [1]}, episodes=8)
        results.append((sweep.reused_episodes, sweep.points[0].players[0].mean_return))
    mean = results[0][1]
    assert results == [(0, mean), (8, mean), (0, 2 * mean)]


REGISTERING = """
import gymnasium
import pay
from scrimmage.plugins import wrapper

gymnasium.register("Pole-v0", "gymnasium.envs.classic_control:CartPoleEnv", kwargs=pay.KWARGS)
wrapper("Paid")(lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: pay.WAGE))
"""


@pytest.mark.slow
def test_edits_behind_a_gymnasium_id_or_a_wrapper_are_played_anew(tmp_path):
    (tmp_path / "plugin.py").write_text(REGISTERING)
    results = []
    for pay in ("KWARGS, WAGE = {}, 2", "KWARGS, WAGE = {'sutton_barto_reward': True}, 5"):
        (tmp_path / "pay.py").write_text(pay)
        with scrimmage.connect(
            data=tmp_path / "data", plugins=[tmp_path / "plugin.py"], workers=1
        ) as client:
            for env, wrap in (("Pole-v0", None), ("Pendulum-v1", "Paid")):
                grid = {"max_episode_steps": [3]}
                sweep = client.sweep(env, "random", grid, episodes=4, wrap=wrap)
                results.append((sweep.reused_episodes, sweep.points[0].players[0].mean_return))
    assert results == [(0, 3), (0, 6), (0, 0), (0, 15)]


def test_a_package_of_another_version_is_played_anew(monkeypatch, tmp_path):
    def digests():
        with closing(Catalog()) as catalog:
            spec = catalog.describe(choice := EnvChoice(id="CartPole-v1"))
        players = {"players": [Player(name="random", policies=[0])], "policies": [RANDOM]}
        settings = PlaySettings(actions="greedy", max_steps=9)
        plan = Plan(env=choice, spec=spec, seed=0, settings=settings, **players)
        return pairing_digests(plan)

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "physics-1.0.dist-info").mkdir()
    before = digests()
    assert digests() == before
    (tmp_path / "physics-1.0.dist-info").rename(tmp_path / "physics-1.1.dist-info")
    assert digests()[0] != before[0]


@pytest.mark.chaos
def test_crashes_change_no_comparison(client, tree):
    pattern, options = tree(range(5)), {"episodes": 32, "max_steps": 200, "checkpoint": "best"}
    with Cluster() as cluster:
        _, grader, player = cluster.start("gateway", "grader", "env policy")
        own = cluster.connect()
        job = own.compare(pattern, wait=False, **options)
        for runs_done, victim in ((3, grader), (12, player), (16, cluster.store)):
            until(lambda runs_done=runs_done: own.get(job).get("runs_done", 0) >= runs_done)
            cluster.kill(victim)
            cluster.restart(victim)
        crashed = own.wait(job)
    calm = client.compare(pattern, **options)
    assert (crashed.algorithms, crashed.episodes_done) == (calm.algorithms, calm.episodes_done)


def test_copies_of_a_policy_count_once_and_an_unseen_seed_may_play_as_badly_as_random(client):
    folder = ROOT / "examples/runs/ppo/Pendulum-v1"
    first, second = (min((folder / f"seed{seed}").glob("*.zip")) for seed in range(2))
    runs = [
        {"policy": path, "algorithm": "ppo", "seed": seed}
        for seed, path in enumerate([first, first, second])
    ]
    result = client.compare(runs, env="Pendulum-v1", episodes=2)
    (cell,) = result.algorithms[0].envs
    assert cell.seeds == 2 and result.missing == []
    assert cell.mean_score == pytest.approx((result.scores[0].score + result.scores[2].score) / 2)
    assert any("counts as one training run" in warning for warning in result.warnings)
    assert result.unseen["Pendulum-v1"][0] < -1000
