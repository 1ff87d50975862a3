"""Plug-in agents with memory and arguments, and what illegal actions do."""

import pytest

from scrimmage import ScrimmageError
from tests.cluster import Cluster
from tests.conftest import ROOT

PLUGIN = [f"--plugin={ROOT / 'tests/plugins/class_agents.py'}"]


def rows(client, run):
    return list(client.episodes(run))


def test_the_manuals_rule_with_memory_balances_and_needs_its_memory(client):
    run = client.run("cartpole", ["bot:balancer"], episodes=8, max_steps=150)
    forgetful = client.run("cartpole", ["bot:balancer(ahead=0)"], episodes=8, max_steps=150)
    assert run.players[0].mean_return > 140 and forgetful.players[0].mean_return < 70


def test_the_manuals_planner_is_another_player_at_each_depth(client):
    named = ["bot:planner(depth=1)", "bot:planner(depth=9)", "bot:planner( depth = 9 )"]
    ranking = client.rank("nim", named, max_games=60, env_args={"stones": 9})
    assert [player.policy_id for player in ranking.players] == named[1::-1]
    assert [entry.reason for entry in ranking.skipped] == [f"a duplicate of {named[1]}"]


@pytest.mark.slow
def test_the_manuals_jax_policy_balances(client):
    pytest.importorskip("jax")
    named = ["bot:jax", "bot:jax(weights=[0,-1,-10,-2])"]
    good, bad = (client.run("cartpole", [name], episodes=4, max_steps=100) for name in named)
    assert good.players[0].mean_return == 100 and bad.players[0].mean_return < 15


def test_the_manual_shows_the_example_as_it_is():
    manual = (ROOT / "docs/agents.md").read_text()
    example = (ROOT / "examples/plugins/agents.py").read_text()
    assert all(part.strip() in manual for part in example.split("\n\n\n")[1:])


def test_each_seat_of_each_episode_has_its_own_agent(client):
    run = client.run("lanes", ["bot:fresh", "bot:fresh"], episodes=24, env_args={"max_turns": 5})
    assert run.steps == 24 * 5


def test_an_async_agent_plays_as_a_plain_one_and_as_it_replays(client):
    plain, awaited = (
        client.run("connect4", [f"bot:{name}(start=3)", "random"], episodes=40)
        for name in ("counter", "async-counter")
    )
    assert rows(client, plain) == rows(client, awaited)
    # A replay is a batch of one.
    assert all(client.replay(awaited, episode).matches for episode in (0, 21, 39))


@pytest.mark.slow
def test_memory_gives_the_same_rows_in_any_batch_and_outlives_a_sessions_worker(client):
    players = ["bot:counter(start=1)", "bot:async-counter"]
    expected = rows(client, client.run("connect4", players, episodes=600))
    assert rows(client, client.run("connect4", players, episodes=4)) == expected[:4]
    with Cluster() as cluster:
        cluster.start("gateway", "grader")
        workers = cluster.start("env", "env", "env", arguments=PLUGIN)
        several = cluster.connect()
        assert rows(several, several.run("connect4", players, episodes=600)) == expected

        def play(interrupt):
            with several.session("connect4", opponent=players[0], seed=5) as session:
                step = session.reset()
                for move in (0, 6, 1):
                    if move == 1:
                        interrupt()
                    step = session.step(move)
                return step.observation.tolist()

        def kill_all():
            for worker in workers:
                cluster.kill(worker)
            cluster.restart(workers[0])

        assert play(lambda: None) == play(kill_all)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (
            "bot:troubled(how=fail)",
            r"(?s)LookupError: no plan.*\nTraceback.*in act.*in think_deeply",
        ),
        ("bot:counter(begin=1)", r"its arguments are \(start=0\).*'begin'"),
        ("bot:counter(1)", "cannot be read"),
        ("bot:countr(start=1)", "Did you mean 'bot:counter'"),
        ("bot:always(action=99)", r"chose the illegal action \[99\]"),
    ],
)
def test_a_fault_names_its_cause(client, policy, said):
    with pytest.raises(ScrimmageError, match=said):
        client.run("tictactoe", [policy, "random"], episodes=2)


@pytest.mark.slow
def test_an_agent_that_hangs_fails_only_its_job_and_shows_where():
    with Cluster(step_seconds=4) as cluster:
        cluster.start("gateway grader")
        cluster.start("env", arguments=PLUGIN)
        client = cluster.connect()
        named = ["bot:troubled(how=hang)", 'bot:troubled(how="await")', "bot:counter"]
        hung, waiting, sound = (client.run("tictactoe", [n, "random"], wait=False) for n in named)
        for job, where in ((hung, "think_deeply"), (waiting, "wait_for_ever")):
            with pytest.raises(ScrimmageError, match=f"(?s)did not answer within.*{where}"):
                client.wait(job)
        assert client.wait(sound).episodes_done == 100


def test_a_forfeit_loses_the_game(client):
    run = client.run("tictactoe", ["bot:always", "random"], episodes=20, on_illegal="forfeit")
    stubborn, other = run.players
    assert (stubborn.losses, stubborn.illegal_actions, other.illegal_actions) == (20, 20, 0)
    assert {(row.reason, *row.returns) for row in rows(client, run)} == {("forfeit", -1, 1)}
    assert "bot:always: 20 illegal actions, each a forfeit." in run.warnings
    replay = client.replay(run, 0)
    assert replay.matches and replay.frames[-1].actions == []


def test_a_forfeit_with_one_side_earns_the_least_return(client):
    def forfeited(env, **options):
        return client.run(
            env, ["bot:always(action=99)"], episodes=2, on_illegal="forfeit", **options
        )

    assert forfeited("llm-control").players[0].mean_return == -5060
    assert forfeited("llm-control", bounds=(-200, 200)).players[0].mean_return == -200
    assert forfeited("Acrobot-v1").players[0].mean_return == -500
    assert forfeited("FrozenLake-v1").players[0].mean_return == 0
    longer = forfeited("MountainCar-v0", env_args={"max_episode_steps": 900})
    assert longer.players[0].mean_return == -900


def test_a_forfeit_that_could_pay_fails_its_job(client):
    cheat = "bot:always(action=99)"
    rps = "pettingzoo:classic/rps-v2"
    options = {"on_illegal": "forfeit", "episodes": 2}
    for play in (
        lambda: client.run("treadmill", cheat, **options),
        lambda: client.run("CartPole-v1", cheat, env_args={"sutton_barto_reward": True}, **options),
        lambda: client.run(rps, [cheat, "random"], **options),
        lambda: client.rank("treadmill", [cheat, "random"], max_steps=3, **options),
    ):
        with pytest.raises(ScrimmageError, match=r"no least return.*bounds="):
            play()
    by_wins = client.rank(rps, [cheat, "random"], on_illegal="forfeit", max_games=20)
    assert by_wins.players[-1].policy == cheat


def test_an_illegal_action_can_become_the_one_that_random_would_play(client, cli):
    run = client.run("tictactoe", ["bot:always(action=99)", "scripted"], on_illegal="random")
    same = client.run("tictactoe", ["random", "scripted"])
    assert rows(client, run) == rows(client, same)
    moves = sum((row.length + 1 - row.sides[0]) // 2 for row in rows(client, run))
    assert run.players[0].illegal_actions == moves
    shown = cli("run", "tictactoe", "bot:always", "random", "-n", 2, "--on-illegal", "random")
    assert shown.exit_code == 0 and "replaced by a random one" in shown.output
