import gymnasium
import numpy as np
import pettingzoo
import pytest

from scrimmage import RunFailed, ScrimmageError
from tests.cluster import Cluster, until


def test_gymnasium_replays_what_was_recorded(client, cli, tmp_path):
    file = tmp_path / "played.npz"
    arguments = ("run", "CartPole-v1", "random", "-n", 30, "--max-steps", 20, "--record", file)
    assert cli(*arguments).exit_code == 0

    rows, env = dict(np.load(file)), gymnasium.make("CartPole-v1", max_episode_steps=20)
    expected, finals = [], []
    for episode in client.episodes(client.jobs(limit=1)[0]):
        observation, _ = env.reset(seed=episode.seed)
        for step, action in enumerate(rows["actions"][rows["episode"] == episode.episode]):
            following, reward, terminated, truncated, _ = env.step(action)
            truncated &= not terminated
            expected.append((episode.episode, step, observation, reward, terminated, truncated))
            finals += [following] * truncated
            observation = following
        assert terminated or truncated
    names = ("episode", "step", "observations", "rewards", "terminated", "truncated")
    for name, column in zip(names, zip(*expected, strict=True), strict=True):
        np.testing.assert_array_equal(rows[name], column, name)
    assert 0 < len(finals) < 30
    np.testing.assert_array_equal(rows["final_observations"], finals)
    assert rows["masks"].shape == (len(expected), 2) and rows["masks"].all()


def test_each_seat_of_a_game_gets_its_own_trajectory_as_in_pettingzoo(client):
    run = client.run("connect4", ["scripted", "random"], episodes=600, record=True)
    rows, episodes = client.trajectories(run), client.episodes(run)

    assert len(rows["step"]) == run.steps
    totals = np.zeros((600, 2))
    np.add.at(totals, (rows["episode"], rows["player"]), rows["rewards"])
    assert totals.tolist() == [episode.returns for episode in episodes]
    assert rows["terminated"].sum() == 1200
    assert not rows["rewards"][~rows["terminated"]].any()
    game = pettingzoo.make("aec", "classic/connect_four-v3")
    for episode in (0, 257, 599):
        game.reset()
        own = np.flatnonzero(rows["episode"] == episode)
        for row in own[np.argsort(rows["step"][own])]:
            seen = game.last()[0]
            assert game.agent_selection == f"player_{rows['seat'][row]}"
            assert (seen["observation"] == rows["observations"][row]).all()
            assert (seen["action_mask"] == rows["masks"][row]).all()
            game.step(rows["actions"][row])
        assert all(game.terminations.values())


def test_a_team_s_rewards_add_up_to_its_return(client):
    run = client.run("lanes", ["scripted", "random"], episodes=2, max_steps=15, record=True)
    rows = client.trajectories(run)
    totals = np.zeros((2, 2))
    np.add.at(totals, (rows["episode"], rows["player"]), rows["rewards"])
    seats = len(client.env("lanes").sides[0].seats)
    np.testing.assert_allclose(totals / seats, [row.returns for row in client.episodes(run)])
    assert totals.any()
    assert len(rows["final_observations"]) == rows["truncated"].sum() == 4 * seats


def test_trajectories_expire_and_are_deleted_with_their_run(client, store):
    run = client.run("cartpole", ["random"], episodes=5, record=True, keep_seconds=1000)
    assert 0 < store.ttl(f"scrimmage:job:{run.id}:trajectories") <= 1000
    client.delete(run)
    assert not store.keys(f"scrimmage:job:{run.id}*")


def test_a_run_that_did_not_record_says_so(client):
    with pytest.raises(ScrimmageError, match="was not recorded"):
        client.trajectories(client.run("cartpole", ["random"], episodes=1))


@pytest.mark.slow
def test_a_killed_worker_changes_no_row_and_the_limit_fails_a_run(client):
    request = {"episodes": 400, "record": True, "seed": 2}
    with Cluster(max_record_bytes=2**20) as cluster:
        _, worker = cluster.start("gateway grader", "env")
        own = cluster.connect()
        run = own.run("connect4", ["mcts:1000", "random"], wait=False, **request)
        until(lambda: own.get(run).episodes_done)
        cluster.kill(worker)
        assert own.get(run).status == "running"
        cluster.start("env")
        survived = own.trajectories(own.wait(run))

        with pytest.raises(RunFailed, match="over the limit of 1 MB"):
            own.run("cartpole", ["scripted"], episodes=100, record=True)
    calm = client.trajectories(client.run("connect4", ["mcts:1000", "random"], **request))
    for name, column in calm.items():
        np.testing.assert_array_equal(survived[name], column, name)
